"""Measure each frame's transparency, noise and seeing, and scale and weight the frames by them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from trailmask.imaging import MAD_TO_STD, nanmedian, weighted_median
from trailmask.series._aligned import AlignedFrame, compute_gain, exposure_scales
from trailmask.series._clouds import measure_clouds
from trailmask.series._register import Registration
from trailmask.series._stamps import Measurements, measure_stars

_FLUX_FLOOR = 0.01  # the relative error that flats and scintillation leave in a bright star's flux
_CLIP_SIGMA = 3.0  # leaves out variable and blended stars
_CLEAR_FRACTION = 0.9  # of the best transparency, above which a frame counts as clear
_MIN_SIGNIFICANCE = 3.0  # standard errors by which a frame must differ from the clear ones to be scaled
_SEEING_STARS = 60  # the brightest unsaturated ones
_FLUX_STARS = 200  # more would add only noisy ones
_WEIGHT_TOLERANCE = 0.2  # in the logarithm; frames this alike count the same, for under 1% of the S/N


class Quality(NamedTuple):
    """One value for each frame."""

    transparency: np.ndarray  # over the clear frames'; NaN where no star measures it
    fwhm: np.ndarray  # pixels of the grid; NaN likewise
    noise: np.ndarray  # of a pixel of sky, once scaled
    scales: np.ndarray  # the factors to a clear frame of the first one's exposure
    weights: np.ndarray  # for the scaled frames, on an arbitrary scale

    def select(self, index: np.ndarray) -> Quality:
        """Return the frames that a boolean or integer array picks."""
        return Quality(*(values[index] for values in self))


def measure_quality(frames: Sequence[AlignedFrame]) -> Quality:
    """Scale the frames by their stars, and weight each by the squared S/N that it gives a faint star."""
    areas = np.array([frame.alignment.pixel_area for frame in frames])
    fwhm = np.array([_measure_seeing(frame.registration) for frame in frames]) / np.sqrt(areas)
    filled_fwhm = np.nan_to_num(fwhm, nan=np.nan_to_num(nanmedian(fwhm), nan=1))
    by_exposure = exposure_scales(frames)
    ratios, errors = _measure_fluxes(frames, filled_fwhm)
    transparency = ratios * by_exposure
    factors = np.ones(len(frames))
    measured = np.isfinite(transparency)
    if measured.any():
        is_clear = transparency >= _CLEAR_FRACTION * transparency[measured].max()
        transparency /= np.median(transparency[is_clear])
        # The frame that the others are compared with has no error of its own, but they have its noise.
        errors = np.fmax(errors, np.median(errors[measured]))
        differs = np.abs(np.log(transparency)) > _MIN_SIGNIFICANCE * errors
        factors[differs] = 1 / transparency[differs]
    scales = by_exposure * factors

    gains = np.array([compute_gain(frame.header, frame.alignment) for frame in frames])
    fields = [frame.registration.stars for frame in frames]
    noise = np.array([field.noise for field in fields])
    noise[[field.is_sky_clipped for field in fields]] = np.median(noise)
    noise *= scales * gains / np.sqrt(areas)
    variances = noise**2 * measure_clouds(frames, scales, noise)
    weights = 1 / (variances * filled_fwhm**2)
    typical = np.quantile(weights, 0.5, method="higher")
    weights[np.abs(np.log(weights / typical)) < _WEIGHT_TOLERANCE] = typical
    return Quality(transparency, fwhm, noise, scales, weights)


def _measure_fluxes(frames: Sequence[AlignedFrame], fwhm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's stars over the same in one frame, and the relative errors.

    Both are measured on the grid, through one aperture, so that neighbours and nebulae add the same to both.
    """
    binning = frames[0].binning
    best = int(np.argmax([len(frame.registration.stars) for frame in frames]))
    template = _read_grey(frames[best])
    results = []
    for frame, own_fwhm in zip(frames, fwhm):
        own, reference = frame.registration.stars, frame.registration.reference_stars
        is_unsaturated = np.isfinite(own.fluxes + reference.fluxes)
        positions = (reference.stars[is_unsaturated][:_FLUX_STARS] + 0.5) / binning - 0.5
        measure = partial(measure_stars, positions=positions, fwhm=max(own_fwhm, fwhm[best]) / binning)
        results.append(_compare_fluxes(measure(_read_grey(frame)), measure(template)))
    ratios, errors = np.array(results).T
    return ratios, errors


def _read_grey(frame: AlignedFrame) -> np.ndarray:
    return frame.grey.data[:, :][0]


def _compare_fluxes(own: Measurements, reference: Measurements) -> tuple[float, float]:
    """The sigma-clipped ratio of the fluxes, and its relative error."""
    usable = (own.fluxes > 0) & (reference.fluxes > 0)
    if not usable.any():
        return np.nan, np.nan
    own, reference = own.select(usable), reference.select(usable)
    log_ratios = np.log(own.fluxes / reference.fluxes).astype(float)
    noise = np.hypot(own.flux_errors / own.fluxes, reference.flux_errors / reference.fluxes)
    errors = np.hypot(noise, _FLUX_FLOOR)
    deviations = np.abs(log_ratios - weighted_median(log_ratios, errors**-2)) / errors
    excess = max(1.0, MAD_TO_STD * float(np.median(deviations)))
    weights = np.where(deviations <= _CLIP_SIGMA * excess, errors**-2, 0)
    return float(np.exp(np.average(log_ratios, weights=weights))), excess / float(np.sqrt(weights.sum()))


def _measure_seeing(registration: Registration) -> float:
    """The reference's FWHM times each star's ratio to it, so that all frames are judged by the same stars."""
    reference = registration.reference_stars
    ratios = registration.stars.fwhms / reference.fwhms
    ratios = ratios[np.isfinite(ratios)][:_SEEING_STARS]
    return float(np.median(ratios)) * reference.fwhm if len(ratios) else np.nan
