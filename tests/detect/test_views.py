"""The verifier's views against a slow, obvious version."""

import numpy as np

from trailmask.detect.classify._views import _trimmed_mean
from trailmask.imaging import nanquantiles


def test_trimmed_mean_of_three_matches_sorting():
    cells = np.random.default_rng(0).normal(size=(20, 3, 30)).astype("f4")
    cells[cells > 0.5] = np.nan
    expected = nanquantiles(cells.swapaxes(1, 2), np.linspace(0.1, 0.8, 8)).mean(axis=-1)
    np.testing.assert_allclose(_trimmed_mean(cells), expected, atol=1e-6)
