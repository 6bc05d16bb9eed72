"""Polynomial maps from one pixel grid to another.

A position is the complex number z = x + iy here. The terms 1, z, z̄, z², zz̄, z̄², ... then make a shift, a
similarity, an affine map and each polynomial in turn, so that one QR decomposition fits them all.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

AFFINE_TERMS = 3
_MAX_DEGREE = 7  # follows a fisheye lens to the horizon
_POWERS = np.array([(degree - n, n) for degree in range(_MAX_DEGREE + 1) for n in range(degree + 1)])
_TERM_COUNTS = (0, 1, 2, *((degree + 1) * (degree + 2) // 2 for degree in range(1, _MAX_DEGREE + 1)))
_MIN_POINTS_PER_TERM = 1.5
_TERM_PENALTY = 2.0  # in chi-square, beyond cross-validation's own; keeps noise from adding terms
_DISTORTION_PRIOR = 10.0  # times the distortion that the points show; bounds the map where there are none


@dataclass(frozen=True, eq=False)
class PolynomialMap:
    """A map of (N, 2) positions (x, y), as a polynomial displacement. With no terms it is the identity."""

    coefficients: np.ndarray
    shape: tuple[int, int]  # of the grid that it maps from

    def __call__(self, points: np.ndarray) -> np.ndarray:
        shifts = self.evaluate_terms(points, len(self.coefficients)) @ self.coefficients
        return points + to_points(shifts)

    def evaluate_terms(self, points: np.ndarray, count: int) -> np.ndarray:
        """Return the first `count` terms at (N, 2) positions, as (N, count)."""
        corner = complex(*self.shape[::-1]) / 2
        z = (to_complex(points) - corner) / abs(corner)
        powers = np.vander(z, _POWERS[:count].max(initial=0) + 1, increasing=True)
        return powers[:, _POWERS[:count, 0]] * powers.conj()[:, _POWERS[:count, 1]]


class MapFit(NamedTuple):
    """A fitted map, and how far to trust it."""

    map: PolynomialMap
    errors: np.ndarray  # pixels; how far each point lies from the map of the others
    whitening: np.ndarray  # the inverse of R in the decomposition

    def measure_leverage(self, points: np.ndarray) -> np.ndarray:
        """Return the map's variance at (N, 2) positions, over that of one point of unit weight."""
        terms = self.map.evaluate_terms(points, len(self.whitening))
        return np.square(np.abs(terms @ self.whitening)).sum(axis=1)


def to_complex(points: np.ndarray) -> np.ndarray:
    """Convert (..., 2) positions to complex numbers."""
    return points[..., 0] + 1j * points[..., 1]


def to_points(z: np.ndarray) -> np.ndarray:
    """Undo `to_complex`."""
    return np.stack([z.real, z.imag], axis=-1)


def make_identity(shape: tuple[int, int]) -> PolynomialMap:
    """Return the map that moves nothing."""
    return PolynomialMap(np.empty(0, complex), shape)


def fit_map(
    source: np.ndarray, target: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> MapFit:
    """Fit the polynomial that best predicts each point from the others (Allen 1974).

    Parameters
    ----------
    source, target : (N, 2) `~numpy.ndarray`
        The same points on two grids; at least two.
    shape : tuple of int
        The rows and columns of the source's grid.
    weights : (N,) `~numpy.ndarray`, optional
        The inverse of each point's relative error.
    """
    n_points = len(source)
    weights = np.ones(n_points) if weights is None else weights
    counts = [count for count in _TERM_COUNTS if count * _MIN_POINTS_PER_TERM <= n_points]
    design = make_identity(shape).evaluate_terms(source, counts[-1]) * weights[:, None]
    shifts = to_complex(target - source) * weights
    q, r = np.linalg.qr(np.vstack([design, np.diag(_compute_prior(design, shifts))]))
    q = q[:n_points]
    projections = q.conj().T @ shifts

    # Column n is for the model of n terms.
    fitted = np.pad(np.cumsum(q * projections, axis=1), [(0, 0), (1, 0)])
    leverages = np.pad(np.cumsum(np.abs(q) ** 2, axis=1), [(0, 0), (1, 0)])
    errors = np.abs(shifts[:, None] - fitted) / np.maximum(1 - leverages, 1e-9)
    scores = np.square(errors[:, counts] + 1e-9).sum(axis=0)
    best = counts[np.argmin(scores * (1 + _TERM_PENALTY * np.array(counts) / n_points))]
    whitening = np.linalg.pinv(r[:best, :best])
    return MapFit(PolynomialMap(whitening @ projections[:best], shape), errors[:, best] / weights, whitening)


def _compute_prior(design: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The weight with which each term is pulled to zero. The affine ones are free."""
    prior = np.zeros(design.shape[1])
    if design.shape[1] > AFFINE_TERMS:
        affine = design[:, :AFFINE_TERMS]
        distortion = np.abs(shifts - affine @ np.linalg.lstsq(affine, shifts)[0])
        scatter = np.abs(shifts - design @ np.linalg.lstsq(design, shifts)[0])
        prior[AFFINE_TERMS:] = np.median(scatter) / (_DISTORTION_PRIOR * distortion.max() + 1e-9)
    return prior
