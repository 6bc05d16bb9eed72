"""From a user's frames to an aligned series on disk, with its times and PSFs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trailmask.imaging import weighted_median
from trailmask.movers._exposures import Exposures
from trailmask.movers._inputs import Clock
from trailmask.movers._psf import USUAL_FWHM, Stars, half_size_for, model_psf, psf_of, stars_in, true_stars
from trailmask.series import MIN_FRAMES, AlignedFrame, Aligner, Reference, Spool, exposure_scales

_MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class Series:
    """`used` is each frame's place among the user's. `middle` and `span` are on the user's clock."""

    frames: list[AlignedFrame]
    used: np.ndarray
    reference: Reference
    scales: np.ndarray
    exposures: Exposures
    clock: Clock
    middle: float
    span: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.reference.stars.shape

    def cube(self, rows: slice, columns: slice) -> np.ndarray:
        """Part of every frame, on one flux scale, with NaN for trails and other missing pixels."""
        band = np.empty((1, rows.stop - rows.start, self.shape[1]), np.float32)
        cube = np.empty((len(self.frames), band.shape[1], columns.stop - columns.start), np.float32)
        for frame, scale, part in zip(self.frames, self.scales, cube):
            np.multiply(frame.layer.read(rows, band)[0, :, columns], np.float32(scale), out=part)
        return cube


def aligned_series(
    sources: Sequence[Any],
    reference: Reference,
    clock: Clock,
    aligner: Aligner,
    spool: Spool,
    fwhm: float | None,
) -> Series:
    frames = aligner.aligned(sources, reference, spool)
    for source, cause in aligner.report.left_out.items():
        warnings.warn(f"{source} is left out: {cause}", stacklevel=4)
    if len(frames) < MIN_FRAMES:
        raise ValueError(f"A search needs at least {MIN_FRAMES} frames, and {len(frames)} could be used.")
    if not reference.matched:
        warnings.warn(
            "The frames have no stars or WCS to align by, so they are taken as they lie.", stacklevel=4
        )
    aligner.settle_trails(frames, None, search=False)

    stars, image = [], np.empty((1, *reference.stars.shape), np.float32)
    for frame in frames:
        stars.append(
            stars_in(
                frame.layer.read(slice(None), image)[0], reference.stars.stars[: 400 * reference.matched]
            )
        )
        if (missing := np.isnan(image[0, ::3, ::3]).mean()) > _MOSTLY:
            warnings.warn(f"{frame.source} is {missing:.0%} masked, and adds next to nothing.", stacklevel=4)
    psfs, fwhm, scales = seeing_of(stars, fwhm)
    scales = np.where(np.isnan(scales), exposure_scales(frames), scales)

    places = {source: place for place, source in enumerate(sources)}
    used = np.array([places[frame.source] for frame in frames])
    times = clock.times[used]
    if not (span := float(np.ptp(times))):
        raise ValueError(f"Every frame has the same time in {clock.card}.")
    middle = float(times.min() + span / 2)
    exposures = Exposures((times - middle) / span, clock.durations[used] / span, psfs, fwhm)
    return Series(frames, used, reference, scales, exposures, clock, middle, span)


def seeing_of(stars: list[Stars], fwhm: float | None) -> tuple[np.ndarray, float, np.ndarray]:
    """Each frame's PSF, the typical FWHM, and the factors that bring the stars to the first frame's flux."""
    chosen = true_stars(stars)
    widths = [np.median(one.widths[own]) if own.any() else np.nan for one, own in zip(stars, chosen)]
    if fwhm or np.isnan(widths).all():
        if not fwhm:
            message = f"No star shows the seeing, so a FWHM of {USUAL_FWHM:g} pixels is assumed."
            warnings.warn(message, stacklevel=5)
        fwhm = fwhm or USUAL_FWHM
        return (
            np.array([model_psf(fwhm, half_size_for(fwhm))] * len(stars)),
            fwhm,
            np.full(len(stars), np.nan),
        )
    fwhm, half_size = float(np.nanmedian(widths)), half_size_for(float(np.nanquantile(widths, 0.8)))
    psfs, scales = np.array([model_psf(fwhm, half_size)] * len(stars)), np.full(len(stars), np.nan)
    first = None
    for i in np.flatnonzero(np.isfinite(widths)):
        psfs[i], fluxes = psf_of(stars[i], chosen[i], half_size)
        first = fluxes if first is None else first
        if (both := np.isfinite(first * fluxes)).any():
            weights = np.minimum(stars[i].snrs[both], 100) ** 2
            scales[i] = weighted_median((first / fluxes)[both], weights)
    return psfs, fwhm, scales
