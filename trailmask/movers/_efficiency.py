"""The share of movers that a search finds, against their brightness."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

_LEAST = 5  # found, and lost


@dataclass(frozen=True)
class Efficiency:
    """The fitted curve η(m) = (A − c (m − m₀)²) / (1 + exp((m − m_L) / w)). Call it with magnitudes.

    Magnitudes are instrumental: −2.5 log₁₀ of the flux in one frame.

    Parameters
    ----------
    top, curvature, bright, limit, width : float
        A, c, m₀, m_L and w. ``limit`` is the search's depth, where η has fallen to half of the numerator.
    implants : int
        The denominator: the implants that were in the frames, unmasked, and within the rates searched.
    """

    top: float
    curvature: float
    bright: float
    limit: float
    width: float
    implants: int

    def __call__(self, magnitude: float | np.ndarray) -> np.ndarray:
        plateau = self.top - self.curvature * np.maximum(np.subtract(magnitude, self.bright), 0) ** 2
        return plateau.clip(0) * special.expit((self.limit - np.asarray(magnitude)) / self.width)


def magnitude_of(flux: np.ndarray) -> np.ndarray:
    return -2.5 * np.log10(np.asarray(flux, float))


def fit_efficiency(magnitudes: np.ndarray, found: np.ndarray) -> Efficiency | None:
    """The likeliest curve for single implants, which needs no bins. None if too few were found or lost."""
    if min(found.sum(), (~found).sum()) < _LEAST:
        return None

    def curve(p: np.ndarray) -> Efficiency:
        top, curvature, limit, width = p.tolist()
        return Efficiency(top, curvature, float(magnitudes.min()), limit, width, len(found))

    def cost(p: np.ndarray) -> float:
        shares = curve(p)(magnitudes).clip(1e-4, 1 - 1e-4)
        return -np.log(np.where(found, shares, 1 - shares)).sum()

    start = [0.95, 0.001, np.quantile(magnitudes, found.mean()), 0.2]
    bounds = [(0.05, 1), (0, 0.03), (magnitudes.min(), magnitudes.max()), (0.03, 1)]
    return curve(optimize.minimize(cost, start, method="Nelder-Mead", bounds=bounds).x)
