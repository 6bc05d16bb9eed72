"""The shape of a trail's mask."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from trailmask import Trail, Trails
from trailmask.imaging import (
    band_around,
    resample_line,
)


def distance_to(points, shape):
    pixels = np.indices(shape)[::-1].reshape(2, -1).T
    return np.linalg.norm(pixels[:, None] - resample_line(points, 0.05), axis=2).min(axis=1).reshape(shape)


@pytest.mark.parametrize("seed", range(8))
def test_mask_is_every_pixel_within_half_a_width(seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 6.3) + np.linspace(0, rng.uniform(0.2, 1.5), rng.integers(2, 7))
    points = 30 + 22 * np.column_stack([np.cos(angles), np.sin(angles)])
    distance, mask = distance_to(points, (60, 64)), Trail(points, 7, (60, 64)).to_mask()
    assert mask[distance < 3.45].all()
    assert not mask[distance > 3.7].any()
    band = band_around(points, 5, (60, 64))
    assert len(set(zip(band.rows, band.columns))) == len(band.rows)


def test_the_plot_outlines_the_mask():
    trail = Trail([(20, 50), (180, 50)], widths=[6, 30, 10, 20], shape=(100, 200))
    ax = Trails([trail], trail.shape).plot(ax=Figure().subplots())
    x, y = ax.lines[0].get_data()
    upper = slice(0, len(x) // 2)
    columns = np.arange(20, 181)
    outlined = 2 * np.abs(np.interp(columns, x[upper], y[upper]) - 50)
    masked = trail.to_mask().sum(axis=0)[columns]
    np.testing.assert_allclose(masked, outlined, atol=1.01)
    assert masked[columns == 80] == 31


@pytest.mark.parametrize(("gap", "is_masked"), [(2, True), (3, False)])
def test_only_a_narrow_gap_between_two_trails_is_masked(gap, is_masked):
    shape = (40, 100)
    rows = (20 - 2 - gap / 2, 20 + 2 + gap / 2)
    trails = Trails([Trail([(0, y), (99, y)], 4, shape) for y in rows], shape)
    assert not any(trail.to_mask()[20].any() for trail in trails)
    assert (trails.to_mask()[20] == is_masked).all()
