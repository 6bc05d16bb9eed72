"""Features of a candidate's light: how it tapers and flashes, and what lies side by side in it."""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage

from trailmask.detect.fit import Candidate
from trailmask.imaging import (
    Pyramid,
    bin_strip,
    extract_strip,
    gaussian,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    robust_std,
    strip_offsets,
)

_MAX_SAMPLES = 1200  # along a candidate
_MIN_SAMPLES = 24
_BINS = 12  # in which slow changes of brightness are measured
_MIN_CYCLES = 3  # of a flashing light


def describe_light(candidate: Candidate, pyramid: Pyramid) -> dict[str, float]:
    """Measure a candidate's light curve and cross-section. The features are of order 1 and have no unit."""
    fwhm = candidate.fwhm
    level = pyramid.level_for(fwhm / 2.5)
    count = int(np.clip(2.5 * candidate.length / fwhm, _MIN_SAMPLES, _MAX_SAMPLES))
    along = np.linspace(0, candidate.length, count)
    half_width = max(7 * fwhm, 1.5 * candidate.span)
    across = strip_offsets(half_width, step=half_width / 21)
    points = level.from_frame(candidate.points)
    strip = extract_strip(level.pixels, points, along / level.factor, across / level.factor)
    strip = (strip - nanmedian(strip[::4].ravel())) / nanmedian(level.rms_at(candidate.points))

    is_sky = np.abs(across) > 0.6 * half_width
    left = nan_to_zero(nanmedian(strip[:, is_sky & (across < 0)]))
    right = nan_to_zero(nanmedian(strip[:, is_sky & (across > 0)]))
    sky = ndimage.uniform_filter1d((left + right) / 2, size=5)
    strip = nan_to_zero(strip - sky[:, None])

    # The aperture is wide enough to follow the flux of a saturated trail.
    aperture = gaussian(across, fwhm=max(2 * fwhm, candidate.span))
    flux = strip @ (aperture / aperture.sum())
    noise = max(robust_std(strip[::2, is_sky]) * np.sqrt(aperture @ aperture) / aperture.sum(), 1e-3)
    peak = max(float(nanmedian(bin_strip(strip, _BINS).max(axis=1))), 0.05)
    return {
        "peak_height": np.log(np.clip(peak, 0.3, 1000)) / 2 - 1,
        "sky_step": np.arcsinh(4 * np.abs(left - right).mean() / (peak + 1)),
        **_describe_taper(flux, noise),
        **_describe_flashes(flux, noise, samples_per_fwhm=fwhm / (along[1] - along[0])),
        **_describe_profile(candidate, pyramid, half_width),
    }


def _describe_taper(flux: np.ndarray, noise: float) -> dict[str, float]:
    size = len(flux) // _BINS
    starts = np.linspace(0, len(flux) - size, _BINS).astype(int)
    # The median leaves out stars and flashes.
    levels = nanmedian(flux[starts[:, None] + np.arange(size)])
    floor = max(2 * noise / np.sqrt(size), 0.003 * levels.max())
    levels = np.maximum(levels, 0) + floor
    brightest = np.sort(levels)[-2:].mean()
    ends = np.log(levels[[0, -1]] / brightest)
    tips = np.log((np.maximum([flux[1:5].mean(), flux[-5:-1].mean()], 0) + noise) / (brightest + noise))
    phases = np.linspace(-1, 1, _BINS)
    return {
        "fainter_end": max(ends.min(), -4) + 1,
        "brighter_end": max(ends.max(), -3) + 0.5,
        "fainter_tip": np.clip(tips.min(), -4, 1) + 1,
        "brighter_tip": np.clip(tips.max(), -3, 1) + 0.5,
        "flare": min(np.log(levels.max() / np.median(levels)), 3),
        "lopsidedness": 4 * abs(levels @ phases) / levels.sum(),
    }


def _describe_flashes(flux: np.ndarray, noise: float, samples_per_fwhm: float) -> dict[str, float]:
    mean = max(flux.mean(), noise / 3)
    trend = ndimage.uniform_filter1d(flux, size=len(flux) // _MIN_CYCLES, mode="reflect")
    # One bright star must not outweigh a row of flashes.
    ripple = flux - trend
    limit = max(np.quantile(np.abs(ripple), 0.98), noise)
    ripple = ripple.clip(-limit, limit)
    ripple -= ripple.mean()
    spectrum = fft.rfft(ripple, 2 * len(flux))
    correlation = fft.irfft(np.abs(spectrum) ** 2)[: len(flux) // _MIN_CYCLES + 1]
    correlation /= correlation[0] + 1e-9
    # A period shows as a rise after the correlation has fallen.
    rise = correlation - np.minimum.accumulate(correlation)
    lag = int(np.argmax(rise + correlation.clip(0) * (rise > 0)))
    low, middle, high = np.quantile(ripple, [0.03, 0.5, 0.97])
    periodicity = max(min(rise[lag], 2 * correlation[lag]) - 3 / np.sqrt(len(flux)), 0)
    modulation = np.arcsinh(4 * max(high - low - 4 * noise, 0) / mean)
    return {
        "modulation": modulation,
        "spikiness": 3 * (high + low - 2 * middle) / (high - low + noise),
        "periodicity": 3 * periodicity,
        "flashing": min(2 * periodicity, 1) * modulation,
        "log_period": np.log(max(lag, 1) / samples_per_fwhm) / 2 * (periodicity > 0),
    }


def _describe_profile(candidate: Candidate, pyramid: Pyramid, half_width: float) -> dict[str, float]:
    # Finely, since one candidate may be as wide as all the lights of an aircraft together.
    step = max(0.8, half_width / 70)
    level = pyramid.level_for(step)
    offsets = strip_offsets(half_width, step)
    along = np.linspace(0, candidate.length, int(np.clip(candidate.length / step, _MIN_SAMPLES, 360)))
    points = level.from_frame(candidate.points)
    strip = extract_strip(level.pixels, points, along / level.factor, offsets / level.factor)
    bins = bin_strip(strip, _BINS)
    bins = nan_to_zero(bins - nanmedian(bins)[:, None]) / nanmedian(level.rms_at(candidate.points))
    across = offsets / candidate.fwhm

    profile = nanquantiles(bins.T, np.array([0.3, 0.4, 0.5])).mean(axis=-1)
    centre = int(np.argmax(np.where(np.abs(across) <= 1, profile, -np.inf)))
    noise = max(robust_std(np.diff(bins, axis=0)) / np.sqrt(_BINS), 1e-3)
    height = max(profile[centre], 3 * noise)
    # Another light shows as a rise after the profile has fallen.
    rises = [(side - np.minimum.accumulate(side)).max() for side in (profile[centre:], profile[centre::-1])]
    lights = np.clip((np.array(rises) - 4 * noise) / height, 0, 1)

    core = bins[:, np.abs(across) <= 4].clip(0)
    widths = (core > (core.max(axis=1, keepdims=True) + 4 * noise * np.sqrt(_BINS)) / 2).sum(axis=1) + 1
    return {
        "second_light": 3 * lights.max(),
        "third_light": 3 * lights.min(),
        "swelling": 2 * np.log(widths.max() / np.median(widths)),
    }
