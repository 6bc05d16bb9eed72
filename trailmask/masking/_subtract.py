"""Remove steady trails from a frame, and keep what lies beneath."""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from astropy.nddata import CCDData, NDData, StdDevUncertainty, VarianceUncertainty

from trailmask.core import (
    BIT_CARD,
    COUNT_CARD,
    KINDS,
    SUBTRACTED_CARD,
    FlaggedCCDData,
    FrameLike,
    Trail,
    Trails,
    as_planes,
    bad_pixels,
    check_kinds,
    colour_planes,
    flagged_pixels,
    frame_shape,
    is_bitmask,
    on_any_plane,
    unpack_frame,
)
from trailmask.imaging import distances_to_edge, points_at, robust_std
from trailmask.masking._find import find_trails
from trailmask.masking._mask import fraction_covered, mask_trails
from trailmask.masking._mosaic import colour_numbers, find_sky_pattern
from trailmask.masking._trail_light import Scene, TrailLight, measure_half_width, model_trail_light
from trailmask.utils import thread_pool

_STEADY_KINDS = ("satellite", "unknown")  # a trail that a user drew has no kind
_EDGE_GAP = 16  # pixels; as wide as the dark rows and the overscan of most sensors
_NOISE_ROWS = 200  # are enough to measure the noise of a frame
_NOISE_LAG = 6  # pixels; the same colour in any mosaic, and too far for resampling to tie the noise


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
        raise ValueError("The frame's trails are masked, but its flags are lost; open it with trailmask.read.")
    else:
        found = find_trails(ccd, model=model, provider=provider, threads=threads)
        known = found.with_trails(_continue_to_edges(trail) for trail in found)
        chosen = list(known.of_kind(kinds))
        if flagged is not None:
            # The user has had the chance to correct the mask, and what they left out is no trail.
            chosen = [trail for trail in chosen if fraction_covered(trail, flagged) > 0.5]

    masked_earlier = None
    if flagged is not None and mask is not None:
        masked_earlier = flagged & on_any_plane(mask != 0)
        if meta.get(SUBTRACTED_CARD):
            # Crossing a subtracted trail covers only a little of another.
            subtracted = flagged & ~masked_earlier
            chosen = [trail for trail in chosen if fraction_covered(trail, subtracted) < 0.25]

    result = mask_trails(ccd, trails=chosen, bit=bit, threads=threads)
    result.data = result.data.astype(np.result_type(values.dtype, np.float32), copy=False)
    bad = np.zeros(values.shape, bool) if bad is None else bad != 0
    others = [trail for trail in known if trail not in chosen]
    with thread_pool(threads) as pool:
        _subtract_in_place(result, chosen, others, bad, masked_earlier, values.dtype, pool)
    result.meta[SUBTRACTED_CARD] = True
    return result


def _continue_to_edges(trail: Trail) -> Trail:
    """Carry on the ends that stop just short of the frame's edge, where dark rows can hide a trail."""
    points = trail.points.copy()
    steps = np.arange(0, _EDGE_GAP, 0.25)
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


def _subtract_in_place(
    ccd: FlaggedCCDData,
    trails: list[Trail],
    others: list[Trail],
    bad: np.ndarray,
    masked_earlier: np.ndarray | None,
    dtype: np.dtype,
    pool: Executor,
) -> None:
    """Subtract what can be of `trails`, which are masked. `others` are in the frame too, and stay."""
    planes = colour_planes(ccd.data)
    bad = as_planes(bad)[: len(planes)]
    pattern = find_sky_pattern(ccd.data)
    measured = ccd.uncertainty is None
    variance = _measure_sky_variance(ccd.data, pattern) if measured else _read_variance(ccd)

    # What stays masked in the end is told by the number of trails that still light a pixel.
    trail_count = np.zeros(planes.shape[1:], np.int16)
    footprints = {trail: trail.mask_pixels()[:2] for trail in trails + others}
    for footprint in footprints.values():
        trail_count[footprint] += 1
    scene = Scene(
        planes=planes,
        bad=bad,
        pattern=pattern,
        maxima=np.max(planes, axis=(1, 2), where=np.isfinite(planes) & ~bad, initial=-np.inf),
        max_photon_variance=0.1 if dtype.itemsize == 1 else 0.5,
        trail_count=trail_count,
        unknown_trails=_find_unknown_trails(masked_earlier, trails + others),
    )

    removed: list[tuple[TrailLight, np.ndarray]] = []
    is_modelled = np.zeros(trail_count.shape, bool)
    for trail in trails:
        if trail.kind not in _STEADY_KINDS:
            continue
        footprint = footprints[trail]
        trail_count[footprint] -= 1
        fit = model_trail_light(trail, scene, pool)
        is_modelled[footprint] = False
        if fit is not None:
            removed.append((fit, planes[:, fit.rows, fit.columns]))
            planes[:, fit.rows, fit.columns] -= fit.light
            is_modelled[fit.rows, fit.columns] = True
        trail_count[footprint] += ~is_modelled[footprint]

    # A trail that the user has left unmasked, such as a meteor, is part of what lies beneath.
    for trail in others:
        footprint = footprints[trail]
        if masked_earlier is None or fraction_covered(trail, masked_earlier | False) <= 0.5:
            trail_count[footprint] -= 1

    # In reverse, so that a pixel that two trails altered gets its first value back.
    for fit, before in reversed(removed):
        stays = trail_count[fit.rows, fit.columns] > 0
        restore = stays | bad[:, fit.rows, fit.columns]
        planes[:, fit.rows, fit.columns] = np.where(restore, before, planes[:, fit.rows, fit.columns])

        rows, columns = fit.rows[~stays], fit.columns[~stays]
        # An uncertainty that came with the frame already holds the trail's photon noise.
        added = fit.model_variance + fit.photon_variance if measured else fit.model_variance
        colour_planes(variance)[:, rows, columns] += added[:, ~stays]
        as_planes(ccd.mask)[:, rows, columns] = False
        colour_planes(ccd.mask)[:, rows, columns] = bad[:, rows, columns]
        if is_bitmask(ccd.flags) and BIT_CARD in ccd.meta:
            as_planes(ccd.flags)[:, rows, columns] |= ccd.meta[BIT_CARD]
    _write_variance(ccd, variance)


def _find_unknown_trails(masked_earlier: np.ndarray | None, known: list[Trail]) -> np.ndarray | None:
    """The part of an earlier trail mask that the known trails don't account for, if there is any."""
    if masked_earlier is None:
        return None
    unknown = masked_earlier.copy()
    for trail in known:
        # The same trail may have been given a slightly wider mask before.
        margin = measure_half_width(trail) - trail.widths.max() / 2
        rows, columns, _ = trail.mask_pixels(margin)
        unknown[rows, columns] = False
    return unknown if unknown.any() else None


def _measure_sky_variance(values: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """An array like the frame, with the variance of each colour's sky."""
    variance = np.empty_like(values)
    for plane, plane_variance in zip(as_planes(values), as_planes(variance)):
        # The step is prime to every pattern's period, so that each colour is sampled.
        step = 1 + len(plane) // _NOISE_ROWS // _NOISE_LAG * _NOISE_LAG
        rows = np.arange(0, len(plane), step)
        with np.errstate(invalid="ignore"):
            differences = plane[rows, _NOISE_LAG:] - plane[rows, :-_NOISE_LAG]
        colours = colour_numbers(pattern, rows[:, None], np.arange(differences.shape[1]))
        sky_variances = [robust_std(differences[colours == colour]) ** 2 / 2 for colour in np.unique(pattern)]
        period = len(pattern)
        for (row, column), colour in np.ndenumerate(pattern):
            plane_variance[row::period, column::period] = sky_variances[colour]
    return variance


def _read_variance(ccd: CCDData) -> np.ndarray:
    variance = ccd.uncertainty.represent_as(VarianceUncertainty)
    return np.array(variance.quantity.to_value(ccd.unit**2), ccd.dtype)


def _write_variance(ccd: CCDData, variance: np.ndarray) -> None:
    """Store a variance, which is used up, in the kind of uncertainty that the frame has."""
    if ccd.uncertainty is None or type(ccd.uncertainty) is StdDevUncertainty:
        ccd.uncertainty = StdDevUncertainty(np.sqrt(variance, out=variance), unit=ccd.unit, copy=False)
    else:
        uncertainty = VarianceUncertainty(variance, unit=ccd.unit**2, copy=False)
        ccd.uncertainty = uncertainty.represent_as(type(ccd.uncertainty))
