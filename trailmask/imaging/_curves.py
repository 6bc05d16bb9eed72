"""Fit lines and low-order curves to points."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy import linalg

_POLYLINE_TOLERANCE = 0.1  # pixels by which a curve may differ from its polyline
_POLYLINE_SAFETY = 1.5  # more points than a parabola would need, since higher orders bend most at the ends
_MAX_POLYLINE_POINTS = 48
_MIN_SCALE = 1e-6  # pixels; for points that all coincide
_RIDGE = 1e-12  # of the total weight; keeps the normal equations solvable when points repeat


@dataclass(frozen=True, eq=False)
class Curve:
    """An offset from a straight axis, as a polynomial in the distance along that axis.

    Attributes
    ----------
    origin : (2,) `~numpy.ndarray`
        The (x, y) from which distances count.
    axes : (2, 2) `~numpy.ndarray`
        The unit vectors along and across the axis, as rows.
    scale : float
        The polynomial's argument is the distance over this, in pixels.
    coefficients : `~numpy.ndarray`
        In pixels, from the constant up.
    """

    origin: np.ndarray
    axes: np.ndarray
    scale: float
    coefficients: np.ndarray

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance along the axis and the offset from the curve of each of (N, 2) points."""
        along, across = self.axes @ points.T - (self.axes @ self.origin)[:, None]
        return along, across - self._offset_at(along)

    def polyline(self, start: float, stop: float) -> np.ndarray:
        """Return the fewest (x, y) points that follow the curve between two distances along its axis."""
        orders = np.arange(2, len(self.coefficients))
        curvature = np.abs(self.coefficients[2:]) @ orders**2
        segments = np.sqrt(curvature / _POLYLINE_TOLERANCE / 4) * _POLYLINE_SAFETY
        along = np.linspace(start, stop, min(_MAX_POLYLINE_POINTS, 2 + int(segments)))
        return self.origin + np.column_stack([along, self._offset_at(along)]) @ self.axes

    def _offset_at(self, along: np.ndarray) -> np.ndarray:
        return polynomial.polyval(along / self.scale, self.coefficients)


def fit_curve(points: np.ndarray, weights: np.ndarray, degree: int, penalty: float) -> Curve:
    """Fit a curve by least squares, about the principal axis of the points.

    Parameters
    ----------
    points : (N, 2) `~numpy.ndarray`
        Positions (x, y), in pixels.
    weights : (N,) `~numpy.ndarray`
        Their inverse variances.
    degree : int
        The highest order that may be used.
    penalty : float
        The fall in χ² that each order above a straight line must bring.
    """
    origin = weights @ points / weights.sum()
    offsets = points - origin
    axes = _principal_axes(offsets, weights)
    along, across = axes @ offsets.T
    scale = max(float(np.abs(along).max()), _MIN_SCALE)

    degree = max(1, min(degree, len(points) - 2))
    design = polynomial.polyvander(along / scale, degree)
    normal = (design.T * weights) @ design
    normal += _RIDGE * normal[0, 0] * np.eye(degree + 1)
    # In the basis that the Cholesky factor makes orthonormal, each term's square is the fall in χ² that it
    # brings. So one factorisation compares every order.
    factor = linalg.cholesky(normal, check_finite=False)
    terms = linalg.solve_triangular(factor, (across * weights) @ design, trans="T", check_finite=False)
    gains = terms**2 - penalty
    gains[:2] = 0
    count = 2 + int(gains.cumsum()[1:].argmax())
    coefficients = linalg.solve_triangular(factor[:count, :count], terms[:count], check_finite=False)
    return Curve(origin, axes, scale, coefficients)


def _principal_axes(offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From the second moments. Unlike an eigenvector's, the sign is fixed: the first axis points to +x."""
    (xx, xy), (_, yy) = ((offsets.T * weights) @ offsets).tolist()
    angle = math.atan2(2 * xy, xx - yy) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, sin], [-sin, cos]])
