"""A target's flux relative to an ensemble of comparison stars."""

from __future__ import annotations

from math import comb

import numpy as np

from trailmask.imaging import nanmedian, robust_std

_MIN_SCATTER_POINTS = 12  # to tell the scatter of a light curve
_ORDER = 4  # of the differences; they keep under 1% of a wave that has twelve points to a period
_MIN_EXCESS = 2.5  # over the root of the number of points; about two standard errors of that scatter


def divide_by_ensemble(fluxes: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first star's flux over the sum of the others', with a median of 1, and its error.

    Parameters
    ----------
    fluxes, variances : (frame, star) `~numpy.ndarray`
        With NaN where a star is not measured. The other comparison stars then make up for its usual part of
        the sum, so that the light curve has no step.
    """
    comparisons = fluxes[:, 1:]
    is_measured = ~np.isnan(comparisons)
    with np.errstate(invalid="ignore", divide="ignore"):
        # Each star is compared with the one that is measured most often, in the frames that have both.
        anchor = np.argmax(np.count_nonzero(is_measured, axis=0) + _rank_brightness(comparisons))
        usual = nanmedian((comparisons / comparisons[:, [anchor]]).T)
        is_used = is_measured & (usual > 0)
        total = np.where(is_used, comparisons, 0).sum(axis=1)
        total[total <= 0] = np.nan
        ensemble = total / np.where(is_used, usual, 0).sum(axis=1)
        ratios = fluxes[:, 0] / ensemble
        relative_variance = np.where(is_used, variances[:, 1:], 0).sum(axis=1) / total**2
        errors = np.sqrt(variances[:, 0] / ensemble**2 + ratios**2 * relative_variance)
        median = abs(nanmedian(ratios))
        return ratios / median, errors / median


def measure_excess_scatter(fluxes: np.ndarray, errors: np.ndarray) -> float:
    """Return the noise beyond the errors, such as scintillation, or 0 if none shows.

    It is measured from differences in time, in which a transit or a smooth variation hardly shows.
    """
    is_measured = ~np.isnan(fluxes)
    fluxes, errors = fluxes[is_measured], errors[is_measured]
    if len(fluxes) < _MIN_SCATTER_POINTS:
        return 0.0
    scatter = robust_std(np.diff(fluxes, n=_ORDER)) / np.sqrt(comb(2 * _ORDER, _ORDER))
    expected = float(np.median(errors))
    if scatter < expected * (1 + _MIN_EXCESS / np.sqrt(len(fluxes))):
        return 0.0
    return float(np.sqrt(scatter**2 - expected**2))


def _rank_brightness(fluxes: np.ndarray) -> np.ndarray:
    """From 0 to under 1 for each star, to break a tie."""
    return np.argsort(np.argsort(np.nan_to_num(nanmedian(fluxes.T)))) / fluxes.shape[1]
