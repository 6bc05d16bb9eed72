"""Which bit of a bitmask means "trail"."""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from trailmask.core._types import FrameLike

BIT_CARD = "TRAILBIT"
COUNT_CARD = "NTRAILS"  # also says that the frame has been searched
SUBTRACTED_CARD = "TRAILSUB"
DEFAULT_BIT = 1024  # as in the Dark Energy Survey; used only on flags that trailmask makes itself


def recorded_bit(frame: FrameLike) -> int | None:
    """Return the trail bit that a frame's header names, or None."""
    meta = getattr(frame, "meta", None) or {}
    bit = meta.get(BIT_CARD)
    return None if bit is None else check_bit(bit)


def check_bit(bit: object, dtype: np.dtype | None = None) -> int:
    """Return the value of a bit, or raise a ValueError if it is no power of two that fits `dtype`."""
    if isinstance(bit, bool) or not isinstance(bit, int | np.integer) or bit < 1 or int(bit).bit_count() > 1:
        raise ValueError(f"The trail bit must be a power of two, such as {DEFAULT_BIT}; got {bit!r}.")
    if dtype is not None and bit > np.iinfo(dtype).max:
        raise ValueError(f"The trail bit {bit} doesn't fit a bitmask of type {dtype.name}.")
    return int(bit)


def new_flags(shape: tuple[int, ...], bit: int) -> np.ndarray:
    """Return an empty bitmask of at least 16 bits that can hold `bit`."""
    dtype = np.promote_types(np.uint16, np.min_scalar_type(bit))
    return np.zeros(shape, dtype)


def is_bitmask(plane: object) -> TypeGuard[np.ndarray]:
    """Return whether a frame's mask or flags are an array of integers."""
    return isinstance(plane, np.ndarray) and plane.dtype.kind in "iu"


def flagged_pixels(frame: FrameLike) -> np.ndarray | None:
    """Return where a frame's bitmask has the trail bit, in the frame's shape; None if it has no such bit."""
    bit = recorded_bit(frame)
    if bit is None:
        return None
    for name in ("mask", "flags"):
        plane = getattr(frame, name, None)
        if is_bitmask(plane) and plane.shape == frame.data.shape:
            return np.not_equal(plane & check_bit(bit, plane.dtype), 0)
    return None


def bad_pixels(frame: FrameLike, mask: np.ndarray | None) -> np.ndarray | None:
    """Return the masked pixels that a search must leave out: all but the trails of an earlier search.

    Parameters
    ----------
    frame : `~astropy.nddata.NDData` or `~numpy.ndarray`
        The frame, whose flags say which pixels are trails.
    mask : `~numpy.ndarray` or None
        Its boolean or integer mask, in its shape.
    """
    if mask is None:
        return None
    flagged = flagged_pixels(frame)
    if flagged is None:
        return mask
    if is_bitmask(mask):
        return np.where(flagged, mask != recorded_bit(frame), mask != 0)
    premask = getattr(frame, "premask", None)
    if premask is None:
        return mask & ~flagged
    return mask & (premask | ~flagged)
