"""Which bit of a bitmask means "trail"."""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

BIT_CARD = "TRAILBIT"
COUNT_CARD = "NTRAILS"  # also says that the frame has been searched
SUBTRACTED_CARD = "TRAILSUB"
DEFAULT_BIT = 1024


def recorded_bit(frame: Any) -> int | None:
    """The trail bit that a frame's header names."""
    bit = (getattr(frame, "meta", None) or {}).get(BIT_CARD)
    return None if bit is None else check_bit(bit)


def check_bit(bit: Any, dtype: np.dtype | None = None) -> int:
    if isinstance(bit, bool) or not isinstance(bit, int | np.integer) or bit < 1 or bit & (bit - 1):
        raise ValueError(f"The trail bit must be a power of two, such as {DEFAULT_BIT}; got {bit!r}.")
    if dtype is not None and bit > np.iinfo(dtype).max:
        raise ValueError(f"The trail bit {bit} doesn't fit a bitmask of type {dtype.name}.")
    return int(bit)


def new_flags(shape: tuple[int, ...], bit: int) -> np.ndarray:
    return np.zeros(shape, np.promote_types(np.uint16, np.min_scalar_type(bit)))


def is_bitmask(plane: Any) -> TypeGuard[np.ndarray]:
    return isinstance(plane, np.ndarray) and plane.dtype.kind in "iu"


def flagged_pixels(frame: Any) -> np.ndarray | None:
    """Where a frame's bitmask has its trail bit, or None if it has none."""
    bit = recorded_bit(frame)
    for name in ("mask", "flags") if bit else ():
        if is_bitmask(plane := getattr(frame, name, None)) and plane.shape == frame.data.shape:
            return np.not_equal(plane & check_bit(bit, plane.dtype), 0)
    return None


def bad_pixels(frame: Any, mask: np.ndarray | None) -> np.ndarray | None:
    """The masked pixels that a search must leave out: all but the trails of an earlier search."""
    if mask is None or (flagged := flagged_pixels(frame)) is None:
        return mask
    if is_bitmask(mask):
        return np.where(flagged, mask != recorded_bit(frame), mask != 0)
    premask = getattr(frame, "premask", None)
    return mask & ~flagged if premask is None else mask & (premask | ~flagged)
