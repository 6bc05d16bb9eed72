"""Fit a steady trail's light pixel by pixel, around the stars that lie under it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import interpolate, linalg, ndimage

from trailmask._geometry import Band
from trailmask._statistics import median, scatter

_STEP = 4.0  # pixels along the track between the points of a smooth curve
_STIFFNESSES = 10.0 ** np.arange(0, 10)
_STAR_SNR = 3.0
_FOOTPRINT = 30  # pixels over which an error of the model is shared, about those of a star


class TrailModel(NamedTuple):
    """The light at each pixel of a band, the variance to add there, and the measured noise variance."""

    light: np.ndarray
    model_variance: np.ndarray
    noise_variance: np.ndarray


def fit_trail(values: np.ndarray, band: Band, reach: float, fwhm: float) -> TrailModel | None:
    """Fit a height, a sideways shift and a sky along the track, and a free cross-section out to `reach`.

    Pixels of the band beyond `reach` are sky. NaN values are left out.
    """
    good, flank = ~np.isnan(values), np.abs(band.across) > reach
    if min((good & flank).sum(), (good & ~flank).sum()) < 60:
        return None
    place = (band.along - band.along.min()) / _STEP
    sky = np.full(len(values), median(values[flank]))
    sigma = max(scatter(values[flank]), 1e-6 * float(np.nanmax(np.abs(values - sky))), 1e-30)
    values, sky = np.nan_to_num(values - sky) / sigma, np.zeros(len(values))
    height, shift, variance = np.ones(len(values)), np.zeros(len(values)), np.ones(len(values))
    knots = _knots(reach, fwhm)

    # The first guess is a median, which stars don't move.
    lanes = np.rint(band.across * 4 / min(fwhm, 4)).astype(int)
    lanes -= lanes.min()
    light = (
        np.nan_to_num(ndimage.median(values[good], lanes[good], np.arange(lanes.max() + 1)))[lanes] * ~flank
    )
    stars = np.zeros(len(values), bool)
    for attempt in range(5):
        residual = values - sky - light
        # Until the height has been fitted, a trail's own changes must not pass for stars.
        slack = [0.5, 0.1, 0.02, 0, 0][attempt]
        stars = _stars(residual / np.sqrt(variance + (slack * light) ** 2) * good, band, fwhm)
        weights = (good & ~stars) / variance
        if (weights * ~flank > 0).sum() < 30:
            return None
        sky = _smooth(place, values - light, np.ones(len(values)), weights * flank)[0]
        sky += band.across * _smooth(place, values - light - sky, band.across, weights * flank)[0]
        across = band.across - shift
        section, section_variance = _cross_section(across, values - sky, height, weights, knots)
        shape = np.nan_to_num(section(across)) * ~flank
        height, height_variance = _smooth(place, values - sky, shape, weights)
        slope = -height * np.nan_to_num(section(across, 1)) * ~flank
        shift = _smooth(place, values - sky - height * shape + shift * slope, slope, weights)[0].clip(
            -fwhm / 2, fwhm / 2
        )
        light = height * np.nan_to_num(section(band.across - shift)) * ~flank
        variance = _noise_variance(values - sky - light, light, weights > 0)
    model_variance = _FOOTPRINT * (height_variance * shape**2 + section_variance * height**2 / 3)
    return TrailModel(light * sigma, model_variance * sigma**2, variance * sigma**2)


def _knots(reach: float, fwhm: float) -> np.ndarray:
    """Close in the core and wide in the wings."""
    scale = 0.8 * fwhm
    end = np.arcsinh(reach / scale)
    inner = scale * np.sinh(np.linspace(-end, end, 2 * int(end / 0.2) + 3))
    return np.concatenate([[-reach] * 3, inner.clip(-reach, reach), [reach] * 3])


def _cross_section(
    across: np.ndarray, values: np.ndarray, height: np.ndarray, weights: np.ndarray, knots: np.ndarray
) -> tuple[interpolate.BSpline, float]:
    """A spline, and the typical variance of its value."""
    used = (np.abs(across) < knots[-4] * 0.999) & (weights > 0)
    design = interpolate.BSpline.design_matrix(across[used], knots, 3)
    weighted = design.T.multiply(height[used] * weights[used]).tocsr()
    normal = (weighted.multiply(height[used]).tocsr() @ design).toarray()
    # A trail along a row samples few distances, and a little stiffness bridges the rest.
    bends = np.diff(np.eye(len(normal)), 2, axis=0)
    coefficients = np.linalg.lstsq(
        normal + 1e-6 * np.trace(normal) / len(normal) * bends.T @ bends, weighted @ values[used]
    )[0]
    variance = len(normal) / (weights[used] @ height[used] ** 2)
    return interpolate.BSpline(knots, coefficients, 3, extrapolate=False), variance


def _smooth(
    place: np.ndarray, values: np.ndarray, shape: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The factor on `shape` as a smooth curve along the track, and its variance.

    Its stiffness is the one that best predicts stretches that were left out.
    """
    index = np.rint(place).astype(int)
    size = max(index.max() + 1, 5)
    weight, total = (np.bincount(index, weights * shape * other, size) for other in (shape, values))
    if not (unit := weight.mean()):
        return np.zeros(len(place)), 0.0
    weight, total = weight / unit, total / unit
    bends = np.array([np.convolve(np.ones(size - 2), taps) for taps in ([0, 0, 1], [0, -2, -2], [1, 4, 1])])

    def solve(stiffness: float, used: np.ndarray | float) -> np.ndarray:
        bands = stiffness * bends
        bands[2] += weight * used + 1e-6 + 1e-14 * stiffness
        return linalg.solveh_banded(bands, total * used, check_finite=False)

    def misfit(stiffness: float) -> float:
        folds = [np.arange(size) // 3 % 3 == fold for fold in range(3)]
        curve = sum(solve(stiffness, ~fold) * fold for fold in folds)
        return float(np.sum(weight * curve**2 - 2 * total * curve))

    stiffness = min(_STIFFNESSES[::-1], key=misfit)
    variance = max(0.265 / stiffness**0.25, 2 / size) / unit
    return np.interp(place, np.arange(size), solve(stiffness, 1.0)), variance


def _stars(significance: np.ndarray, band: Band, fwhm: float) -> np.ndarray:
    """The pixels in or beside a source, found in a straightened map of the residuals."""
    cell = max(2.0, min(fwhm, 8) / 2)
    index = tuple(((axis - axis.min()) / cell).astype(int) for axis in (band.along, band.across))
    sums, counts = np.zeros((2, index[0].max() + 1, index[1].max() + 1))
    np.add.at(sums, index, significance)
    np.add.at(counts, index, 1)
    sums, counts = (ndimage.uniform_filter(one, 2, mode="constant") * 4 for one in (sums, counts))
    return ndimage.binary_dilation(
        sums > _STAR_SNR * np.sqrt(np.maximum(counts, 1)) * 1.15, np.ones((3, 3)), 2
    )[index]


def _noise_variance(residual: np.ndarray, light: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The sky's variance, plus a part in proportion to the trail's light."""
    core = used & (light > 0.3 * np.quantile(light, 0.99))
    sky = max(scatter(residual[used & ~core]) ** 2, 1e-4)
    excess = scatter(residual[core]) ** 2 - sky * (1 + 3 / np.sqrt(core.sum() + 1))
    return sky + (excess / light[core].mean() * light.clip(0) if excess > 0 else np.zeros(len(light)))
