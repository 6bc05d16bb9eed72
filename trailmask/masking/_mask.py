"""Add trails to a frame's mask and bitmask."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from astropy.nddata import CCDData, NDData
from astropy.utils.exceptions import AstropyUserWarning

from trailmask.core import (
    BIT_CARD,
    COUNT_CARD,
    DEFAULT_BIT,
    KINDS,
    SUBTRACTED_CARD,
    FlaggedCCDData,
    Trail,
    Trails,
    as_planes,
    bad_pixels,
    check_bit,
    flagged_pixels,
    frame_shape,
    is_bitmask,
    new_flags,
    on_any_plane,
    recorded_bit,
    unpack_frame,
)
from trailmask.imaging import resample_line
from trailmask.masking._find import find_trails
from trailmask.utils import thread_pool


def mask_trails(
    ccd: Any,
    *,
    trails: Iterable[Trail] | None = None,
    seeds: Any = None,
    bit: int | None = None,
    kinds: str | Iterable[str] = KINDS,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
) -> NDData:
    """Return a copy of a frame with its trails added to the mask and the bitmask.

    Pixel values, unit, WCS, uncertainty, header and earlier mask bits survive. The header gains
    ``TRAILBIT``, the bit's value, and ``NTRAILS``. A second call changes nothing.

    Parameters
    ----------
    ccd : `~astropy.nddata.NDData`, `~astropy.units.Quantity` or array_like
        Any frame that `find_trails` takes.
    trails : `Trails` or iterable of `Trail`, optional
        The trails to mask, in place of a search. `read_regions` gives those of a region file.
    bit : int, optional
        The value of the trail bit, a power of two. :ref:`bitmask` gives the default.
    seeds, kinds, model, provider, threads : optional
        As for `find_trails`.

    Returns
    -------
    `FlaggedCCDData` or `~astropy.nddata.NDData`
        A `~astropy.nddata.CCDData` or an array gives a `FlaggedCCDData`, in adu if it had no unit. Any
        other `~astropy.nddata.NDData` keeps its class.

    Warns
    -----
    `~astropy.utils.exceptions.AstropyUserWarning`
        If the frame has flags of its own and no bit is named, or has flagged pixels that aren't masked.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> ccd = trailmask.mask_trails(make_frame(trails=1))
    >>> ccd.header["NTRAILS"], ccd.header["TRAILBIT"], bool(ccd.mask.any())
    (1, 1024, True)
    """
    values, mask = unpack_frame(ccd)
    shape, flagged = frame_shape(values.shape), flagged_pixels(ccd)
    bit = _choose_bit(ccd, mask, bit)
    stale = flagged is not None and (flagged.any() if mask is None else not mask[flagged].all())
    if stale and not ccd.meta.get(SUBTRACTED_CARD):
        message = "Some pixels are flagged as trail but not masked: the mask was replaced or the frame moved."
        warnings.warn(message, AstropyUserWarning, stacklevel=2)
    if trails is None:
        trails = find_trails(ccd, seeds=seeds, kinds=kinds, model=model, provider=provider, threads=threads)
        if flagged is not None:
            trails = [trail for trail in trails if share_flagged(trail, on_any_plane(flagged)) < 0.75]
    else:
        trails = Trails(trails, shape).of_kind(kinds)
    trails = Trails(trails, shape)
    with thread_pool(threads) as pool:
        copying, pixels = pool.submit(_copy, ccd, values), trails.to_mask(executor=pool)
        places = np.flatnonzero(pixels)
        result = copying.result()
    if mask is not None and is_bitmask(mask) and bit:
        result.mask = _with_bit(mask.copy(), places, bit)
    else:
        if mask is None and values.ndim == 2:
            result.mask = pixels
        else:
            result.mask = _with_bit(
                np.zeros(values.shape, bool) if mask is None else mask.astype(bool), places, True
            )
        if bit:
            flags = new_flags(values.shape, bit) if result.flags is None else result.flags
            result.flags = _with_bit(flags, places, bit)
    if mask is not None and isinstance(result, FlaggedCCDData):
        result.premask = np.array(bad_pixels(ccd, mask), bool)
    if bit:
        result.meta[BIT_CARD] = bit
    result.meta[COUNT_CARD] = result.meta.get(COUNT_CARD, 0) + len(trails)
    return result


def _choose_bit(frame: Any, mask: np.ndarray | None, asked: int | None) -> int | None:
    """The trail bit, or None if there is no plane that may take it."""
    recorded = recorded_bit(frame)
    if asked is not None and recorded not in (None, check_bit(asked)):
        raise ValueError(f"Got bit={asked}, but the header's {BIT_CARD} is already {recorded}.")
    bit = asked or recorded
    if mask is not None and is_bitmask(mask):
        return check_bit(bit or _free_bit(mask), mask.dtype)
    if isinstance(frame, NDData) and not hasattr(frame, "flags"):
        return None
    flags = frame.flags if isinstance(frame, NDData) else None
    if flags is None:
        return check_bit(bit or DEFAULT_BIT, np.dtype(np.int64))
    if is_bitmask(flags) and bit:
        return check_bit(bit, flags.dtype)
    advice = "pass bit= to name one that is free" if is_bitmask(flags) else "they are not an integer array"
    message = f"Trails were added to the mask but not to the frame's own flags: {advice}."
    warnings.warn(message, AstropyUserWarning, stacklevel=3)
    return None


def _free_bit(mask: np.ndarray) -> int:
    """A bit that no pixel uses. An integer mask has no other way to say "masked"."""
    used, top = int(np.bitwise_or.reduce(mask, axis=None)), np.iinfo(mask.dtype).max
    for bit in [DEFAULT_BIT, *(1 << power for power in reversed(range(top.bit_length())))]:
        if bit <= top and not used & bit:
            return bit
    raise ValueError(f"Every bit of the {mask.dtype.name} mask is in use; pass bit= to share one.")


def _with_bit(plane: np.ndarray, places: np.ndarray, bit: int) -> np.ndarray:
    """`places` count through the pixels of one colour."""
    plane = np.ascontiguousarray(plane)
    # Each colour of a contiguous frame is evenly spaced in memory, so these are views.
    for colour in as_planes(plane):
        colour.reshape(-1)[places] |= bit
    return plane


def share_flagged(trail: Trail, flagged: np.ndarray) -> float:
    x, y = np.rint(resample_line(trail.points, 1)).astype(int).T
    return float(flagged[y, x].mean())


def _copy(frame: Any, values: np.ndarray) -> Any:
    """A copy that shares nothing with the input."""
    if not isinstance(frame, NDData):
        return FlaggedCCDData(values.copy(), unit=getattr(frame, "unit", "adu"))
    if type(frame) not in (CCDData, FlaggedCCDData):
        return deepcopy(frame)
    parts = {
        name: deepcopy(getattr(frame, name, None)) for name in ("meta", "wcs", "flags", "psf", "frame_count")
    }
    if frame.uncertainty is not None:
        parts["uncertainty"] = type(frame.uncertainty)(frame.uncertainty, copy=True)
    return FlaggedCCDData(values.copy(), unit=frame.unit, **parts)
