"""Remove steady trails from a frame, and keep what lies beneath."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np
from astropy.nddata import CCDData, NDData, StdDevUncertainty, VarianceUncertainty

from trailmask.core import (
    BIT_CARD,
    COUNT_CARD,
    KINDS,
    SUBTRACTED_CARD,
    FlaggedCCDData,
    Trail,
    Trails,
    as_planes,
    bad_pixels,
    flagged_pixels,
    frame_shape,
    is_bitmask,
    on_any_plane,
    unpack_frame,
)
from trailmask.imaging import Band, band_around, robust_std
from trailmask.masking._fill import colours_of
from trailmask.masking._find import find_trails
from trailmask.masking._mask import mask_trails, share_flagged
from trailmask.masking._trail_model import fit_trail
from trailmask.utils import thread_pool

_WINGS = 1.3  # the light is removed out to this many half-widths of the mask
_SKY_WIDTH = 12  # pixels on each side


def subtract_trails(
    ccd: Any,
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
    modelled stays masked and unaltered: aircraft, meteors, saturated trails, and a trail's ends.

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
    """
    values, mask = unpack_frame(ccd)
    bad, flagged = bad_pixels(ccd, mask), flagged_pixels(ccd)
    if isinstance(ccd, NDData) and not isinstance(ccd, CCDData):
        flags = mask if is_bitmask(mask) and BIT_CARD in ccd.meta else getattr(ccd, "flags", None)
        parts = {"meta": ccd.meta, "wcs": ccd.wcs, "uncertainty": ccd.uncertainty, "flags": flags}
        ccd = FlaggedCCDData(values, unit=ccd.unit or "adu", mask=mask, premask=bad, **parts)
    meta = getattr(ccd, "meta", None) or {}
    if meta.get(SUBTRACTED_CARD) and trails is None:
        return mask_trails(ccd, trails=[], bit=bit)
    if trails is None:
        trails = find_trails(ccd, kinds=kinds, model=model, provider=provider, threads=threads)
        if flagged is not None:
            trails = [trail for trail in trails if share_flagged(trail, on_any_plane(flagged)) > 0.5]
        elif meta.get(COUNT_CARD):
            raise ValueError(
                "The frame's trails are masked, but its flags are lost; open it with trailmask.read."
            )
    trails = Trails(trails, frame_shape(values.shape)).of_kind(kinds)
    result = mask_trails(ccd, trails=trails, bit=bit)
    result.meta[COUNT_CARD] = meta.get(COUNT_CARD) or len(trails)
    result.data = result.data.astype(np.result_type(values.dtype, np.float32), copy=False)
    bad = np.zeros(values.shape, bool) if bad is None else bad != 0
    with thread_pool(threads) as pool:
        _subtract(result, trails, bad, pool)
    result.meta[SUBTRACTED_CARD] = True
    return result


def _subtract(ccd: FlaggedCCDData, trails: Trails, bad: np.ndarray, pool: Executor) -> None:
    measured = ccd.uncertainty is None
    colours = colours_of(ccd.data, bad)
    variance = np.empty(ccd.shape, ccd.dtype) if measured else _variance(ccd)
    data, variances, bads = (as_planes(array) for array in (ccd.data, variance, bad))
    if measured:
        for colour in colours:
            step = 1 + len(data[colour]) // 200
            sample = np.where(bads[colour][::step], np.nan, data[colour][::step])
            variances[colour] = robust_std((sample[:, 3:] - sample[:, :-3]).ravel()) ** 2 / 2

    altered, kept = np.zeros((2, *trails.shape), bool)
    crossings = np.zeros(trails.shape, np.uint8)
    for trail in trails:
        crossings[trail.mask_pixels()[:2]] += 1
    for trail in trails:
        own = trail.mask_pixels()[:2]
        crossings[own] -= 1
        fwhm = trail.fwhm if np.isfinite(trail.fwhm) else trail.width / 3
        reach = _WINGS * trail.widths.max() / 2 + 1
        band = _steady_band(trail, reach + _SKY_WIDTH, fwhm)
        fits = []
        for plane, part in _parts(band, colours) if _is_steady(trail, data) else ():
            at = plane, part.rows, part.columns
            usable = np.isfinite(data[at]) & ~bads[at] & (crossings[at[1:]] == 0) & ~kept[at[1:]]
            fitting = pool.submit(fit_trail, np.where(usable, data[at], np.nan), part, reach, fwhm)
            fits.append((at, np.abs(part.across) <= reach, fitting))
        done = np.zeros(trails.shape, bool)
        if all(fitting.result() for _, _, fitting in fits):
            for (plane, rows, columns), core, fitting in fits:
                fit = fitting.result()
                assert fit is not None
                at = plane, rows[core], columns[core]
                data[at] -= fit.light[core]
                photons = (fit.noise_variance - fit.noise_variance.min())[core]
                variances[at] += fit.model_variance[core] + measured * photons
                done[at[1:]] = altered[at[1:]] = True
        kept[own] |= ~done[own]

    rows, columns = np.divmod(np.flatnonzero(altered), trails.shape[1])
    freed = np.s_[:, rows[~kept[rows, columns]], columns[~kept[rows, columns]]]
    as_planes(ccd.mask)[freed] = bads[freed]
    if is_bitmask(ccd.flags) and BIT_CARD in ccd.meta:
        as_planes(ccd.flags)[:, rows, columns] |= ccd.meta[BIT_CARD]
    if measured or type(ccd.uncertainty) is StdDevUncertainty:
        ccd.uncertainty = StdDevUncertainty(np.sqrt(variance, out=variance), unit=ccd.unit, copy=False)
    else:
        grown = VarianceUncertainty(variance, unit=ccd.unit**2, copy=False)
        ccd.uncertainty = grown.represent_as(type(ccd.uncertainty))


def _variance(ccd: CCDData) -> np.ndarray:
    return np.array(
        ccd.uncertainty.represent_as(VarianceUncertainty).quantity.to_value(ccd.unit**2), ccd.dtype
    )


def _is_steady(trail: Trail, data: np.ndarray) -> bool:
    """Flashes and flares can't be told from stars, and under saturation no star is left."""
    core = band_around(trail.points, 0.5, trail.shape)
    values = data[:, core.rows, core.columns]
    saturated = (values >= np.nanmax(values, axis=1, keepdims=True, initial=-np.inf)).mean(
        axis=1
    ).max() > 0.05
    return trail.probabilities.get("satellite", 1) > 0.2 and not saturated


def _steady_band(trail: Trail, reach: float, fwhm: float) -> Band:
    """The pixels around a trail, short of any end that lies inside the frame."""
    points, lead = trail.extend_to_edges(reach)
    band = band_around(points, reach, trail.shape)
    margin = np.where(lead > 0, 0, 2 * fwhm + 2)
    keep = (band.along > margin[0]) & (band.along < trail.length + lead.sum() - margin[1])
    return Band(*(values[keep] for values in band))


def _parts(band: Band, colours: list[tuple]) -> Iterator[tuple[int, Band]]:
    """A band for each colour, since each has its own sky and its own share of the trail."""
    for plane, rows, columns in colours:
        step = rows.step or 1
        keep = (band.rows % step == (rows.start or 0)) & (band.columns % step == (columns.start or 0))
        yield plane, Band(*(values[keep] for values in band))
