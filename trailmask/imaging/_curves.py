"""Fit lines and low-order curves to points."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy.linalg import lapack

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
        along, across = self.axes @ points.T - (self.axes @ self.origin)[:, None]
        return along, across - polynomial.polyval(along / self.scale, self.coefficients)

    def polyline(self, start: float, stop: float) -> np.ndarray:
        """The fewest points that follow the curve between two distances along its axis."""
        bend = np.abs(self.coefficients[2:]) @ np.arange(2, len(self.coefficients)) ** 2
        along = np.linspace(start, stop, min(48, 2 + int(np.sqrt(bend / _STRAIGHTNESS / 4) * 1.5)))
        across = polynomial.polyval(along / self.scale, self.coefficients)
        return self.origin + np.column_stack([along, across]) @ self.axes


def fit_curve(points: np.ndarray, weights: np.ndarray, degree: int, penalty: float) -> Curve:
    """The least-squares curve of at most `degree`. Each added order must cut the misfit by `penalty`."""
    origin = weights @ points / weights.sum()
    offsets = points - origin
    (xx, xy), (_, yy) = ((offsets.T * weights) @ offsets).tolist()
    angle = math.atan2(2 * xy, xx - yy) / 2
    axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    along, across = axes @ offsets.T
    scale = max(float(np.abs(along).max()), 1e-6)
    degree = max(1, min(degree, len(points) - 2))
    powers = polynomial.polyvander(along / scale, degree)
    normal = (powers.T * weights) @ powers
    # One factorisation gives the misfit of every order. LAPACK's wrappers would take most of the time.
    root = lapack.dpotrf(normal + 1e-12 * normal[0, 0] * np.eye(degree + 1))[0]
    terms = lapack.dtrtrs(root, (across * weights) @ powers, trans=1)[0]
    gains = terms**2 - penalty
    gains[:2] = 0
    count = 2 + int(gains.cumsum()[1:].argmax())
    return Curve(origin, axes, scale, lapack.dtrtrs(root[:count, :count], terms[:count])[0])
