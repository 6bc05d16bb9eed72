"""Add trails to a frame's mask and bitmask."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from copy import deepcopy
from functools import partial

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
    FrameLike,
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
from trailmask.imaging import fraction_near, resample_line
from trailmask.masking._corrections import SeedsLike, seed_lines
from trailmask.masking._find import find_trails
from trailmask.utils import thread_pool

_SAME_TRAIL_FRACTION = 0.75  # of a centre line; two measurements of one trail differ at its ends
_SEED_TOLERANCE = 20.0  # pixels; a little more than the search lets a seed be off


def mask_trails(
    ccd: FrameLike,
    *,
    trails: Iterable[Trail] | None = None,
    seeds: SeedsLike | None = None,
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
    seeds : array_like, path-like or `regions.Regions`, optional
        As for `find_trails`. Beside ``trails``, only what is found along the seeds is added to them.
    kinds, model, provider, threads : optional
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
    shape = frame_shape(values.shape)
    bit = _choose_bit(ccd, mask, bit)
    flagged = flagged_pixels(ccd)
    meta = getattr(ccd, "meta", None) or {}
    if flagged is not None and not meta.get(SUBTRACTED_CARD):
        _warn_if_unmasked(flagged, mask)

    # With no bit to go by, any masked pixel of a frame that has trails may be a trail's.
    earlier = mask if flagged is None and meta.get(COUNT_CARD) else flagged
    if earlier is not None:
        earlier = on_any_plane(earlier != 0)
    search = partial(find_trails, ccd, kinds=kinds, model=model, provider=provider, threads=threads)
    if trails is None:
        trails = _drop_covered(search(seeds=seeds), earlier)
    else:
        trails = list(Trails(trails, shape).of_kind(kinds))
        if seeds is not None:
            lines = seed_lines(seeds, ccd)
            seeded = [trail for trail in search(seeds=lines) if _follows_seed(trail, lines)]
            trails += _drop_covered(_drop_covered(seeded, earlier), Trails(trails, shape).to_mask())

    with thread_pool(threads) as pool:
        copying = pool.submit(_copy_frame, ccd, values)
        trail_mask = Trails(trails, shape).to_mask(executor=pool)
        result = copying.result()
    _add_trail_mask(result, mask, trail_mask, bit)
    if mask is not None and isinstance(result, FlaggedCCDData):
        result.premask = np.array(bad_pixels(ccd, mask), bool)
    if bit:
        result.meta[BIT_CARD] = bit
    result.meta[COUNT_CARD] = meta.get(COUNT_CARD, 0) + len(_drop_covered(trails, earlier))
    return result


def fraction_covered(trail: Trail, mask: np.ndarray) -> float:
    """Return the fraction of a trail's centre line, inside the frame, that a 2-D boolean mask covers."""
    points = resample_line(trail.points, step=1)
    columns, rows = np.rint(points).astype(int).T
    inside = (rows >= 0) & (rows < mask.shape[0]) & (columns >= 0) & (columns < mask.shape[1])
    # A trail that lies wholly outside has nothing left to cover.
    return float(mask[rows[inside], columns[inside]].mean()) if inside.any() else 1.0


def _drop_covered(trails: Iterable[Trail], mask: np.ndarray | None) -> list[Trail]:
    """The trails that a mask doesn't hold already."""
    if mask is None:
        return list(trails)
    return [trail for trail in trails if fraction_covered(trail, mask) < _SAME_TRAIL_FRACTION]


def _follows_seed(trail: Trail, lines: list[np.ndarray]) -> bool:
    """A seed may mark only part of a trail, or go on past its ends."""
    for line in lines:
        along_trail = fraction_near(line, trail.points, _SEED_TOLERANCE)
        along_seed = fraction_near(trail.points, line, _SEED_TOLERANCE)
        if max(along_trail, along_seed) >= _SAME_TRAIL_FRACTION:
            return True
    return False


def _warn_if_unmasked(flagged: np.ndarray, mask: np.ndarray | None) -> None:
    unmasked = flagged if mask is None else mask[flagged] == 0
    if unmasked.any():
        message = "Some pixels are flagged as trail but not masked: the mask was replaced or the frame moved."
        warnings.warn(message, AstropyUserWarning, stacklevel=3)


def _add_trail_mask(result: NDData, mask: np.ndarray | None, trail_mask: np.ndarray, bit: int | None) -> None:
    """Give a copy of a frame the original's `mask` with the trails added, and set their bit."""
    shape = result.data.shape
    indices = np.flatnonzero(trail_mask)
    if is_bitmask(mask) and bit:
        result.mask = _set_bit(mask.copy(), indices, bit)
        return
    if mask is not None:
        result.mask = _set_bit(mask.astype(bool), indices, bit=True)
    elif shape == trail_mask.shape:
        result.mask = trail_mask
    else:
        result.mask = _set_bit(np.zeros(shape, bool), indices, bit=True)
    if bit:
        flags = new_flags(shape, bit) if result.flags is None else result.flags
        result.flags = _set_bit(flags, indices, bit)


def _choose_bit(frame: FrameLike, mask: np.ndarray | None, requested: int | None) -> int | None:
    """The trail bit, or None if there is no plane that may take it."""
    recorded = recorded_bit(frame)
    if requested is not None and recorded not in (None, check_bit(requested)):
        raise ValueError(f"Got bit={requested}, but the header's {BIT_CARD} is already {recorded}.")
    bit = requested or recorded
    if is_bitmask(mask):
        return check_bit(bit or _find_unused_bit(mask), mask.dtype)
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


def _find_unused_bit(mask: np.ndarray) -> int:
    """A bit that no pixel uses. An integer mask has no other way to say "masked"."""
    used = int(np.bitwise_or.reduce(mask, axis=None))
    bits = [1 << power for power in range(np.iinfo(mask.dtype).max.bit_length())]
    unused = [bit for bit in bits if not used & bit]
    if not unused:
        raise ValueError(f"Every bit of the {mask.dtype.name} mask is in use; pass bit= to name one anyway.")
    return DEFAULT_BIT if DEFAULT_BIT in unused else max(unused)


def _set_bit(array: np.ndarray, indices: np.ndarray, bit: int) -> np.ndarray:
    """Set a bit in every colour, in place if the array is contiguous. `indices` count through one plane."""
    array = np.ascontiguousarray(array)
    # Each colour of a contiguous frame is evenly spaced in memory, so these are views.
    for plane in as_planes(array):
        plane.reshape(-1)[indices] |= bit
    return array


def _copy_frame(frame: FrameLike, values: np.ndarray) -> NDData:
    """A copy that has no memory in common with the input."""
    if not isinstance(frame, NDData):
        return FlaggedCCDData(values.copy(), unit=getattr(frame, "unit", "adu"))
    if type(frame) not in (CCDData, FlaggedCCDData):
        return deepcopy(frame)
    names = "meta", "wcs", "flags", "psf", "frame_count", "rejected"
    attributes = {name: deepcopy(getattr(frame, name, None)) for name in names}
    if frame.uncertainty is not None:
        attributes["uncertainty"] = type(frame.uncertainty)(frame.uncertainty, copy=True)
    return FlaggedCCDData(values.copy(), unit=frame.unit, **attributes)
