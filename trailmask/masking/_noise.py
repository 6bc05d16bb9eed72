"""Measure the sky's noise, and keep a frame's uncertainty as a variance."""

from __future__ import annotations

import numpy as np
from astropy.nddata import CCDData, StdDevUncertainty, VarianceUncertainty

from trailmask.core import as_planes
from trailmask.imaging import robust_std
from trailmask.masking._mosaic import PERIOD, colour_numbers

NOISE_LAG = 3  # pixels; debayering and resampling tie together the noise of nearer ones
_SAMPLED_ROWS = 200  # are enough to measure the noise of a frame


def subtract_neighbours(values: np.ndarray, lag: int = NOISE_LAG) -> np.ndarray:
    """Return differences along the last axis that have the noise of one pixel, and none of the sky."""
    with np.errstate(invalid="ignore"):
        return (values[..., lag:] - values[..., :-lag]) / 2**0.5


def measure_noise(differences: np.ndarray) -> float:
    """Return the standard deviation of a pixel, from the result of `subtract_neighbours`.

    Most differences are zero in a clipped or coarsely rounded sky. Its noise is then its smallest step.
    """
    steps = np.abs(differences[np.abs(differences) > 0])
    return max(robust_std(differences), float(steps.min())) if steps.size else 0.0


def measure_sky_variance(values: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Return an array like a float frame, with the variance of the sky in each plane and mosaic colour."""
    variance = np.empty_like(values)
    period = len(pattern)
    for plane, plane_variance in zip(as_planes(values), as_planes(variance)):
        # One more than a multiple of the period, so that every row of a pattern is sampled.
        step = 1 + PERIOD * round(len(plane) / _SAMPLED_ROWS / PERIOD)
        rows = np.arange(0, len(plane), step)
        differences = subtract_neighbours(plane[rows], lag=PERIOD)
        colours = colour_numbers(pattern, rows[:, None], np.arange(differences.shape[1]))
        sky_variances = [robust_std(differences[colours == colour]) ** 2 for colour in np.unique(pattern)]
        for (row, column), colour in np.ndenumerate(pattern):
            plane_variance[row::period, column::period] = sky_variances[colour]
    return variance


def read_variance(ccd: CCDData) -> np.ndarray:
    """Return a new array of a frame's uncertainty, as a variance in the square of the frame's unit."""
    variance = ccd.uncertainty.represent_as(VarianceUncertainty)
    return np.array(variance.quantity.to_value(ccd.unit**2), ccd.dtype)


def write_variance(ccd: CCDData, variance: np.ndarray) -> None:
    """Store a variance as the kind of uncertainty that a frame has. The array is used up."""
    if ccd.uncertainty is None or type(ccd.uncertainty) is StdDevUncertainty:
        ccd.uncertainty = StdDevUncertainty(np.sqrt(variance, out=variance), unit=ccd.unit, copy=False)
    else:
        uncertainty = VarianceUncertainty(variance, unit=ccd.unit**2, copy=False)
        ccd.uncertainty = uncertainty.represent_as(type(ccd.uncertainty))
