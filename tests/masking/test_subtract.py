import numpy as np
import pytest
from astropy.nddata import CCDData, StdDevUncertainty
from photutils import aperture

import trailmask
from helpers import (
    FLUX,
    LINE,
    NOISE,
    RADIUS,
    covered,
    empty,
    make_starry_frame,
    on_line,
    with_stars,
    with_trails,
)
from trailmask import aperture_photometry, mask_trails, subtract_trails
from trailmask.simulate import add_trail


@pytest.fixture
def ccd():
    return make_starry_frame()


@pytest.mark.parametrize("peak", [2, 30, 200])
def test_stars_under_a_steady_trail_are_measured(peak):
    errors, pulls = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        positions = on_line(np.arange(20, 470, 55) + rng.uniform(0, 35, 9), rng.uniform(-5, 5, 9))
        clean = with_stars(empty(seed), positions)
        data = clean.copy()
        add_trail(
            data,
            LINE,
            peak * NOISE * (1 + 0.1 * np.sin(np.linspace(0, 4, 99))),
            fwhm=3.5,
            power=2.5 + seed / 2,
        )
        result = subtract_trails(
            CCDData(data, unit="adu", uncertainty=StdDevUncertainty(np.full(data.shape, NOISE)))
        )
        table = aperture_photometry(result, aperture.CircularAperture(positions, RADIUS))
        assert table["trail"].all()
        errors += list(table["aperture_sum"].value / FLUX - 1)
        pulls += list((table["aperture_sum"].value - FLUX) / table["aperture_sum_err"].value)
    assert np.median(np.abs(errors)) < 0.01
    assert np.mean(pulls) == pytest.approx(0, abs=0.5)
    assert np.std(pulls) == pytest.approx(1, abs=0.25)


def test_subtraction_flags_what_it_alters_and_keeps_bad_pixels_masked(ccd, tmp_path):
    ccd.mask = np.zeros(ccd.shape, bool)
    ccd.mask[:, 40] = True
    mask_trails(ccd).write(tmp_path / "masked.fits")
    for source in (ccd, mask_trails(ccd), trailmask.read(tmp_path / "masked.fits")):
        result = subtract_trails(source)
        flagged = result.flags == 1024
        assert covered(flagged, LINE) == 1
        np.testing.assert_array_equal(result.mask, ccd.mask)
        np.testing.assert_array_equal(result.data[~flagged], ccd.data[~flagged])
        np.testing.assert_allclose(result.uncertainty.array[~flagged], NOISE**2)
        assert (result.uncertainty.array[flagged] > NOISE**2).all()
        assert result.meta["NTRAILS"] == 1
    np.testing.assert_array_equal(subtract_trails(result).data, result.data)
    np.testing.assert_array_equal(mask_trails(result).mask, result.mask)


@pytest.mark.parametrize(
    "colour",
    [
        lambda light: light,
        lambda light: np.stack([light, light / 2, light / 5]),
        lambda light: light * np.tile([[0.5, 1], [1, 0.3]], (256, 256)),
    ],
)
def test_nothing_is_left_of_crossing_trails_in_any_colour(colour):
    light = np.full((512, 512), 1000.0)
    add_trail(light, LINE, 40 * NOISE)
    add_trail(light, [(300, 0), (200, 400)], 15 * NOISE, fwhm=5)
    noise = np.random.default_rng(0).normal(0, NOISE, colour(light).shape)
    result = subtract_trails((colour(light) + noise).astype("u2"))
    left = (result.data - colour(np.full((512, 512), 1000.0)) - noise + 0.5)[
        (result.flags != 0) & ~result.mask
    ]
    assert result.mask.sum() < 0.08 * (result.flags != 0).sum()
    assert left.std() < 0.25 * NOISE
    assert abs(left.mean()) < 0.06 * NOISE
    assert np.median(result.uncertainty.array) == pytest.approx(NOISE, rel=0.05)


@pytest.mark.parametrize(
    "data",
    [np.minimum(with_trails(LINE, peak=900), 4000), with_trails(LINE, peak=30 * (np.arange(800) % 40 < 20))],
)
def test_saturated_and_flashing_trails_stay_masked(data):
    result = subtract_trails(data)
    np.testing.assert_array_equal(result.data, data)
    assert covered(result.mask, LINE) > 0.95
