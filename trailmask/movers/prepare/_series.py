"""An aligned series on disk, with its times and PSFs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trailmask.movers.prepare._exposures import Exposures
from trailmask.movers.prepare._inputs import Source, TimeAxis
from trailmask.movers.prepare._seeing import measure_seeing
from trailmask.series import MIN_FRAMES, AlignedFrame, Aligner, Reference, Spool, exposure_scales

_MOSTLY_MASKED = 0.9  # the fraction of a frame above which the user is told
_MAX_STARS = 400  # the brightest, from which PSF stars are drawn


@dataclass(frozen=True, eq=False)
class Series:
    """The frames that could be aligned, on the reference frame's grid."""

    frames: list[AlignedFrame]
    input_indices: np.ndarray  # each frame's place among the user's
    reference: Reference
    flux_scales: np.ndarray  # factors to the first frame's flux
    exposures: Exposures
    time_axis: TimeAxis
    mid_time: float  # halfway from the earliest frame to the latest, on the time axis
    span: float  # from the earliest to the latest, in the unit of the time axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.reference.stars.shape

    def read_cube(self, rows: slice, columns: slice) -> np.ndarray:
        """Read part of every frame as (frame, row, column), on one flux scale, with NaN where masked."""
        height = rows.stop - rows.start
        band = np.empty((1, height, self.shape[1]), np.float32)
        cube = np.empty((len(self.frames), height, columns.stop - columns.start), np.float32)
        for frame, scale, plane in zip(self.frames, self.flux_scales, cube):
            pixels = frame.pixels.read(rows, band)[0, :, columns]
            np.multiply(pixels, np.float32(scale), out=plane)
        return cube


def align_series(
    sources: Sequence[Source],
    reference: Reference,
    time_axis: TimeAxis,
    aligner: Aligner,
    spool: Spool,
    *,
    fwhm: float | None,
) -> Series:
    """Align the frames into ``spool``, mask their trails, and measure their seeing unless it is given."""
    frames = aligner.aligned(sources, reference, spool)
    for source, cause in aligner.report.left_out.items():
        warnings.warn(f"{source} is left out: {cause}", stacklevel=4)
    if len(frames) < MIN_FRAMES:
        raise ValueError(f"A search needs at least {MIN_FRAMES} frames, and {len(frames)} could be used.")
    star_positions = reference.stars.stars[:_MAX_STARS]
    if not reference.matched:
        message = "The frames have no stars or WCS to align by, so they are taken as they lie."
        warnings.warn(message, stacklevel=4)
        star_positions = star_positions[:0]
    aligner.settle_trails(frames, search=False)

    seeing = measure_seeing(_read_images(frames, reference.stars.shape), star_positions, fwhm=fwhm)
    if seeing.is_guess:
        message = f"No star shows the seeing, so a FWHM of {seeing.fwhm:g} pixels is assumed."
        warnings.warn(message, stacklevel=4)
    flux_scales = np.where(np.isnan(seeing.flux_scales), exposure_scales(frames), seeing.flux_scales)

    index_by_source = {source: index for index, source in enumerate(sources)}
    input_indices = np.array([index_by_source[frame.source] for frame in frames])
    times = time_axis.times[input_indices]
    span = time_axis.measure_span(input_indices)
    mid_time = float(times.min() + span / 2)
    durations = time_axis.durations[input_indices]
    exposures = Exposures((times - mid_time) / span, durations / span, seeing.psfs, seeing.fwhm)
    return Series(frames, input_indices, reference, flux_scales, exposures, time_axis, mid_time, span)


def _read_images(frames: list[AlignedFrame], shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Read each frame into one buffer, and warn of those that are mostly masked."""
    buffer = np.empty((1, *shape), np.float32)
    for frame in frames:
        image = frame.pixels.read(slice(None), buffer)[0]
        masked = np.isnan(image[::3, ::3]).mean()
        if masked > _MOSTLY_MASKED:
            warnings.warn(f"{frame.source} is {masked:.0%} masked, and adds next to nothing.", stacklevel=2)
        yield image
