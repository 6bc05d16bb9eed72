"""Fit a steady trail's light pixel by pixel, around the stars that lie under it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import interpolate, linalg

from trailmask.imaging import Band, nan_to_zero, nanmedian, robust_std

_STEP = 4.0  # pixels along the track between the points of a smooth curve
_STIFFNESSES = 10.0 ** np.arange(9, -1, -1)
_LANES = 8192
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
    level = nanmedian(values[flank])
    sigma = max(robust_std(values[flank]), 1e-6 * float(np.nanmax(np.abs(values - level))), 1e-30)
    values, across = nan_to_zero((values - level) / sigma).astype(np.float32), band.across.astype(np.float32)
    (height, variance), (sky, shift) = np.ones((2, len(values)), "f4"), np.zeros((2, len(values)), "f4")
    lanes, smooth, find_stars = _Lanes(reach, fwhm), _Smoother(band.along).fit, _star_finder(band, fwhm)
    light = _median_section(np.where(good, values, np.nan), across, fwhm) * ~flank
    lane = lanes.of(across)
    # Until the height has been fitted, a trail's own changes must not pass for stars.
    for slack in (0.5, 0.1, 0.02, 0, 0):
        stars = find_stars((values - sky - light) / np.sqrt(variance + (slack * light) ** 2) * good)
        weights = (good & ~stars) / variance
        if (weights * ~flank > 0).sum() < 30:
            return None
        sky = smooth("sky", values - light, 1, weights * flank)[0]
        sky += across * smooth("tilt", values - light - sky, across, weights * flank)[0]
        section, slopes, section_variance = lanes.fit(lane, values - sky, height, weights)
        section, slopes = section.astype(np.float32), slopes.astype(np.float32)
        shape = section[lane] * ~flank
        height, height_variance = smooth("height", values - sky, shape, weights)
        slope = -height * slopes[lane] * ~flank
        shift = smooth("shift", values - sky - height * shape + shift * slope, slope, weights)[0]
        lane = lanes.of(across - (shift := shift.clip(-fwhm / 2, fwhm / 2)))
        light = height * section[lane] * ~flank
        variance = _noise_variance(values - sky - light, light, weights > 0)
    model_variance = _FOOTPRINT * (height_variance * shape**2 + section_variance * height**2 / 3)
    unit = np.float64(sigma)  # its square may be beyond float32
    return TrailModel(light * unit, model_variance * unit**2, variance * unit**2)


def _median_section(values: np.ndarray, across: np.ndarray, fwhm: float) -> np.ndarray:
    """A first guess at the light, which stars don't move."""
    lanes = np.rint((across - across.min()) * 4 / min(fwhm, 4)).astype(np.uint16)
    groups = np.split(values[np.argsort(lanes, kind="stable")], np.cumsum(np.bincount(lanes))[:-1])
    return nan_to_zero(np.array([nanmedian(group) if len(group) else 0 for group in groups], np.float32))[
        lanes
    ]


def _knots(reach: float, fwhm: float) -> np.ndarray:
    """Close in the core and wide in the wings."""
    scale = 0.8 * fwhm
    end = np.arcsinh(reach / scale)
    inner = scale * np.sinh(np.linspace(-end, end, 2 * int(end / 0.2) + 3))
    return np.concatenate([[-reach] * 3, inner.clip(-reach, reach), [reach] * 3])


class _Lanes:
    """Narrow lanes across a trail. A spline is fitted to their sums and read from a table, for speed."""

    def __init__(self, reach: float, fwhm: float) -> None:
        self._reach, knots = reach, _knots(reach, fwhm)
        middles = ((np.arange(_LANES) + 0.5) * 2 / _LANES - 1) * reach
        # The first and last lanes take all that lies beyond the reach.
        self._basis = np.pad(interpolate.BSpline.design_matrix(middles, knots, 3).toarray(), ((1, 1), (0, 0)))
        self._slopes = np.pad(np.gradient(self._basis[1:-1], middles, axis=0), ((1, 1), (0, 0)))

    def of(self, across: np.ndarray) -> np.ndarray:
        return (across * (_LANES / 2 / self._reach) + (_LANES / 2 + 1)).clip(0, _LANES + 1).astype(np.intp)

    def fit(
        self, lanes: np.ndarray, values: np.ndarray, height: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The cross-section and its slope in each lane, and its typical variance."""
        weight, total = (np.bincount(lanes, weights * height * one, _LANES + 2) for one in (height, values))
        normal = (self._basis.T * weight) @ self._basis
        # A trail along a row samples few distances, and a little stiffness bridges the rest.
        bends = np.diff(np.eye(len(normal)), 2, axis=0)
        stiffness = 1e-6 * np.trace(normal) / len(normal) * bends.T @ bends
        coefficients = np.linalg.lstsq(normal + stiffness, total @ self._basis)[0]
        return self._basis @ coefficients, self._slopes @ coefficients, len(normal) / weight[1:-1].sum()


class _Smoother:
    """Fits the factor on a shape as a smooth curve along the track."""

    def __init__(self, along: np.ndarray) -> None:
        place = (along - along.min()) / _STEP
        self._nearest, self._before = np.rint(place).astype(np.intp), place.astype(np.intp)
        self._share = (place - self._before).astype(np.float32)
        self._size = size = max(self._nearest.max() + 1, 5)
        taps = [0, 0, 1], [0, -2, -2], [1, 4, 1]
        self._bends = np.array([np.convolve(np.ones(size - 2), one) for one in taps])
        self._folds = [np.arange(size) // 3 % 3 == fold for fold in range(3)]
        self._stiffness: dict[str, float] = {}

    def fit(self, name: str, values: np.ndarray, shape: Any, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The curve and its variance. Its stiffness is the one that best predicts stretches left out."""
        weights = weights * shape
        weight, total = (np.bincount(self._nearest, weights * one, self._size) for one in (shape, values))
        if not (unit := weight.mean()):
            return np.zeros_like(values), 0.0
        weight, total = weight / unit, total / unit

        def solve(stiffness: float, used: np.ndarray | float) -> np.ndarray:
            bands = stiffness * self._bends
            bands[2] += weight * used + 1e-6 + 1e-14 * stiffness
            return linalg.solveh_banded(bands, total * used, check_finite=False)

        def misfit(stiffness: float) -> float:
            curve = sum(solve(stiffness, ~fold) * fold for fold in self._folds)
            return float(np.sum(weight * curve**2 - 2 * total * curve))

        # A curve that was fitted before needs only its neighbouring stiffnesses tried.
        near = np.abs(np.log10(_STIFFNESSES / self._stiffness.get(name, np.nan))) < 2.5
        self._stiffness[name] = stiffness = min(_STIFFNESSES[near | ~near.any()], key=misfit)
        curve = solve(stiffness, 1.0).astype(np.float32)
        steps = np.diff(curve, append=curve[-1])
        variance = max(0.265 / stiffness**0.25, 2 / self._size) / unit
        return curve[self._before] + self._share * steps[self._before], float(variance)


def _star_finder(band: Band, fwhm: float) -> Callable[[np.ndarray], np.ndarray]:
    """From residuals to the pixels in or beside a source, by way of a straightened map."""
    cell = max(2.0, min(fwhm, 8) / 2)
    rows, columns = (((axis - axis.min()) / cell).astype(int) for axis in (band.along, band.across))
    shape = rows.max() + 1, columns.max() + 1
    index = rows * shape[1] + columns

    def sums(values: np.ndarray | None) -> np.ndarray:
        cells = np.bincount(index, values, shape[0] * shape[1]).reshape(shape).astype(np.float32)
        return cv2.boxFilter(cells, -1, (2, 2), normalize=False, borderType=cv2.BORDER_CONSTANT)

    limit = _STAR_SNR * np.sqrt(np.maximum(sums(None), 1)) * 1.15
    return lambda significance: (
        cv2.dilate((sums(significance) > limit).view(np.uint8), np.ones((5, 5), np.uint8)).ravel()[index] > 0
    )


def _noise_variance(residual: np.ndarray, light: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The sky's variance, plus a part in proportion to the trail's light."""
    core = used & (light > 0.3 * np.quantile(light, 0.99))
    sky = max(robust_std(residual[used & ~core]) ** 2, 1e-4)
    excess = robust_std(residual[core]) ** 2 - sky * (1 + 3 / np.sqrt(core.sum() + 1))
    return sky + (float(excess / light[core].mean()) * light.clip(0) if excess > 0 else np.zeros_like(light))
