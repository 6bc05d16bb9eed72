import ccdproc
import numpy as np
import pytest
from astropy.nddata import CCDData, StdDevUncertainty, VarianceUncertainty, block_reduce
from scipy import ndimage
from skimage import transform

import trailmask
from trailmask import mask_trails


@pytest.fixture
def banded(wcs):
    data = np.full((60, 70), 100.0)
    data[28:33] += 1000
    data[5, 5] = np.nan
    ccd = CCDData(data, unit="adu", uncertainty=StdDevUncertainty(np.full(data.shape, 3.0)), wcs=wcs)
    return mask_trails(ccd, trails=[trailmask.Trail([(0, 30), (69, 30)], 4.5, data.shape)])


@pytest.mark.parametrize("how", ["shift", "bilinear", "bicubic"])
def test_masks_follow_a_moved_frame_and_no_light_leaks(banded, how):
    if how == "shift":
        banded.wcs = None
        moved = trailmask.transform_image(banded, ndimage.shift, shift=(3.5, 0))
    else:
        target = banded.wcs.deepcopy()
        target.wcs.crpix[1] += 3.5
        moved = trailmask.wcs_project(banded, target, order=how)
    np.testing.assert_allclose(moved.data[~moved.mask], 100, atol=1e-3)
    assert np.flatnonzero(moved.flags[:, 30]).tolist() == list(range(31, 37))
    assert np.flatnonzero(moved.mask[4:, 30] != 0).tolist() == list(range(27, 33))
    assert moved.mask[:3].all()
    assert moved.data[33, 30] == pytest.approx(1100)
    assert moved.uncertainty.array[45, 30] == pytest.approx(3)
    assert moved.meta["TRAILBIT"] == 1024


def test_bad_pixel_mask_is_added_not_swapped_in(banded):
    bad = np.zeros(banded.shape, bool)
    bad[:, 3] = True
    np.testing.assert_array_equal(trailmask.ccd_process(banded, bad_pixel_mask=bad).mask, bad | banded.mask)


FLAT = np.random.default_rng(0).uniform(0.5, 1.5, (40, 50))
ROWS = [20, 21]


def add_in_place(data):
    data += 5
    return data


@pytest.fixture
def masked_rows():
    data = np.random.default_rng(1).normal(400, 5, FLAT.shape)
    mask = np.zeros(data.shape, bool)
    mask[ROWS] = True
    data[mask] += 5000
    return CCDData(data, unit="adu", mask=mask, uncertainty=StdDevUncertainty(np.full(data.shape, 5.0)))


@pytest.mark.parametrize(
    ("function", "options", "rows", "sigma"),
    [
        (np.sqrt, {}, ROWS, 5 / 40),
        (np.log, {}, ROWS, 5 / 400),
        (np.negative, {}, ROWS, 5),
        (add_in_place, {}, ROWS, 5),
        (lambda data: 1e-6 * data, {}, ROWS, 5e-6),
        (lambda data: data / FLAT, {}, ROWS, 5),
        (lambda data: data - data.mean(), {}, ROWS, 5),
        (lambda data: data / data.max(), {}, ROWS, 5 / 415),
        (np.clip, {"a_min": 100, "a_max": 1e4}, ROWS, 5),
        (np.flipud, {}, [18, 19], 5),
        (lambda data: data[10:, 5:], {}, [10, 11], 5),
        (block_reduce, {"block_size": 2}, [10], 20),
        (ndimage.gaussian_filter, {"sigma": 1, "truncate": 2}, range(18, 24), 5),
        (ndimage.uniform_filter, {"size": 3}, range(19, 23), 5),
        (ndimage.median_filter, {"size": 3}, ROWS, 5),
        (transform.rotate, {"angle": 180, "order": 3, "preserve_range": True}, [18, 19], 5),
    ],
)
def test_any_function_keeps_the_mask_and_the_good_pixels(masked_rows, function, options, rows, sigma):
    before = masked_rows.data.copy()
    result = trailmask.transform_image(masked_rows, function, **options)
    np.testing.assert_array_equal(masked_rows.data, before)
    expected_mask = np.zeros(result.shape, bool)
    expected_mask[list(rows)] = True
    np.testing.assert_array_equal(result.mask, expected_mask)
    assert np.median(result.uncertainty.array) == pytest.approx(sigma, rel=0.05)

    # The masked light reaches no other pixel.
    masked_rows.data[ROWS] += 3000
    brighter = trailmask.transform_image(masked_rows, function, **options)
    np.testing.assert_array_equal(brighter.data[~result.mask], result.data[~result.mask])

    masked_rows.mask = None
    plain = trailmask.transform_image(masked_rows, function, **options)
    assert not plain.mask.any()
    np.testing.assert_array_equal(plain.data, ccdproc.transform_image(masked_rows, function, **options).data)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (ndimage.shift, {"shift": (3, 0), "cval": 7}),
        (ndimage.shift, {"shift": (3, 0), "cval": np.nan}),
        (lambda data: ndimage.shift(data, (2.5, 0), order=1, mode="grid-constant"), {}),
        (lambda data: np.pad(data, [(3, 0), (0, 0)]), {}),
    ],
)
def test_pixels_from_outside_the_frame_are_masked(function, options):
    ccd = CCDData(np.full((10, 10), 100.0), unit="adu", uncertainty=VarianceUncertainty(np.full((10, 10), 4)))
    result = trailmask.transform_image(ccd, function, **options)
    assert result.mask[:3].all()
    assert not result.mask[3:].any()
    np.testing.assert_allclose(result.uncertainty.array[3:], 4)
