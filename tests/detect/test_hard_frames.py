"""Frames that are full of trails, of bad pixels or of star arcs, and trails that are no plain lines."""

import numpy as np
import pytest
from astropy.nddata import CCDData
from scipy import ndimage

from helpers import LINE, NOISE, add_star, covered, sky, with_trails
from trailmask import Trail, find_trails
from trailmask.detect import Candidate, weigh_kinds_by_speed
from trailmask.detect._bad_pixels import fill_bad_pixels
from trailmask.detect._duplicates import join_pieces
from trailmask.detect.propose._glints import find_glint_rows
from trailmask.imaging import Pyramid
from trailmask.simulate import add_trail

ROWS, COLUMNS = np.indices((512, 512))
SCATTERED = {
    "a quarter at random": np.random.default_rng(0).random((512, 512)) < 0.25,
    "every third row": ROWS % 3 == 0,
    "a chessboard": (ROWS + COLUMNS) % 2 == 1,
}


def random_lines(count, shape, lengths, seed):
    rng = np.random.default_rng(seed)
    for angle in rng.uniform(0, np.pi, count):
        half = rng.uniform(*lengths) / 2 * np.array([np.cos(angle), np.sin(angle)])
        margin = np.abs(half) + 1
        middle = rng.uniform(margin, np.array(shape[::-1]) - margin)
        yield np.array([middle - half, middle + half])


def test_a_web_of_150_trails_is_masked():
    shape = (2400, 3200)
    lines = list(random_lines(150, shape, lengths=(250, 600), seed=3))
    trails = find_trails(with_trails(*lines, peak=12, shape=shape))
    mask = trails.to_mask()
    assert sum(covered(mask, line) > 0.75 for line in lines) >= 146
    assert len(trails) <= 156


def test_twenty_faint_trails_are_all_found():
    shape = (2048, 2048)
    lines = list(random_lines(20, shape, lengths=(1700, 2000), seed=1))
    mask = find_trails(with_trails(*lines, peak=0.3, shape=shape)).to_mask()
    assert sum(covered(mask, line) > 0.75 for line in lines) >= 19


def test_a_faint_line_between_saturated_ones_is_found():
    lines = [[(0, y), (511, y + 120)] for y in (100, 124, 146, 170, 196)]
    data = sky()
    for line, peak in zip(lines, [2e5, 150, 1e5, 100, 3e5]):
        add_trail(data, line, peak, fwhm=4, power=20)
    trails = find_trails(np.minimum(data, 65535))
    assert min(covered(trails.to_mask(), line) for line in lines) > 0.95
    assert len(trails) == 5
    assert trails.limit == pytest.approx(find_trails(sky()).limit, rel=0.6)


@pytest.mark.parametrize("name", SCATTERED)
def test_scattered_bad_pixels_hide_no_trail_and_the_limit_holds(name):
    def search(data):
        return find_trails(np.ma.array(data, mask=SCATTERED[name]))

    assert covered(search(with_trails(LINE)).to_mask(), LINE) > 0.97
    limit = search(sky()).limit
    assert limit > find_trails(sky()).limit
    found = [search(with_trails(LINE, peak=limit / NOISE, fwhm=4, seed=seed)) for seed in range(5)]
    assert sum(len(trails) == 1 for trails in found) >= 4


@pytest.mark.parametrize("is_bayer", [False, True])
def test_filling_matches_a_loop_over_neighbours(is_bayer):
    rng = np.random.default_rng(0)
    grey = rng.normal(size=(530, 12)).astype("f4")
    grey[rng.random(grey.shape) < 0.4] = np.nan
    step = 2 if is_bayer else 1
    filled = fill_bad_pixels(grey, is_bayer=is_bayer)
    for y, x in np.argwhere(np.ones((526, 8))) + 2:
        near = grey[y - step : y + step + 1 : step, x - step : x + step + 1 : step]
        can_fill = np.isnan(grey[y, x]) and np.isfinite(near).sum() >= 3
        expected = np.nanmean(near) if can_fill else grey[y, x]
        np.testing.assert_allclose(filled[y, x], expected, atol=1e-5)


def test_the_wings_of_a_masked_trail_are_no_new_trails():
    data = with_trails(LINE, peak=40, fwhm=4)
    core = Trail(LINE, 3, data.shape).to_mask()
    assert len(find_trails(np.ma.array(data, mask=core))) == 0


@pytest.mark.parametrize(("period", "angle"), [(18, 0.3), (33, 1.1), (60, 0.7)])
def test_a_row_of_glints_is_masked_and_its_flux_measured(period, angle):
    steps = np.arange(0, 480, period)[:, None]
    glints = (30, 20) + steps * [np.cos(angle), np.sin(angle)]
    light = np.zeros((512, 512))
    for x, y in glints:
        add_star(light, x, y, 25 * NOISE, power=4)
    (trail,) = find_trails(sky() + light)
    assert light[trail.to_mask()].sum() > 0.94 * light.sum()
    assert trail.flux == pytest.approx(light.sum(), rel=0.25)


@pytest.mark.parametrize("stars", [400, 10_000])
def test_random_stars_make_no_row_of_glints(stars):
    for seed in range(3):
        assert find_glint_rows(Pyramid(sky((1500, 1500), seed, stars=stars))[2]) == []


@pytest.mark.parametrize(("pole", "turn"), [((400, 300), 0.25), ((-900, 1500), 0.05), ((380, -4000), 0.05)])
def test_star_arcs_are_no_trails_but_the_line_across_them_is(pole, turn):
    rng = np.random.default_rng(0)
    data = sky((768, 768), stars=0)
    for offset in rng.uniform(-100, 868, (160, 2)) - pole:
        angles = np.arctan2(offset[1], offset[0]) + np.linspace(0, turn, 6)
        arc = pole + np.hypot(*offset) * np.column_stack([np.cos(angles), np.sin(angles)])
        add_trail(data, arc, 4 * NOISE * (1 + rng.pareto(1)))
    assert len(find_trails(data)) == 0
    line = [(250, 0), (520, 767)]
    add_trail(data, line, 10 * NOISE)
    (trail,) = find_trails(data)
    assert covered(trail.to_mask(), line) > 0.95


def test_the_glow_of_a_fireball_is_masked():
    light = np.zeros((512, 512))
    add_trail(light, [(90, 380), (330, 220)], 6000 * np.linspace(0, 1, 50) ** 3)
    add_star(light, 330, 220, 5e4, fwhm=7, power=1.7)
    (trail,) = find_trails(np.minimum(sky() + light, 5000))
    assert trail.kind == "meteor"
    assert light[~trail.to_mask()].max() < 0.15 * 5000


def test_overlapping_pieces_become_one_trail_but_crossing_ones_do_not():
    pyramid = Pyramid(with_trails(LINE, peak=1))
    start, stop = np.array(LINE, float)
    first = Candidate(np.array([start, start + 0.6 * (stop - start)]), fwhm=3, factor=2, snr=20)
    second = Candidate(np.array([start + 0.35 * (stop - start), stop]) + 0.4, fwhm=4, factor=2, snr=18)
    crossing = Candidate(np.array([(0, 115.0), (511, 350)]), fwhm=3, factor=2, snr=10)
    whole, other = join_pieces([first, second, crossing], pyramid)
    assert other is crossing
    np.testing.assert_allclose(sorted(whole.points[[0, -1]].tolist()), LINE, atol=1)


def test_colour_gives_away_a_beacon():
    """Red flashes that alternate with green light leave the grey frame as steady as a satellite does."""
    line = [(60, 120), (450, 330)]
    red = ndimage.gaussian_filter1d((np.linspace(0, 11, 900) % 1 < 0.4) * 1.0, 3)
    planes = np.stack([sky()] * 3) + np.random.default_rng(0).normal(0, 2, (3, 512, 512))
    for plane, light in zip(planes, [0.6 + 1.8 * red, 1.4 - 1.0 * red, 1.0 - 0.8 * red]):
        add_trail(plane, line, 25 * NOISE * light)
    (in_colour,) = find_trails(planes)
    (in_grey,) = find_trails(planes.mean(axis=0))
    assert in_grey.kind == "satellite"
    assert in_colour.probabilities["aircraft"] > 3 * in_grey.probabilities["aircraft"]


@pytest.mark.parametrize(
    ("pixel_scale", "exposure", "kind"),
    [(0.05, 2, "meteor"), (0.05, 30, "satellite"), (0.05, None, "satellite"), (0.05, 0, "satellite")],
)
def test_a_trail_too_fast_for_an_orbit_is_no_satellite(pixel_scale, exposure, kind):
    probabilities = {"satellite": 0.8, "meteor": 0.15, "aircraft": 0.05}
    trail = Trail([(50, 50), (350, 50)], 5, (512, 512), fwhm=3, probabilities=probabilities)
    weighed = weigh_kinds_by_speed(trail, pixel_scale=pixel_scale, exposure=exposure)
    assert weighed.kind == kind
    assert sum(weighed.probabilities.values()) == pytest.approx(1)


def test_a_whole_trail_of_a_few_arcminutes_is_less_likely_a_meteor(wcs):
    data = with_trails([(120, 150), (330, 280)], peak=30 * np.sin(np.linspace(0.1, 3, 40)))
    (plain,) = find_trails(data)
    (on_sky,) = find_trails(CCDData(data, unit="adu", wcs=wcs))
    odds = [trail.probabilities["meteor"] / trail.probabilities["satellite"] for trail in (plain, on_sky)]
    assert odds[1] < odds[0] / 10
