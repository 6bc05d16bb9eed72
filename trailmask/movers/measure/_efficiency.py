"""The fraction of movers that a search finds, against their magnitude."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

_MIN_OUTCOMES = 5  # implants found, and implants lost, for a fit
_MIN_PROBABILITY = 1e-4  # of either outcome, so that one odd implant can't dominate


@dataclass(frozen=True)
class Efficiency:
    """The fitted curve η(m) = (A − c (m − m₀)²) / (1 + exp((m − m_L) / w)). Call it with magnitudes.

    The form is that of Fraser, *Detecting Moving Objects With Machine Learning*. Magnitudes are
    instrumental: −2.5 log₁₀ of the flux in one frame.

    Parameters
    ----------
    top, curvature, bright, limit, width : float
        A, c, m₀, m_L and w. ``limit`` is the search's depth, where η has fallen to half of the numerator.
    implants : int
        The denominator: the implants that were in the frames, unmasked, and within the rates searched.

    Examples
    --------
    >>> from trailmask.movers import Efficiency
    >>> efficiency = Efficiency(top=0.96, curvature=0, bright=-7, limit=-5, width=0.15, implants=200)
    >>> efficiency([-7, -5, -4]).round(2)
    array([0.96, 0.48, 0.  ])
    """

    top: float
    curvature: float
    bright: float
    limit: float
    width: float
    implants: int

    def __call__(self, magnitude: float | np.ndarray) -> np.ndarray:
        magnitude = np.asarray(magnitude)
        plateau = self.top - self.curvature * np.maximum(magnitude - self.bright, 0) ** 2
        return plateau.clip(min=0) * special.expit((self.limit - magnitude) / self.width)


def flux_to_magnitude(flux: np.ndarray) -> np.ndarray:
    """Convert fluxes to instrumental magnitudes."""
    return -2.5 * np.log10(np.asarray(flux, float))


def fit_efficiency(magnitudes: np.ndarray, found: np.ndarray) -> Efficiency | None:
    """Fit the curve to single implants by maximum likelihood, which needs no bins.

    Parameters
    ----------
    magnitudes, found : (implant,) `~numpy.ndarray`
        Each implant's magnitude, and whether it was recovered.

    Returns
    -------
    `Efficiency` or None
        None if too few were found, or too few lost.
    """
    if min(found.sum(), (~found).sum()) < _MIN_OUTCOMES:
        return None
    brightest = float(magnitudes.min())

    def make_curve(parameters: np.ndarray) -> Efficiency:
        top, curvature, limit, width = parameters.tolist()
        return Efficiency(top, curvature, brightest, limit, width, implants=len(found))

    def negative_log_likelihood(parameters: np.ndarray) -> float:
        probabilities = make_curve(parameters)(magnitudes).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        return -np.log(np.where(found, probabilities, 1 - probabilities)).sum()

    start = [0.95, 0.001, np.quantile(magnitudes, found.mean()), 0.2]
    bounds = [(0.05, 1), (0, 0.03), (brightest, magnitudes.max()), (0.03, 1)]
    return make_curve(
        optimize.minimize(negative_log_likelihood, start, method="Nelder-Mead", bounds=bounds).x
    )
