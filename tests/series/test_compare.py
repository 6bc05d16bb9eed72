import numpy as np
import pytest
from astropy.nddata import CCDData

import trailmask
from helpers import LINE, NOISE, covered
from trailmask import combine
from trailmask.simulate import add_trail, make_frame

SHAPE = (512, 512)


def series(count, **options):
    return [make_frame(SHAPE, trails=0, seed=seed, **options) for seed in range(count)]


def trail_frames(stack):
    return list(stack.rejected["frame"][stack.rejected["reason"] == "trail"])


@pytest.mark.parametrize(
    "transparencies", [[1], [1, 1], [1, 0.4], [1, 0.9, 0.5], [1, 0.1, 0.8, 0.3], [1, 1, 0, 0.9, 1]]
)
@pytest.mark.parametrize("peak", [6 * NOISE, np.linspace(40, 0, 9) * NOISE], ids=["spectrum", "tail"])
def test_line_that_every_frame_has_is_kept(transparencies, peak):
    frames = series(len(transparencies))
    for frame, transparency in zip(frames, transparencies):
        add_trail(frame.data, [(60, 130), (440, 340)], transparency * peak, fwhm=4)
    assert len(trailmask.find_trails(frames[0])) == 1
    assert combine(frames).frame_count.min() == len(frames)


def test_spectrum_that_drifts_with_changing_seeing_is_kept_and_a_trail_across_it_is_not():
    frames = series(4)
    for frame, drift, fwhm in zip(frames, [0, 1, 2.5, 4], [3, 5, 3.5, 4]):
        add_trail(frame.data, [(0, 250 + drift), (511, 252 + drift)], 100 * NOISE / fwhm, fwhm=fwhm)
    crossing = [(300, 0), (200, 511)]
    add_trail(frames[2].data, crossing, 10 * NOISE)
    stack = combine(frames)
    assert trail_frames(stack) == [2]
    assert covered(stack.frame_count == 3, crossing) == 1


@pytest.mark.parametrize(("count", "with_trail"), [(2, [0]), (3, [0, 2]), (4, [0, 1, 3])])
def test_track_that_some_frames_lack_is_rejected(count, with_trail):
    frames = series(count)
    for index in with_trail:
        add_trail(frames[index].data, LINE, 8 * NOISE)
    stack = combine(frames)
    assert trail_frames(stack) == with_trail
    assert covered(stack.frame_count == count - len(with_trail), LINE) == 1


def test_satellite_that_moves_along_one_track_is_rejected_from_every_frame():
    frames = series(3)
    for frame, start in zip(frames, [20, 100, 180]):
        add_trail(frame.data, [(start, 100 + start / 2), (start + 300, 250 + start / 2)], 8 * NOISE)
    assert trail_frames(combine(frames)) == [0, 1, 2]


def test_trail_lost_among_stars_shows_in_the_difference():
    frames = series(8, stars=60_000)
    add_trail(frames[0].data, LINE, 0.7 * NOISE)
    assert len(trailmask.find_trails(frames[0])) == 0
    assert covered(combine(frames).frame_count == 7, LINE) > 0.8


@pytest.mark.parametrize("trail_fwhm", [None, 18])
def test_rim_of_a_vignette_under_a_changing_sky_is_no_trail(trail_fwhm):
    y, x = np.indices(SHAPE)
    # The field stop of a small finder scope cuts off the corners.
    illumination = 1 / (1 + np.exp((np.hypot(x - 256, y - 256) - 270) / 12))
    rng = np.random.default_rng(0)
    skies = [1000, 1300, 1700, 2500]
    frames = [CCDData(rng.normal(sky * illumination, NOISE), unit="adu") for sky in skies]
    if trail_fwhm:
        add_trail(frames[1].data, LINE, 5 * NOISE, fwhm=trail_fwhm)
    assert set(trail_frames(combine(frames))) == ({1} if trail_fwhm else set())
