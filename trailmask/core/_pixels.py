"""The one place that turns any accepted input into an array for detection."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from trailmask.imaging import MAX_SIDE

ACCEPTED = (
    "a CCDData, NDData, Quantity, masked array or plain array of real numbers, "
    "shaped (rows, columns) or with 1, 3 or 4 colour planes first or last"
)


def plane_axis(shape: tuple[int, ...]) -> int | None:
    """The axis of a frame's colour planes, or None for a 2-D frame."""
    if len(shape) == 2:
        return None
    if len(shape) == 3:
        # A fourth plane is rare in FITS, where planes come first, so three at either end win over it.
        for planes in (3, 1, 4):
            for axis in (0, 2):
                if shape[axis] == planes:
                    return axis
    raise ValueError(f"Got an array of shape {shape}; expected {ACCEPTED}.")


def frame_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of a frame of this array shape, which must be within the limits."""
    axis = plane_axis(shape)
    rows, columns = (size for i, size in enumerate(shape) if i != axis)
    if not 0 < min(rows, columns) <= max(rows, columns) <= MAX_SIDE:
        raise ValueError(f"Got an array of shape {shape}; each side must be from 1 to {MAX_SIDE} pixels.")
    return rows, columns


def on_every_plane(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only view of a 2-D mask with the shape of a mono or colour frame."""
    axis = plane_axis(shape)
    return np.broadcast_to(mask if axis is None else np.expand_dims(mask, axis), shape)


def as_planes(array: np.ndarray) -> np.ndarray:
    """A view of a mono or colour frame as (plane, row, column)."""
    axis = plane_axis(array.shape)
    return array[None] if axis is None else np.moveaxis(array, axis, 0)


def from_planes(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    axis = plane_axis(shape)
    return planes[0] if axis is None else np.moveaxis(planes, 0, axis)


def on_any_plane(mask: np.ndarray) -> np.ndarray:
    return reduce(np.logical_or, as_planes(mask))


def unpack_frame(frame: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The values of any accepted input, and its mask, boolean or integer, in the same shape."""
    values = frame if isinstance(frame, np.ndarray) or not hasattr(frame, "uncertainty") else frame.data
    if not isinstance(values, np.ndarray):
        hint = (
            " To open a file, use trailmask.read." if isinstance(frame, str) or hasattr(frame, "stem") else ""
        )
        raise TypeError(f"Got {type(values).__name__}; expected {ACCEPTED}.{hint}")
    if values.dtype.kind not in "buif":
        raise TypeError(f"Got values of type {values.dtype}; expected {ACCEPTED}.")
    shape = frame_shape(values.shape)
    mask = getattr(frame, "mask", None)
    if mask is None or mask is np.ma.nomask:
        return np.asarray(values), None
    mask = np.asarray(mask)
    if mask.shape not in (values.shape, shape, ()):
        raise ValueError(f"Got a mask of shape {mask.shape} for data of shape {values.shape}.")
    if mask.shape != values.shape:
        mask = on_every_plane(np.broadcast_to(mask, shape), values.shape)
    return np.asarray(values), mask


def unusable_pixels(ccd: Any) -> np.ndarray:
    """A new boolean array of a frame's masked, NaN and infinite pixels."""
    return ~np.isfinite(ccd.data) | (False if ccd.mask is None else ccd.mask)


def colour_planes(values: np.ndarray) -> np.ndarray:
    """`as_planes`, less the fourth plane of a picture, which is its opacity."""
    return as_planes(values)[: 3 if plane_axis(values.shape) == 2 else None]


def grey_pixels(values: np.ndarray, bad: np.ndarray | None = None) -> np.ndarray:
    """A new, native float32 frame: the mean of the colours, with NaN for bad and infinite pixels."""
    return mean_of_planes(colour_planes(values), None if bad is None else as_planes(bad))


def mean_of_planes(planes: np.ndarray, bad: np.ndarray | None) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        grey = planes[0].astype(np.float32, order="C")
        for plane in planes[1:]:
            grey += plane
    if len(planes) > 1:
        grey /= len(planes)
    if planes.dtype.kind == "f":
        grey[np.isinf(grey)] = np.nan
    for plane in () if bad is None else bad:
        grey[plane.astype(bool, copy=False)] = np.nan
    return grey
