"""Stand-ins for the ccdproc steps that would lose a mask, or leak light out of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import ccdproc
import numpy as np
from astropy.nddata import CCDData, NDUncertainty, StdDevUncertainty
from astropy.wcs import WCS
from scipy import ndimage

from trailmask.core import FlaggedCCDData, is_bitmask, unusable_pixels
from trailmask.stacking._transforms import FunctionTransform, Reprojection, Transform


def ccd_process(
    ccd: CCDData, *args: Any, bad_pixel_mask: np.ndarray | None = None, **options: Any
) -> CCDData:
    """Calibrate a frame as `ccdproc.ccd_process` does, but add ``bad_pixel_mask`` to the mask.

    ccdproc replaces the mask with it, and the trails are lost.

    Parameters
    ----------
    ccd, *args, bad_pixel_mask, **options
        As for `ccdproc.ccd_process`.

    Returns
    -------
    `~astropy.nddata.CCDData`

    Examples
    --------
    >>> import numpy as np
    >>> import trailmask
    >>> from astropy.nddata import CCDData
    >>> ccd = CCDData(np.ones((2, 2)), unit="adu", mask=[[True, False], [False, False]])
    >>> trailmask.ccd_process(ccd, bad_pixel_mask=np.array([[0, 0], [0, 1]])).mask.tolist()
    [[True, False], [False, True]]
    """
    # The mask may have been given by position.
    positional = inspect.signature(ccdproc.ccd_process).bind(ccd, *args).arguments
    bad_pixel_mask = positional.pop("bad_pixel_mask", bad_pixel_mask)
    if not isinstance(bad_pixel_mask, np.ndarray | None):
        raise TypeError("bad_pixel_mask is not None or numpy.ndarray.")
    result = ccdproc.ccd_process(positional.pop("ccd"), **positional, **options)
    if bad_pixel_mask is not None:
        result.mask = _add_mask(result.mask, bad_pixel_mask)
        if isinstance(result, FlaggedCCDData):
            result.premask = _add_mask(result.premask, bad_pixel_mask)
    return result


def transform_image(ccd: CCDData, transform_func: Callable, **kwargs: Any) -> FlaggedCCDData:
    """Apply a function to a frame as `ccdproc.transform_image` does, with its mask and flags.

    The function may move, filter or rescale the pixels. Every new pixel that a masked one touches is
    masked, as are those from outside the frame, and no masked light reaches the others.

    Parameters
    ----------
    ccd, transform_func, **kwargs
        As for `ccdproc.transform_image`.

    Returns
    -------
    `FlaggedCCDData`

    Examples
    --------
    >>> import numpy as np
    >>> import trailmask
    >>> from astropy.nddata import CCDData
    >>> from scipy import ndimage
    >>> ccd = CCDData(np.ones((6, 6)), unit="adu", mask=np.eye(6))
    >>> trailmask.transform_image(ccd, ndimage.shift, shift=(0, 0.5)).mask[3].astype(int).tolist()
    [1, 0, 0, 1, 1, 0]
    """
    if not isinstance(ccd, CCDData):
        raise TypeError(f"ccd is not a CCDData; got {type(ccd).__name__}.")
    filled = _fill_bad_pixels(ccd)
    moved = ccdproc.transform_image(filled, transform_func, **kwargs)
    kwargs.pop("add_keyword", None)  # ccdproc's own, for its log in the header
    with np.errstate(all="ignore"):
        return add_planes(ccd, moved, FunctionTransform(transform_func, kwargs, filled.data))


def wcs_project(
    ccd: CCDData,
    target_wcs: WCS,
    target_shape: tuple[int, int] | None = None,
    order: str | int = "bilinear",
    **options: Any,
) -> FlaggedCCDData:
    """Reproject a frame as `ccdproc.wcs_project` does, with its mask, flags and uncertainty.

    Parameters
    ----------
    ccd, target_wcs, target_shape, order, **options
        As for `ccdproc.wcs_project`.

    Returns
    -------
    `FlaggedCCDData`

    Examples
    --------
    >>> import numpy as np
    >>> import trailmask
    >>> from astropy.nddata import CCDData
    >>> from astropy.wcs import WCS
    >>> header = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1e-4, "CDELT2": 1e-4}
    >>> ccd = CCDData(np.ones((6, 6)), unit="adu", mask=np.eye(6), wcs=WCS(header))
    >>> trailmask.wcs_project(ccd, WCS(header | {"CRPIX1": 1})).mask[3].astype(int).tolist()
    [1, 0, 0, 0, 1, 0]
    """
    moved = ccdproc.wcs_project(_fill_bad_pixels(ccd), target_wcs, target_shape, order, **options)
    return add_planes(ccd, moved, Reprojection(ccd.wcs, target_wcs, moved.shape, order))


def _add_mask(mask: np.ndarray | None, extra: np.ndarray) -> np.ndarray:
    return extra.astype(bool) if mask is None else np.logical_or(mask, extra)


def _fill_bad_pixels(ccd: CCDData) -> CCDData:
    """The bare frame in floating point, with each bad pixel copied from the nearest good one."""
    data = ccd.data.astype(np.result_type(ccd.dtype, np.float32))
    bad = unusable_pixels(ccd)
    if bad.any() and not bad.all():
        nearest = ndimage.distance_transform_edt(bad, return_distances=False, return_indices=True)
        data[bad] = data[tuple(nearest[:, bad])]
    return CCDData(data, unit=ccd.unit, meta=deepcopy(ccd.meta), wcs=ccd.wcs)


def add_planes(ccd: CCDData, moved: CCDData, transform: Transform) -> FlaggedCCDData:
    """Complete the moved values with the original's mask, uncertainty and flags."""

    def move_mask(mask: np.ndarray) -> np.ndarray:
        return transform.move_mask(mask) if mask.any() else np.zeros(moved.shape, bool)

    outside = transform.find_outside(ccd.shape)
    masked = move_mask(unusable_pixels(ccd))
    data = moved.data
    if masked.any():
        # Under the mask the light stays, so that a trail can still be seen or subtracted.
        data = np.where(masked, transform.move_values(ccd.data), data).astype(data.dtype, copy=False)
    result = FlaggedCCDData(data, unit=moved.unit, meta=moved.meta, wcs=moved.wcs, mask=masked | outside)

    if ccd.uncertainty is not None and ccd.uncertainty.array is not None:
        sigma = _convert_uncertainty(ccd.uncertainty, StdDevUncertainty)
        moved_sigma = StdDevUncertainty(transform.move_sigma(sigma.array), unit=sigma.unit)
        result.uncertainty = _convert_uncertainty(moved_sigma, type(ccd.uncertainty))
    if is_bitmask(ccd.flags):
        result.flags = np.zeros(moved.shape, ccd.flags.dtype)
        for bit in _list_bits(ccd.flags):
            result.flags[move_mask(ccd.flags & bit != 0)] |= bit
        premask = getattr(ccd, "premask", None)
        result.premask = outside if premask is None else outside | move_mask(premask)
    return result


def _convert_uncertainty(uncertainty: NDUncertainty, kind: type[NDUncertainty]) -> NDUncertainty:
    """`represent_as` would square the values and take their root even if they are of this kind."""
    return uncertainty if isinstance(uncertainty, kind) else uncertainty.represent_as(kind)


def _list_bits(flags: np.ndarray) -> np.ndarray:
    """The bits that are set anywhere, in the flags' own type."""
    bits = np.ones(1, flags.dtype) << np.arange(8 * flags.itemsize, dtype=flags.dtype)
    return bits[bits & np.bitwise_or.reduce(flags, axis=None) != 0]
