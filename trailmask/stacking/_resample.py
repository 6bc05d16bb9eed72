"""Stand-ins for the ccdproc steps that would lose a mask, or leak light out of it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import ccdproc
import numpy as np
from astropy.nddata import CCDData, StdDevUncertainty
from astropy.wcs.utils import proj_plane_pixel_area
from reproject import reproject_interp
from scipy import ndimage

from trailmask.core import FlaggedCCDData, is_bitmask, unusable_pixels

_TOUCHED = 1e-4  # the share of a masked pixel that masks a new one
Move = Callable[[np.ndarray], np.ndarray]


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
    """
    options = inspect.signature(ccdproc.ccd_process).bind(ccd, *args, **options).arguments
    options |= options.pop("kwargs", {})
    bad_pixel_mask = options.pop("bad_pixel_mask", bad_pixel_mask)
    result = ccdproc.ccd_process(options.pop("ccd"), **options)
    if bad_pixel_mask is not None:
        bad = np.asarray(bad_pixel_mask, bool)
        result.mask = bad.copy() if result.mask is None else bad | result.mask
        if isinstance(result, FlaggedCCDData):
            result.premask = bad.copy() if result.premask is None else bad | result.premask
    return result


def transform_image(ccd: CCDData, transform_func: Callable, **kwargs: Any) -> FlaggedCCDData:
    """Move a frame as `ccdproc.transform_image` does, with its mask and flags.

    Every new pixel that a masked one touches is masked, as are those from outside the frame, and no
    masked light reaches the others.

    Parameters
    ----------
    ccd, transform_func, **kwargs
        As for `ccdproc.transform_image`.

    Returns
    -------
    `FlaggedCCDData`
    """
    if not isinstance(ccd, CCDData):
        raise TypeError(f"Got {type(ccd).__name__}; expected a CCDData.")
    logging = {"add_keyword": kwargs.pop("add_keyword")} if "add_keyword" in kwargs else {}
    takes = inspect.signature(transform_func).parameters
    # A spline would ring across the whole frame, and the fill value is meant for the data.
    gentle = kwargs | ({"order": min(1, kwargs.get("order", 1))} if "order" in takes else {})
    gentle |= {"cval": 0} if "cval" in takes else {}
    filled = ccdproc.transform_image(_filled(ccd), transform_func, **kwargs, **logging)
    return _carry(ccd, filled, lambda plane: transform_func(plane, **gentle), 1)


def wcs_project(
    ccd: CCDData, target_wcs: Any, target_shape: Any = None, order: Any = "bilinear", **options: Any
) -> FlaggedCCDData:
    """Reproject a frame as `ccdproc.wcs_project` does, with its mask, flags and uncertainty.

    Parameters
    ----------
    ccd, target_wcs, target_shape, order, **options
        As for `ccdproc.wcs_project`.

    Returns
    -------
    `FlaggedCCDData`
    """
    filled = ccdproc.wcs_project(_filled(ccd), target_wcs, target_shape, order, **options)
    gentle = "nearest-neighbor" if order in (0, "nearest-neighbor") else "bilinear"

    def move(plane: np.ndarray) -> np.ndarray:
        return reproject_interp(
            (plane, ccd.wcs), target_wcs, filled.shape, order=gentle, return_footprint=False
        )

    return _carry(ccd, filled, move, proj_plane_pixel_area(target_wcs) / proj_plane_pixel_area(ccd.wcs))


def _filled(ccd: CCDData) -> CCDData:
    """The bare frame, with each bad pixel copied from the nearest good one."""
    data, bad = ccd.data.astype(np.result_type(ccd.dtype, np.float32)), unusable_pixels(ccd)
    if bad.any() and not bad.all():
        nearest = ndimage.distance_transform_edt(bad, return_distances=False, return_indices=True)
        data[bad] = data[tuple(nearest[:, bad])]
    return CCDData(data, unit=ccd.unit, meta=deepcopy(ccd.meta), wcs=ccd.wcs)


def _carry(ccd: CCDData, filled: CCDData, move: Move, gain: float) -> FlaggedCCDData:
    """Complete a moved frame with the other planes of the original."""

    def touched(plane: np.ndarray) -> np.ndarray:
        return (
            np.abs(move(plane.astype(np.float32))) > _TOUCHED if plane.any() else np.zeros(filled.shape, bool)
        )

    cover = np.nan_to_num(move(np.ones(ccd.shape, np.float32)))
    outside = cover < 0.99 * cover.max() if cover.any() else cover == 0
    masked = touched(unusable_pixels(ccd))
    result = FlaggedCCDData(
        filled.data, unit=filled.unit, meta=filled.meta, wcs=filled.wcs, mask=masked | outside
    )
    if masked.any():
        # Under the mask the light stays, so that a trail can still be seen or subtracted.
        result.data[masked] = gain * move(ccd.data.astype(filled.dtype))[masked]
    if ccd.uncertainty is not None:
        sigma = ccd.uncertainty.represent_as(StdDevUncertainty)
        moved = StdDevUncertainty(
            gain * np.sqrt(np.abs(move(sigma.array.astype(float) ** 2))), unit=sigma.unit
        )
        result.uncertainty = moved.represent_as(type(ccd.uncertainty))
    if is_bitmask(ccd.flags):
        result.flags = np.zeros(filled.shape, ccd.flags.dtype)
        bits = np.ones(1, ccd.flags.dtype) << np.arange(8 * ccd.flags.itemsize, dtype=ccd.flags.dtype)
        for bit in bits[bits & np.bitwise_or.reduce(ccd.flags, axis=None) != 0]:
            result.flags[touched(ccd.flags & bit != 0)] |= bit
        premask = getattr(ccd, "premask", None)
        result.premask = outside if premask is None else outside | touched(premask)
    return result
