"""Remove steady trails from a frame, and keep what lies beneath."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from astropy.nddata import CCDData, NDData

from trailmask.core import (
    BIT_CARD,
    COUNT_CARD,
    KINDS,
    SUBTRACTED_CARD,
    FlaggedCCDData,
    FrameLike,
    Trail,
    Trails,
    bad_pixels,
    check_kinds,
    flagged_pixels,
    frame_shape,
    is_bitmask,
    on_any_plane,
    unpack_frame,
)
from trailmask.imaging import distances_to_edge, points_at
from trailmask.masking._find import find_trails
from trailmask.masking._mask import fraction_covered, mask_trails
from trailmask.masking._removal import build_scene, remove_trails, unmask_removed
from trailmask.utils import thread_pool

_STEADY_KINDS = ("satellite", "unknown")  # a trail that a user drew has no kind
_EDGE_GAP = 16  # pixels; as wide as the dark rows and the overscan of most sensors
_MIN_FLAGGED = 0.5  # of a centre line; a trail with less in an earlier mask was left out of it
_MIN_SUBTRACTED = 0.25  # of a centre line; crossing another, subtracted trail accounts for less


def subtract_trails(
    ccd: FrameLike,
    *,
    trails: Iterable[Trail] | None = None,
    bit: int | None = None,
    kinds: str | Iterable[str] = KINDS,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
) -> FlaggedCCDData:
    """Return a copy of a frame with the light of its steady trails removed.

    Altered pixels are unmasked, keep the trail bit, and have a larger uncertainty. What can't be
    modelled stays masked and unaltered: aircraft, meteors, a trail's ends, and every stretch that is
    saturated or whose fit leaves residuals in any colour. Bad pixels and the masks of other trails stay
    too. :doc:`/subtracting` has the details.

    Parameters
    ----------
    ccd : `~astropy.nddata.NDData`, `~astropy.units.Quantity` or array_like
        Any frame that `find_trails` takes, masked already or not.
    trails, bit, kinds, model, provider, threads : optional
        As for `mask_trails`.

    Returns
    -------
    `FlaggedCCDData`
        With float pixels, and ``TRAILSUB`` in the header. A frame with no uncertainty gets one from
        the scatter of its sky and trails, which leaves out the photon noise of the stars.

    Raises
    ------
    ValueError
        If the frame's trails are masked but its flags are lost, and ``trails`` is not given.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> ccd = trailmask.subtract_trails(make_frame(trails=1))
    >>> on_trail = ccd.flags != 0
    >>> bool(ccd.mask[on_trail].mean() < 0.1)
    True
    """
    kinds = check_kinds(kinds)
    values, mask = unpack_frame(ccd)
    shape = frame_shape(values.shape)
    bad = bad_pixels(ccd, mask)
    flagged = flagged_pixels(ccd)
    if flagged is not None:
        flagged = on_any_plane(flagged)
    if isinstance(ccd, NDData) and not isinstance(ccd, CCDData):
        ccd = _convert_to_ccddata(ccd, values, mask, bad)
    meta = getattr(ccd, "meta", None) or {}

    if trails is not None:
        known = Trails(trails, shape)
        chosen = list(known.of_kind(kinds))
    elif meta.get(SUBTRACTED_CARD):
        return mask_trails(ccd, trails=[], bit=bit)
    elif flagged is None and meta.get(COUNT_CARD):
        raise ValueError(
            "The frame's trails are masked, but its flags are lost; open it with trailmask.read."
        )
    else:
        found = find_trails(ccd, model=model, provider=provider, threads=threads)
        known = found.with_trails(_continue_to_edges(trail) for trail in found)
        chosen = list(known.of_kind(kinds))
        if flagged is not None:
            # The user has had the chance to correct the mask, and what they left out is no trail.
            chosen = [trail for trail in chosen if fraction_covered(trail, flagged) > _MIN_FLAGGED]

    masked_earlier = None
    if flagged is not None and mask is not None:
        masked_earlier = flagged & on_any_plane(mask != 0)
        if meta.get(SUBTRACTED_CARD):
            subtracted = flagged & ~masked_earlier
            chosen = [trail for trail in chosen if fraction_covered(trail, subtracted) < _MIN_SUBTRACTED]

    result = mask_trails(ccd, trails=chosen, bit=bit, threads=threads)
    result.data = result.data.astype(np.result_type(values.dtype, np.float32), copy=False)
    bad = np.zeros(values.shape, bool) if bad is None else bad != 0
    others = [trail for trail in known if trail not in chosen]
    scene = build_scene(result, bad, chosen + others, masked_earlier, is_8_bit=values.dtype.itemsize == 1)
    with thread_pool(threads) as pool:
        removals = remove_trails(scene, [trail for trail in chosen if trail.kind in _STEADY_KINDS], pool)
    unmask_removed(result, scene, removals, others, masked_earlier)
    result.meta[SUBTRACTED_CARD] = True
    return result


def _continue_to_edges(trail: Trail) -> Trail:
    """Carry on the ends that stop just short of the frame's edge, where dark rows can hide a trail."""
    points = trail.points.copy()
    steps = np.arange(0, _EDGE_GAP, step=0.25)
    for end, along in ((0, -steps), (-1, trail.length + steps)):
        path = points_at(trail.points, along)
        at_edge = np.flatnonzero(distances_to_edge(path, trail.shape) <= 0)
        if at_edge.size:
            points[end] = path[at_edge[0]]
    return replace(trail, points=points)


def _convert_to_ccddata(
    frame: NDData, values: np.ndarray, mask: np.ndarray | None, bad: np.ndarray | None
) -> FlaggedCCDData:
    mask_has_bit = is_bitmask(mask) and BIT_CARD in frame.meta
    return FlaggedCCDData(
        values,
        unit=frame.unit or "adu",
        mask=mask,
        premask=bad,
        flags=mask if mask_has_bit else getattr(frame, "flags", None),
        meta=frame.meta,
        wcs=frame.wcs,
        uncertainty=frame.uncertainty,
    )
