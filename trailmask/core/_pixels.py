"""The one place that turns any accepted input into arrays: its values, mask, colour planes and grey image."""

from __future__ import annotations

import os
from functools import reduce

import numpy as np
from astropy.nddata import NDData

from trailmask.core._types import FrameLike
from trailmask.imaging import MAX_SIDE

_ACCEPTED = (
    "a CCDData, NDData, Quantity, masked array or plain array of real numbers, "
    "shaped (rows, columns) or with 1, 3 or 4 colour planes first or last"
)
_PLANE_COUNTS = (3, 1, 4)  # likeliest first: a fourth plane is rare in FITS, where planes come first


def plane_axis(shape: tuple[int, ...]) -> int | None:
    """Return the axis of a frame's colour planes, 0 or 2, or None for a 2-D frame."""
    if len(shape) == 2:
        return None
    if len(shape) == 3:
        for count in _PLANE_COUNTS:
            for axis in (0, 2):
                if shape[axis] == count:
                    return axis
    raise ValueError(f"Got an array of shape {shape}; expected {_ACCEPTED}.")


def frame_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the rows and columns of a mono or colour array's shape, or raise a ValueError if too large."""
    colour_axis = plane_axis(shape)
    rows, columns = (size for axis, size in enumerate(shape) if axis != colour_axis)
    if min(rows, columns) < 1 or max(rows, columns) > MAX_SIDE:
        raise ValueError(f"Got an array of shape {shape}; each side must be from 1 to {MAX_SIDE} pixels.")
    return rows, columns


def as_planes(array: np.ndarray) -> np.ndarray:
    """Return a view of a mono or colour frame as (plane, row, column)."""
    axis = plane_axis(array.shape)
    return array[None] if axis is None else np.moveaxis(array, axis, 0)


def from_planes(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo `as_planes`: return a view of (plane, row, column) with the axes of a frame of `shape`."""
    axis = plane_axis(shape)
    return planes[0] if axis is None else np.moveaxis(planes, 0, axis)


def colour_planes(values: np.ndarray) -> np.ndarray:
    """Return `as_planes`, less the fourth plane of a picture, which is its opacity."""
    planes = as_planes(values)
    return planes[:3] if plane_axis(values.shape) == 2 else planes


def on_every_plane(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a read-only view of a (rows, columns) mask with the shape of a mono or colour frame."""
    axis = plane_axis(shape)
    if axis is not None:
        mask = np.expand_dims(mask, axis)
    return np.broadcast_to(mask, shape)


def on_any_plane(mask: np.ndarray) -> np.ndarray:
    """Return where any colour of a mono or colour mask is set, as (rows, columns)."""
    return reduce(np.logical_or, as_planes(mask))


def unpack_frame(frame: FrameLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Check any accepted input, and take it apart without copying.

    Returns
    -------
    values : `~numpy.ndarray`
        The pixels, as a plain array.
    mask : `~numpy.ndarray` or None
        The boolean or integer mask, in the shape of `values`.

    Raises
    ------
    TypeError, ValueError
        If it is no frame.
    """
    values = _extract_values(frame)
    shape = frame_shape(values.shape)
    mask = getattr(frame, "mask", None)
    if mask is None or mask is np.ma.nomask:
        return values, None
    mask = np.asarray(mask)
    if mask.shape == values.shape:
        return values, mask
    if mask.shape not in (shape, ()):
        raise ValueError(f"Got a mask of shape {mask.shape} for data of shape {values.shape}.")
    return values, on_every_plane(np.broadcast_to(mask, shape), values.shape)


def _extract_values(frame: FrameLike) -> np.ndarray:
    if isinstance(frame, str | os.PathLike):
        raise TypeError(
            f"Got {type(frame).__name__}; expected {_ACCEPTED}. To open a file, use trailmask.read."
        )
    # Other libraries' containers follow NDData's interface without deriving from it.
    is_container = hasattr(frame, "uncertainty") and not isinstance(frame, np.ndarray)
    values = frame.data if is_container else frame
    if not isinstance(values, np.ndarray):
        raise TypeError(f"Got {type(values).__name__}; expected {_ACCEPTED}.")
    if values.dtype.kind not in "buif":
        raise TypeError(f"Got values of type {values.dtype}; expected {_ACCEPTED}.")
    return np.asarray(values)


def unusable_pixels(ccd: NDData) -> np.ndarray:
    """Return a new boolean array of a frame's masked, NaN and infinite pixels, in its shape."""
    unusable = ~np.isfinite(ccd.data)
    if ccd.mask is not None:
        unusable |= np.asarray(ccd.mask, bool)
    return unusable


def grey_pixels(values: np.ndarray, bad: np.ndarray | None = None) -> np.ndarray:
    """Return the mean of a frame's colours.

    Parameters
    ----------
    values : `~numpy.ndarray`
        A mono or colour frame.
    bad : `~numpy.ndarray`, optional
        Its bad pixels, in its shape.

    Returns
    -------
    (rows, columns) `~numpy.ndarray`
        New, in native float32, with NaN where any colour is bad or infinite.
    """
    bad_planes = None if bad is None else as_planes(bad)
    return mean_of_planes(colour_planes(values), bad_planes)


def mean_of_planes(planes: np.ndarray, bad: np.ndarray | None) -> np.ndarray:
    """Return `grey_pixels` of arrays that are already (plane, row, column)."""
    with np.errstate(over="ignore", invalid="ignore"):
        grey = planes[0].astype(np.float32, order="C")
        for plane in planes[1:]:
            grey += plane
    if len(planes) > 1:
        grey /= len(planes)
    if planes.dtype.kind == "f":
        grey[np.isinf(grey)] = np.nan
    if bad is not None:
        for plane in bad:
            grey[plane.astype(bool, copy=False)] = np.nan
    return grey
