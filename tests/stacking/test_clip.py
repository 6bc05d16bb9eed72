import numpy as np
from astropy.stats import mad_std

from trailmask.stacking._clip import SigmaClip


def test_floored_clip_matches_astropy():
    cube = np.random.default_rng(0).standard_t(3, size=(7, 1, 40, 50))
    cube[2, 0, ::3] = np.nan
    deviation = np.maximum(mad_std(cube, axis=0, ignore_nan=True), 0.8)
    expected = np.where(np.abs(cube - np.nanmedian(cube, axis=0)) > 3 * deviation, np.nan, cube)
    SigmaClip(3, 3, "median", "mad_std", sky_floor=True)(cube, np.full((7, 1, 1, 1), 0.8))
    np.testing.assert_array_equal(cube, expected)
