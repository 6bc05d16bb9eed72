"""Fit lines and low-order curves to points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy import linalg

_STRAIGHTNESS = 0.1  # how far, in pixels, a curve may lie from its polyline


@dataclass(frozen=True, eq=False)
class Curve:
    """An offset from a straight axis, as a polynomial in the distance along that axis over `scale`."""

    origin: np.ndarray
    axes: np.ndarray
    scale: float
    coefficients: np.ndarray

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance along the axis, and its offset from the curve."""
        along, across = self.axes @ (points - self.origin).T
        return along, across - polynomial.polyval(along / self.scale, self.coefficients)

    def polyline(self, start: float, stop: float) -> np.ndarray:
        """The fewest points that follow the curve between two distances along its axis."""
        bend = np.abs(self.coefficients[2:]) @ np.arange(2, len(self.coefficients)) ** 2
        along = np.linspace(start, stop, min(48, 2 + int(np.sqrt(bend / _STRAIGHTNESS / 4) * 1.5)))
        across = polynomial.polyval(along / self.scale, self.coefficients)
        return self.origin + np.column_stack([along, across]) @ self.axes


def fit_curve(points: np.ndarray, weights: np.ndarray, degree: int, price: float) -> Curve:
    """The least-squares curve of at most `degree`. Each added order must cut the misfit by `price`."""
    origin = weights @ points / weights.sum()
    offsets = points - origin
    axes = linalg.svd((offsets.T * weights) @ offsets, check_finite=False)[2]
    along, across = axes @ offsets.T
    scale = max(float(np.abs(along).max()), 1e-6)
    root = np.sqrt(weights)
    degree = max(1, min(degree, len(points) - 2))
    # One QR factorisation gives the misfit of every order.
    q, r = np.linalg.qr(polynomial.polyvander(along / scale, degree) * root[:, None])
    terms = q.T @ (across * root)
    count = 2 + int(np.argmax(np.cumsum(np.r_[0, terms[2:] ** 2 - price])))
    return Curve(origin, axes, scale, np.linalg.lstsq(r[:count, :count], terms[:count])[0])
