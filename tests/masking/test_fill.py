import numpy as np
import pytest

from helpers import LINE, NOISE, add_star
from trailmask import Trail
from trailmask.masking import fill_with_sky

SHAPE = 512, 512
MASK = Trail(LINE, 16, SHAPE).to_mask()
ROWS, COLUMNS = np.indices(SHAPE)
XTRANS = np.array(
    [[int(colour) for colour in row] for row in ["110112", "112110", "201021", "112110", "110112", "021201"]]
)


def noise(shape=SHAPE):
    return np.random.default_rng(0).normal(0, NOISE, shape)


@pytest.mark.parametrize(
    "level",
    [
        pytest.param(1000 + 3.0 * COLUMNS - 2.0 * ROWS, id="gradient"),
        pytest.param(np.where(COLUMNS < 9, 0, 60_000), id="overscan"),
        pytest.param(np.where(ROWS > 240, 200, 5000), id="horizon"),
        pytest.param(np.tile([[500, 1000], [1000, 300]], (256, 256)), id="Bayer"),
        pytest.param(np.tile(np.choose(XTRANS, [500, 1000, 300]), (86, 86))[:512, :512], id="X-Trans"),
        pytest.param(np.stack([900 + ROWS, 500 + COLUMNS, 700 - ROWS], axis=2), id="colour"),
    ],
)
def test_the_sky_carries_on_under_the_mask(level):
    values = level + noise(level.shape)
    values[MASK] = 1e6
    filled = fill_with_sky(values, MASK)
    np.testing.assert_array_equal(filled[~MASK], values[~MASK])
    assert np.quantile(np.abs(filled - level)[MASK], 0.99) < 2 * NOISE
    assert np.abs(filled - level)[MASK].max() < 8 * NOISE


def test_a_star_beside_the_mask_is_not_smeared_into_it():
    values = 1000 + noise()
    add_star(values, 256, 253, peak=300 * NOISE, power=4)
    assert np.abs(fill_with_sky(values, MASK) - 1000)[MASK].max() < 2 * NOISE


def test_the_noise_is_that_of_the_frame_so_a_grey_picture_stays_grey():
    grey = np.stack([1000 + noise()] * 3)
    filled = fill_with_sky(grey, MASK, noise=np.random.default_rng(1))
    assert filled[0][MASK].std() == pytest.approx(NOISE, rel=0.05)
    assert filled[0][MASK].mean() == pytest.approx(1000, abs=0.1 * NOISE)
    np.testing.assert_array_equal(filled[0], filled[2])


@pytest.mark.parametrize("mask", [MASK, np.ones(SHAPE, bool), COLUMNS < 100])
def test_missing_sky_gives_finite_values(mask):
    values = 1000 + noise()
    values[100:300, 100:300] = np.nan
    values[::7, ::5] = np.inf
    assert np.isfinite(fill_with_sky(values, mask, noise=np.random.default_rng(1))[mask]).all()
