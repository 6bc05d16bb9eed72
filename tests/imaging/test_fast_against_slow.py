"""Each fast routine against a slow, obvious version."""

import numpy as np
import pytest
from scipy import integrate, ndimage

from trailmask.imaging import (
    BinnedImage,
    MoffatProfile,
    Pyramid,
    cube_statistic,
    extract_strip,
    fit_curve,
    gaussian,
    line_sums,
    nanmedian,
    robust_std,
    weighted_median,
)
from trailmask.simulate import add_trail


def digital_line(n, drift):
    if n == 1:
        return np.zeros(1, int)
    half = digital_line(n // 2, drift // 2)
    return np.concatenate([half, half + (drift + 1) // 2])


@pytest.mark.parametrize("shape", [(16, 11), (13, 20)])
def test_radon_sums_match_a_plain_loop(shape):
    image = np.random.default_rng(0).integers(-9, 9, shape).astype(np.int16)
    padded = np.pad(image, ((0, 16), (16, 16)))
    for sums in line_sums(image):
        n = sums.shape[1]
        for block, drift, start in np.ndindex(sums.shape):
            line = digital_line(n, drift)
            assert np.abs(line - np.linspace(0, drift, n)).max() < 1
            assert sums[block, drift, start] == padded[block * n + np.arange(n), 16 + start - n + line].sum()
    assert n == 16


def test_strip_matches_scipy_interpolation():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(50, 60)), 2).astype("f4")
    along, across = np.arange(30.0), np.arange(-4.0, 5)
    strip = extract_strip(image, np.array([[10.0, 10], [50, 40]]), along, across)
    x, y = 10 + 0.8 * along[:, None] - 0.6 * across, 10 + 0.6 * along[:, None] + 0.8 * across
    np.testing.assert_allclose(strip, ndimage.map_coordinates(image, [y, x], order=1), atol=3e-3)


def test_strip_is_nan_beyond_the_outermost_pixel_centres():
    along, across = np.arange(-30.0, 90), np.arange(-9.0, 10)
    strip = extract_strip(np.ones((50, 60), "f4"), np.array([[10.0, 10], [50, 40]]), along, across)
    x, y = 10 + 0.8 * along[:, None] - 0.6 * across, 10 + 0.6 * along[:, None] + 0.8 * across
    beyond = np.maximum(abs(x - 29.5) - 29.5, abs(y - 24.5) - 24.5)
    assert np.isnan(strip[beyond > 0.05]).all()
    np.testing.assert_allclose(strip[beyond < -0.05], 1)


def test_binning_is_the_mean_of_good_pixels():
    grey = np.random.default_rng(0).normal(size=(201, 91)).astype("f4")
    grey[150, 7] = np.nan
    expected = np.nanmean(grey[:200, :90].reshape(100, 2, 45, 2), axis=(1, 3))
    np.testing.assert_allclose(Pyramid(grey)[2].pixels, expected, atol=1e-6)


def test_median_matches_numpy():
    values = np.random.default_rng(0).normal(size=(20, 9))
    values[::3, ::4] = np.nan
    np.testing.assert_allclose(nanmedian(values), np.nanmedian(values, axis=1))
    assert nanmedian(values.ravel()) == np.nanmedian(values)


def test_snr_image_has_unit_noise_on_a_gradient():
    noise = np.random.default_rng(0).normal(0, 7, (300, 400))
    snr_image = BinnedImage((noise + np.linspace(0, 300, 400)).astype("f4"), 1).snr_image[:, :380]
    assert snr_image.std() == pytest.approx(1, abs=0.08)
    assert abs(snr_image.mean()) < 0.15


def test_curve_bends_only_where_the_points_do():
    x = np.linspace(0, 100, 30)
    noise = np.random.default_rng(0).normal(0, 0.1, 30)
    for y, orders in [(0.5 * x, 2), (0.002 * (x - 50) ** 2, 3)]:
        assert (
            len(fit_curve(np.column_stack([x, y + noise]), np.full(30, 100.0), 5, penalty=12).coefficients)
            == orders
        )


def test_drawn_trail_has_the_flux_and_width_asked_for():
    image = np.zeros((200, 200))
    add_trail(image, [(-50, 100), (250, 100)], 5, fwhm=4, power=3)
    assert image[[98, 100, 102], 50] == pytest.approx([2.5, 5, 2.5])
    area = integrate.quad(lambda x: (1 + x * x * (2 ** (1 / 3) - 1) / 4) ** -3, -np.inf, np.inf)[0]
    assert image.sum() == pytest.approx(5 * 200 * area, rel=1e-3)
    section = MoffatProfile(4, 3, flat_fraction=0.5)
    assert section(section.half_width(np.array([0.5, 0.01]))) == pytest.approx([0.5, 0.01])


@pytest.mark.parametrize("count", [1, 2, 5, 6])
@pytest.mark.parametrize("name", ["mean", "median", "std"])
def test_cube_statistics_match_numpy(name, count):
    cube = np.random.default_rng(0).normal(size=(count, 8, 9))
    cube[1::2, ::3] = np.nan
    np.testing.assert_allclose(cube_statistic(cube, name), getattr(np, f"nan{name}")(cube, axis=0))


def test_median_of_a_long_row_is_exact():
    values = np.random.default_rng(0).normal(size=(2, 50_000))
    np.testing.assert_array_equal(nanmedian(values), np.median(values, axis=1))


def test_weighted_median_matches_numpy():
    values, weights = np.random.default_rng(0).uniform(size=(2, 6, 11))
    expected = np.quantile(values, 0.5, axis=1, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(weighted_median(values, weights), expected)


def test_robust_std_is_unbiased_and_ignores_outliers():
    values = np.random.default_rng(0).normal(5, 3, 200_000)
    assert robust_std(values) == pytest.approx(3, rel=0.005)
    values[::50] = 1e4
    assert robust_std(values) == pytest.approx(3, rel=0.01)


def test_gaussian_is_at_half_its_peak_half_a_fwhm_out():
    assert gaussian(np.array([-2.0, 0, 2]), fwhm=4) == pytest.approx([0.5, 1, 0.5])
