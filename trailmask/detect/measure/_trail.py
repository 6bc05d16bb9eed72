"""Turn a candidate into a measured trail."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from trailmask.core import Trail
from trailmask.detect.fit import Candidate, refine
from trailmask.detect.measure._light_curve import MODEL_ERROR, estimate_error_of_mean, measure_light_curve
from trailmask.detect.measure._mask_width import (
    MAX_HALF_WIDTH,
    find_parallel_lights,
    get_edge_level,
    measure_wander,
)
from trailmask.detect.measure._profile_fit import ProfileFit, fit_profile
from trailmask.detect.measure._sampling import (
    SKY_START,
    CrossSections,
    measure_pixel_noise,
    sample_cross_sections,
    subtract_sky,
)
from trailmask.imaging import (
    MIN_SIDE,
    Pyramid,
    is_inside,
    line_length,
    line_normals,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    points_at,
    robust_std,
    stable_floor,
)

_WIDTH_MARGIN = 1.04  # light left in is worse than sky left out
_MIN_SAMPLES = 9  # across; the fit has seven parameters
_TRIMMED_QUANTILES = np.linspace(0.15, 0.85, 15)  # their mean along a trail leaves out its stars
_MAX_WIDENINGS = 2  # of a strip that turns out to have no sky in it


class _MeanProfile(NamedTuple):
    """A trail's cross-sections above the sky and the fit to their mean, in units of one pixel's noise."""

    sections: CrossSections
    fit: ProfileFit
    good: np.ndarray  # the columns that were fitted
    residuals: np.ndarray
    error: float
    half_width: float  # pixels at which the fitted profile falls to the mask's edge


def measure_trail(candidate: Candidate, pyramid: Pyramid, sections: CrossSections) -> Trail | None:
    """Measure a candidate, given its `sample_cross_sections`. Give None if too little of it is good."""
    noise = measure_pixel_noise(candidate, pyramid)
    mean = _fit_mean_profile(candidate, pyramid, sections, noise)
    if mean is None:
        return None
    fit = mean.fit
    edge_level = get_edge_level(fit.peak)
    max_half_width = MAX_HALF_WIDTH * fit.profile.fwhm

    across = mean.sections.across - fit.centre
    is_lit = mean.residuals > max(edge_level, 6 * mean.error, 0.08 * fit.peak)
    own_half_width = min(mean.half_width, max_half_width)
    left = max(own_half_width, find_parallel_lights(-across, is_lit, candidate))
    right = max(own_half_width, find_parallel_lights(across, is_lit, candidate))
    flux, flux_error = measure_light_curve(mean.sections, fit, (across >= -left) & (across <= right))

    # A flare or a flash needs more room than the rest of its trail.
    typical_flux = max(float(nanmedian(flux)), flux_error * np.sqrt(len(flux)))
    flares = ndimage.maximum_filter1d(flux, size=3) / typical_flux / 1.5
    flashes = max(1, (mean.sections.flash_height or 0) / noise / fit.peak)
    extra = fit.profile.half_width(edge_level / fit.peak / np.maximum(flares, flashes)) - mean.half_width
    extra += measure_wander(mean.sections, fit, min(left, right))
    half_width = (left + right) / 2
    half_widths = np.clip(_WIDTH_MARGIN * half_width + extra, 1.0, max(max_half_width, half_width))

    points = candidate.points + (fit.centre + (right - left) / 2) * line_normals(candidate.points)
    points = _clip_to_frame(points, pyramid.shape, tolerance=2.0 * candidate.factor + 1)
    peaks = nan_to_zero(mean.sections.chunks[:, mean.good]) @ fit.peak_weights
    peak_error = np.hypot(estimate_error_of_mean(peaks), MODEL_ERROR * fit.peak)
    return Trail(
        points=points,
        widths=2 * half_widths,
        shape=pyramid.shape,
        fwhm=fit.profile.fwhm,
        snr=float(candidate.snr),
        brightness=flux * noise,
        flux_err=float(flux_error * noise * line_length(points)),
        surface_brightness=float(fit.peak * noise),
        surface_brightness_err=float(peak_error * noise),
        width_capped=bool(mean.half_width + extra.max() > max_half_width),
    )


def measure_line(points: np.ndarray, pyramid: Pyramid) -> Trail | None:
    """Measure the trail along a drawn (N, 2) line, or give None if nothing can be measured there."""
    if min(pyramid.shape) < MIN_SIDE:
        return None
    level = pyramid[2]
    guess = Candidate(points, fwhm=4.0, factor=level.factor)
    candidate = refine(guess, level, level.snr_image, max_offset=2.5, keep_ends=True)
    if candidate is None:
        return None
    candidate = replace(candidate, points=points)
    return measure_trail(candidate, pyramid, sample_cross_sections(candidate, pyramid))


def measure_peak_snr(points: np.ndarray, fwhm: float, pyramid: Pyramid) -> float:
    """Measure the height of a trail about `fwhm` pixels wide, over the noise of one pixel."""
    candidate = Candidate(points, fwhm=max(fwhm, 2.0), factor=1)
    noise = measure_pixel_noise(candidate, pyramid)
    mean = _fit_mean_profile(candidate, pyramid, sample_cross_sections(candidate, pyramid), noise)
    return 0.0 if mean is None else mean.fit.peak


def _fit_mean_profile(
    candidate: Candidate, pyramid: Pyramid, sections: CrossSections, noise: float
) -> _MeanProfile | None:
    """Fit the profile, in a wider strip if its wings turn out to cover the sky."""
    mean = _fit_sections(sections, candidate.fwhm, noise)
    for _ in range(_MAX_WIDENINGS):
        if mean is None:
            break
        fwhm = mean.fit.profile.fwhm
        needed = max(min(mean.half_width, MAX_HALF_WIDTH * fwhm), 2.6 * fwhm)
        if needed < SKY_START * sections.across[-1]:
            break
        flashing = sections.flash_height is not None
        sections = sample_cross_sections(candidate, pyramid, half_width=1.8 * needed, flashing=flashing)
        mean = _fit_sections(sections, candidate.fwhm, noise)
    return mean


def _fit_sections(sections: CrossSections, fwhm: float, noise: float) -> _MeanProfile | None:
    across = sections.across
    chunks = subtract_sky(sections.chunks, across) / noise
    observed = nanquantiles(chunks.T, _TRIMMED_QUANTILES).mean(axis=-1)
    good = ~np.isnan(observed)
    if good.sum() < _MIN_SAMPLES or not good[np.abs(across) < fwhm].any():
        return None
    error = max(robust_std(chunks[:, sections.is_sky]), 1e-3) / np.sqrt(len(chunks))
    fit = fit_profile(across[good], observed[good], error, fwhm)
    above_sky = nan_to_zero(observed - np.interp(across, across[good], fit.sky))
    residuals = above_sky - fit.peak * fit.profile(across - fit.centre)
    half_width = float(fit.profile.half_width(get_edge_level(fit.peak) / fit.peak))
    return _MeanProfile(sections._replace(chunks=chunks), fit, good, residuals, error, half_width)


def _clip_to_frame(points: np.ndarray, shape: tuple[int, int], tolerance: float) -> np.ndarray:
    """Cut a line to the frame. Ends within `tolerance` pixels of an edge move on to it."""
    length = line_length(points)
    last_pixel = np.array(shape[::-1]) - 1
    max_cut = min(length / 2, 0.1 * length + 40)
    steps = np.linspace(-tolerance, max_cut, stable_floor(2 * (max_cut + tolerance)) + 1)
    along = np.concatenate([steps, length - steps[::-1]])
    inside = is_inside(points_at(points, along), shape)
    if not inside.any():
        return points.clip(0, last_pixel)
    start = 0 if inside[0] else along[inside][0]
    stop = length if inside[-1] else along[inside][-1]
    return points_at(points, np.linspace(start, stop, len(points))).clip(0, last_pixel)
