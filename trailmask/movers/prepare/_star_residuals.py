"""Fit what each frame's seeing leaves of the stars in a difference image, and down-weight the rest.

Each frame is matched by a linear combination of filtered copies of the template, after Alard & Lupton
(1998, ApJ 503, 325). Values here are in units of one frame's sky noise.
"""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import nan_to_zero, nanmedian

_SOURCE_THRESHOLD = 2.0  # in the noise of the median frame, after smoothing
_MEDIAN_NOISE = 1.25  # the error of a median over that of a mean
_MIN_SOURCE_PIXELS = 50
_MAX_FITTED_PIXELS = 6000
_MIN_PIXELS_PER_TERM = 10
_MODEL_ERROR = 0.03  # the fraction of a star that the fit is not expected to match
_PHOTON_NOISE_LEVEL = 30  # the brightness at which a star's variance is taken to equal the sky's
_CAUCHY_SCALE = 6  # the chi-squared at which a pixel's weight is halved
_BRIGHTNESS_BINS = np.geomspace(0.7, 3e4, 32)
_MAX_PIXELS_PER_BIN = 3000
_VARIANCE_CLIP = 6  # times the median of a bin
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def subtract_star_residuals(
    cube: np.ndarray, weights: np.ndarray, static_sky: np.ndarray, *, noise: float
) -> None:
    """Correct difference images and their weights, in place, wherever the static sky has a source.

    Parameters
    ----------
    cube, weights : (frame, row, column) `~numpy.ndarray`
        Frames less ``static_sky``, and their inverse variances.
    static_sky : (row, column) `~numpy.ndarray`
    noise : float
        The sky noise of a typical frame, in the unit of ``cube``.
    """
    template = static_sky / np.float32(noise)
    smoothed = cv2.GaussianBlur(template, ksize=(0, 0), sigmaX=1.0)
    threshold = _SOURCE_THRESHOLD * _MEDIAN_NOISE / np.sqrt(len(cube))
    sources = cv2.dilate((np.abs(smoothed) > threshold).view(np.uint8), _NEIGHBOURS)
    pixels = np.flatnonzero(sources)
    if len(pixels) < _MIN_SOURCE_PIXELS:
        return
    basis = np.array([image.ravel()[pixels] for image in _make_basis(template, smoothed)])
    brightness = cv2.dilate(np.abs(smoothed), _NEIGHBOURS).ravel()[pixels]
    flat_cube = cube.reshape(len(cube), -1)
    flat_weights = weights.reshape(len(cube), -1)
    residuals = nan_to_zero(flat_cube[:, pixels]) / np.float32(noise)
    inverse_variances = flat_weights[:, pixels] * np.float32(noise**2)

    # The noise of the median is in the basis too, so faint sources would mislead the fit.
    fitted = np.flatnonzero(brightness > 4 * threshold)
    fitted = fitted[:: 1 + len(fitted) // _MAX_FITTED_PIXELS]
    if len(fitted) > _MIN_PIXELS_PER_TERM * len(basis):
        model_variance = (_MODEL_ERROR * brightness[fitted]) ** 2
        photon_variance = brightness[fitted] / _PHOTON_NOISE_LEVEL
        for residual, inverse_variance in zip(residuals, inverse_variances):
            variance = _invert(inverse_variance[fitted]) + model_variance + photon_variance
            coefficients = _fit_robustly(basis[:, fitted], residual[fitted], 1 / variance)
            residual -= coefficients.astype(np.float32) @ basis

    excess = _measure_excess_variance(residuals, inverse_variances, brightness)
    flat_cube[:, pixels] = residuals * np.float32(noise)
    flat_weights[:, pixels] = inverse_variances / (1 + inverse_variances * excess) / np.float32(noise**2)


def _invert(inverse_variance: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(inverse_variance, 1e-12)


def _make_basis(template: np.ndarray, smoothed: np.ndarray) -> list[np.ndarray]:
    """How stars change with haze, a shift, tracking and seeing. Blurred terms add less noise."""
    softened = cv2.GaussianBlur(template, ksize=(3, 3), sigmaX=0.55)
    orders = [(1, 0), (0, 1), (2, 0), (0, 2), (1, 1)]
    derivatives = [cv2.Sobel(softened, ddepth=-1, dx=dx, dy=dy, ksize=1) for dx, dy in orders]
    haloes = [cv2.GaussianBlur(smoothed, ksize=(0, 0), sigmaX=sigma) for sigma in (1.5, 3.5)]
    return [softened, *derivatives, smoothed, *haloes]


def _fit_robustly(basis: np.ndarray, data: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Three rounds of reweighted ridge regression with a Cauchy loss; it runs for every frame and tile."""
    basis = basis.astype(float)
    robust_weights = weights
    for _ in range(3):
        weighted = basis * robust_weights
        normal = np.einsum("ik,jk->ij", weighted, basis)
        coefficients = np.linalg.solve(normal + np.eye(len(basis)), weighted @ data)
        chi_squared = (data - coefficients @ basis) ** 2 * weights
        robust_weights = weights / (1 + chi_squared / _CAUCHY_SCALE)
    return coefficients


def _measure_excess_variance(
    residuals: np.ndarray, inverse_variances: np.ndarray, brightness: np.ndarray
) -> np.ndarray:
    """Each pixel's variance from photon noise and imperfect matching, measured against its brightness."""
    # Only negative residuals count, since a mover adds light and must not count against itself.
    negative_squares = np.minimum(residuals, 0) ** 2 * (inverse_variances > 0)
    half_counts = np.maximum(np.count_nonzero(inverse_variances, axis=0) / 2, 1)
    measured = negative_squares.sum(axis=0) / half_counts

    bins = np.searchsorted(_BRIGHTNESS_BINS, brightness)
    excess_by_bin = np.zeros(len(_BRIGHTNESS_BINS) + 1)
    for index in np.unique(bins):
        members = np.flatnonzero(bins == index)[:_MAX_PIXELS_PER_BIN]
        sky_variance = nanmedian(_invert(inverse_variances[:, members].mean(axis=0)))
        clipped = np.minimum(measured[members], _VARIANCE_CLIP * nanmedian(measured[members]))
        excess_by_bin[index] = max(0, clipped.mean() - sky_variance)
    typical = np.maximum.accumulate(excess_by_bin)[bins]

    # A saturated or variable star matches far worse than others as bright, and gets its own figure.
    individual = measured - 4 * _invert(inverse_variances.max(axis=0)) - 2 * typical
    return np.maximum(typical, individual).astype(np.float32)
