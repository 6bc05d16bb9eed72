"""The folder as context."""

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import trailmask
from helpers import LINE, NOISE, covered, with_trails
from trailmask.imaging import correlate_noise
from trailmask.simulate import add_trail, make_frame

BEAM = [(60, 470), (430, 40)]


def expose(seed, *lines):
    data = make_frame((512, 512), trails=0, seed=seed).data
    for line in lines:
        add_trail(data, line, 10 * NOISE)
    return data


def mask_night(folder, frames, **options):
    for number, data in enumerate(frames):
        fits.writeto(folder / f"{number}.fits", data)
    results = trailmask.mask_files(folder, folder / "masked", masks_only=True, **options)
    return [result.trails[0] for result in results]


def test_a_beam_is_left_alone_and_the_trail_that_crosses_it_is_masked(tmp_path):
    frames = [expose(0, BEAM), expose(1, BEAM, LINE), 0.5 * expose(2, BEAM), expose(3, BEAM)]
    assert len(trailmask.find_trails(frames[1])) == 2
    found = mask_night(tmp_path, frames)
    assert [len(trails) for trails in found] == [0, 1, 0, 0]
    assert covered(found[1].to_mask(), LINE) == 1

    (alone,) = trailmask.mask_files(tmp_path / "1.fits", tmp_path / "alone", overwrite=True)
    assert len(alone.trails[0]) == 1
    assert "other frames" in alone.message


def test_frames_with_nothing_else_in_common_are_no_series(tmp_path):
    found = mask_night(tmp_path, [with_trails(LINE, seed=seed) for seed in range(4)])
    assert [len(trails) for trails in found] == [1] * 4


def test_a_wire_is_left_alone_while_the_stars_drift(tmp_path):
    frames = [np.roll(expose(seed), 3 * seed, axis=1) for seed in range(4)]
    for data in frames:
        add_trail(data, BEAM, 10 * NOISE)
    assert [len(trails) for trails in mask_night(tmp_path, frames)] == [0] * 4


def test_versions_of_one_exposure_keep_their_trail(tmp_path):
    raw = expose(0, LINE)
    calibrated = (raw - expose(9) / 3) / np.linspace(0.8, 1.2, 512)
    stretched = np.sqrt(raw - raw.min()).round()
    found = mask_night(tmp_path, [raw, raw, calibrated, stretched])
    assert all(covered(trails.to_mask(), LINE) > 0.95 for trails in found)


@pytest.mark.parametrize("count", [2, 6])
def test_two_satellites_on_one_track_are_masked(tmp_path, count):
    frames = [expose(seed, *([LINE] if seed < 2 else [])) for seed in range(count)]
    assert [len(trails) for trails in mask_night(tmp_path, frames)] == [1, 1] + [0] * (count - 2)


def test_a_seed_overrules_the_folder(tmp_path):
    (x0, y0), (x1, y1) = np.add(BEAM, 1)
    (tmp_path / "1.reg").write_text(f"image\nline({x0},{y0},{x1},{y1})\n")
    found = mask_night(tmp_path, [expose(seed, BEAM) for seed in range(3)], corrections="seed")
    assert [len(trails) for trails in found] == [0, 1, 0]


def test_damaged_and_unlike_neighbours_are_passed_over(tmp_path):
    (tmp_path / "0.fits").write_bytes(b"SIMPLE")
    fits.writeto(tmp_path / "1.fits", np.zeros((64, 64)))
    fits.writeto(tmp_path / "2.fits", expose(0, LINE))
    Image.new("L", (512, 512)).save(tmp_path / "3.png")
    (result,) = trailmask.mask_files(tmp_path / "2.fits", tmp_path / "masked")
    assert (result.status, len(result.trails[0])) == ("written", 1)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_noise_correlation(correlation):
    covariance = [[1, correlation], [correlation, 1]]
    noise = np.random.default_rng(0).multivariate_normal([0, 0], covariance, (200, 600))
    gradient = np.linspace(0, 500, 600)
    measured = correlate_noise(noise[..., 0] + gradient, 3 * noise[..., 1] + gradient)
    assert measured == pytest.approx(correlation, abs=0.03)
