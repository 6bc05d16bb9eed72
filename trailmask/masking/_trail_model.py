"""Fit a steady trail's light pixel by pixel, around the stars that lie under it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import Band, MoffatProfile, nan_to_zero, nanmedian, robust_std
from trailmask.masking._first_guess import guess_light, guess_sky, measure_sky_noise
from trailmask.masking._splines import CrossSection, TrackNodes, TrackSmoother
from trailmask.masking._straighten import ResidualMap

_MIN_PIXELS = 60  # on the trail, and as many beside it; a few for each parameter of the cross-section
_OUTLIER_SNR = 3.4  # of a star-sized box; noise alone then costs the fit about 1% of its pixels
_DEEP_HOLE_SNR = 40.0  # of a box; overscan or foreground, which would drag the whole sky down
_NEIGHBOURS = np.ones((1, 3), np.uint8)  # cells across the track
_OUTLIER_KERNEL = np.ones((5, 5), np.uint8)  # cells left out around an outlier, to cover a star's wings
# The fraction of its light by which a trail may depart from the model in each iteration. Until the
# amplitude has been fitted, the trail's own changes must not pass for stars.
_TOLERANCES = (0.5, 0.1, 0.02, 0, 0)
_MAX_WIDENING = 0.4  # fraction by which seeing and optics change the width along a track
_CORE_LEVEL = 0.3  # fraction of the peak above which a pixel measures the trail's own noise
_MIN_SKY_VARIANCE = 1 / 12  # that of rounding, for a sky whose noise is taken to be its smallest step
_STAR_AREA = 30  # pixels; a sum over a star adds up the model's error coherently over about so many


class TrailModel(NamedTuple):
    """A fit in one colour. Each array has a value per pixel of the band, in units of `sigma`."""

    sigma: float  # the noise of the sky, in the frame's unit
    light: np.ndarray
    residual: np.ndarray  # less the sky and the light; NaN where the pixel was not to be used
    is_fitted: np.ndarray  # false on stars and other outliers
    offset: np.ndarray  # from the fitted centre line, in pixels
    noise_variance: np.ndarray  # the scatter about the model
    model_variance: np.ndarray  # the error of `light`
    aperture_variance: np.ndarray  # to add to each pixel, for a sum over a star to have the right error


def fit_trail(values: np.ndarray, band: Band, half_width: float, fwhm: float) -> TrailModel | None:
    """Fit a free cross-section, and an amplitude, shift, width and sky that vary along the track.

    Parameters
    ----------
    values : `~numpy.ndarray`
        The value of each pixel of the band, all of one colour. NaN values are left out.
    band : `~trailmask.imaging.Band`
        The pixels on and beside the trail.
    half_width : float
        How far the light goes from the centre line, in pixels. The rest of the band is sky.
    fwhm : float
        The trail's approximate width, in pixels.

    Returns
    -------
    `TrailModel` or None
        None if too few pixels are left to fit.
    """
    usable = ~np.isnan(values)
    is_sky = np.abs(band.across) > half_width
    if min(np.count_nonzero(usable & is_sky), np.count_nonzero(usable & ~is_sky)) < _MIN_PIXELS:
        return None
    values = values - nanmedian(values[is_sky])
    sigma = measure_sky_noise(values, is_sky)
    values = (values / sigma).astype(np.float32)
    across = band.across.astype(np.float32)
    sky = guess_sky(values, band, usable & is_sky)
    light = guess_light(values - sky, across, fwhm) * ~is_sky
    values = nan_to_zero(values)

    nodes = TrackNodes(band.along)
    sky_curve, tilt_curve, amplitude_curve, shift_curve, width_curve = (
        TrackSmoother(nodes) for _ in range(5)
    )
    section = CrossSection(half_width, fwhm)
    straight = ResidualMap(band, usable, half_width, fwhm)
    bins = section.find_bins(across)
    amplitude = np.ones_like(values)
    variance = np.ones_like(values)
    shift = np.zeros_like(values)
    widening = np.zeros_like(values)

    for tolerance in _TOLERANCES:
        noise = np.sqrt(variance)
        significance = straight.measure_significance((values - sky - light) / noise)
        scatter = straight.measure_scatter(significance)
        outliers = _find_outliers(straight, significance / scatter, light / (noise * scatter), tolerance)
        is_fitted = usable & ~outliers
        if np.count_nonzero(is_fitted & ~is_sky) < _MIN_PIXELS / 2:
            return None
        weights = is_fitted / variance

        sky_weights = weights * is_sky
        sky = sky_curve.fit(values, template=1.0, weights=sky_weights)
        sky += across * tilt_curve.fit(values - sky, template=across, weights=sky_weights)
        excess = values - sky

        section.fit(bins, excess, amplitude, weights)
        profile = section.profile[bins] * ~is_sky
        amplitude = amplitude_curve.fit(excess, template=profile, weights=weights).clip(min=0)

        # To first order, a shift or a widening adds a multiple of the profile's slope.
        residual = excess - amplitude * profile
        slope = -amplitude * section.slope[bins] * ~is_sky
        shift = shift_curve.fit(residual + shift * slope, template=slope, weights=weights)
        shift = shift.clip(-fwhm / 2, fwhm / 2)
        # Lowering the peak by the root of the widening makes it independent of the amplitude's fit.
        spread = slope * (across - shift) - amplitude * profile / 2
        amplitude *= np.sqrt(1 + widening)
        widening = width_curve.fit(residual + widening * spread, template=spread, weights=weights)
        widening = widening.clip(-_MAX_WIDENING, _MAX_WIDENING)
        amplitude /= np.sqrt(1 + widening)
        bins = section.find_bins((across - shift) / (1 + widening))

        light = amplitude * section.profile[bins] * ~is_sky
        variance = fit_noise_variance(excess - light, light, is_fitted)

    track_variance = amplitude_curve.estimate_variance() * profile**2
    section_variance = section.estimate_variance()[bins] * amplitude**2 * ~is_sky
    # The amplitude takes up an error of the sky wherever the trail is fitted.
    sky_variance = sky_curve.estimate_variance() * (is_fitted & (np.abs(across) < fwhm / 2))
    return TrailModel(
        sigma=sigma,
        light=light,
        residual=np.where(usable, excess - light, np.nan),
        is_fitted=is_fitted,
        offset=across - shift,
        noise_variance=variance,
        model_variance=scatter**2 * (track_variance + section_variance + sky_variance),
        # The cross-section has about three independent values across a star.
        aperture_variance=_STAR_AREA * (track_variance + section_variance[~is_sky].mean() / 3),
    )


def _find_outliers(
    straight: ResidualMap, significance: np.ndarray, light: np.ndarray, tolerance: float
) -> np.ndarray:
    """The pixels on or beside a star or a hole, from a map of S/N and each pixel's light in sigma."""
    if tolerance:
        # A trail that shifts changes the pixels on its flanks by a fraction of the light beside them.
        light_nearby = cv2.dilate(straight.measure_significance(light), _NEIGHBOURS)
        outliers = significance > _OUTLIER_SNR + tolerance * light_nearby
        # Shallow holes are kept for now: they draw the model down where the first guess was too bright.
        outliers |= significance < -_DEEP_HOLE_SNR - light_nearby
    else:
        outliers = np.abs(significance) > _OUTLIER_SNR
    return straight.read_pixels(cv2.dilate(outliers.view(np.uint8), _OUTLIER_KERNEL)) > 0


def round_off_tips(model: TrailModel, band: Band, length: float, fwhm: float) -> TrailModel:
    """End a model at the frame's edge, where the pixels favour that over a trail that goes on.

    The centre line is inside the frame from 0 to `length`, in pixels along the band.
    """
    light = model.light.copy()
    for overshoot in (-band.along, band.along - length):
        tip = np.flatnonzero(overshoot > 0)
        missing = light[tip] * (1 - MoffatProfile(fwhm)(overshoot[tip]))
        residual = model.residual[tip]
        chi_squared_change = np.nansum(((residual + missing) ** 2 - residual**2) / model.noise_variance[tip])
        if chi_squared_change < 0:
            light[tip] -= missing
    return model._replace(light=light, residual=model.residual + (model.light - light))


def fit_noise_variance(residual: np.ndarray, light: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return each pixel's variance: the sky's, plus photon noise in proportion to the trail's light.

    The arguments have a value per pixel, and the first two are in units of the sky's noise.
    """
    is_core = used & (light > _CORE_LEVEL * np.quantile(light, 0.99)) & (light > 0)
    sky_variance = max(robust_std(residual[used & ~is_core]) ** 2, _MIN_SKY_VARIANCE)
    # Three standard errors of the estimate are not yet evidence of photon noise.
    margin = 3 / np.sqrt(np.count_nonzero(is_core) + 1)
    excess = robust_std(residual[is_core]) ** 2 - sky_variance * (1 + margin)
    gain = float(excess / light[is_core].mean()) if excess > 0 else 0.0
    return sky_variance + gain * light.clip(min=0)
