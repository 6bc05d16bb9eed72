"""Fit a Moffat profile with a flat top, on a sloping sky, to a trail's mean cross-section."""

from __future__ import annotations

from dataclasses import astuple
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize

from trailmask.detect.measure._sampling import SKY_START
from trailmask.imaging import MoffatProfile, nanmedian


class _Parameters(NamedTuple):
    """The fitted numbers, scaled to be near 1. Each is a scalar, or a column of trial values."""

    log_peak: np.ndarray  # over the highest sample
    centre: np.ndarray  # in guessed FWHM
    log_fwhm: np.ndarray  # over the guess
    inverse_beta: np.ndarray
    flat_fraction: np.ndarray
    sky_level: np.ndarray  # in errors
    sky_slope: np.ndarray


# Each row is in the order of `_Parameters`. The Gaussian priors keep a faint trail's shape usual.
_START = np.array([0, 0, -0.1, 0.28, 0.05, 0, 0])
_PRIOR_MEAN = np.array([0, 0, 0, 0.28, 0, 0, 0])
_PRIOR_STD = np.array([30, 0.3, 0.5, 0.1, 0.12, np.inf, np.inf])
_LOWER_BOUND = np.array([-3, -1, -1.5, 0.03, -0.9, -np.inf, -np.inf])
_UPPER_BOUND = np.array([1.5, 1, 1.5, 0.8, 0.9, np.inf, np.inf])
_DIFFERENCE_STEP = 1e-6


class ProfileFit(NamedTuple):
    profile: MoffatProfile
    peak: float
    centre: float  # pixels across
    sky: np.ndarray  # under each sample
    peak_weights: np.ndarray  # the derivative of the peak by each sample


def fit_profile(across: np.ndarray, observed: np.ndarray, error: float, fwhm: float) -> ProfileFit:
    """Fit a cross-section.

    Parameters
    ----------
    across, observed : `~numpy.ndarray`
        The 1-D distances from the centre line in pixels, and the finite values there.
    error : float
        The noise of one value.
    fwhm : float
        A first guess of the width, in pixels.
    """
    highest = max(float(observed[np.abs(across) <= fwhm].max()), error)
    ramp = across / np.abs(across).max()
    # The model is good to a few percent at best, and a mask's edge depends on the wings, not the core.
    wings = abs(float(nanmedian(observed[np.abs(ramp) < SKY_START])))
    model_errors = 0.03 * ndimage.maximum_filter1d(np.abs(observed), size=3)
    errors = np.hypot(max(1.5 * error, 0.1 * wings), model_errors)
    sky_unit = errors.min()

    def unpack(trials: np.ndarray) -> tuple[MoffatProfile, np.ndarray, np.ndarray, np.ndarray]:
        values = _Parameters(*np.clip(trials, _LOWER_BOUND, _UPPER_BOUND).T[..., None])
        profile = MoffatProfile(
            fwhm * np.exp(values.log_fwhm),
            1 / values.inverse_beta,  # type: ignore[arg-type]
            np.abs(values.flat_fraction),
        )
        sky = sky_unit * (values.sky_level + values.sky_slope * ramp)
        return profile, highest * np.exp(values.log_peak), fwhm * values.centre, sky

    def compute_residuals(trials: np.ndarray) -> np.ndarray:
        profile, peak, centre, sky = unpack(trials)
        misfit = (peak * profile(across - centre) + sky - observed) / errors
        return np.concatenate([misfit, (trials - _PRIOR_MEAN) / _PRIOR_STD], axis=-1)

    def compute_jacobian(values: np.ndarray) -> np.ndarray:
        # One call for all the differences takes a seventh of the time of scipy's seven.
        residuals = compute_residuals(values + _DIFFERENCE_STEP * np.eye(len(values) + 1, len(values), k=-1))
        return (residuals[1:] - residuals[0]).T / _DIFFERENCE_STEP

    result = optimize.least_squares(compute_residuals, _START, compute_jacobian, method="lm", ftol=1e-3)
    profile, peak, centre, sky = unpack(result.x)
    peak_weights = peak * np.linalg.pinv(result.jac)[0, : len(errors)] / errors
    profile = MoffatProfile(*(value.item() for value in astuple(profile)))
    return ProfileFit(profile, peak.item(), centre.item(), sky, peak_weights)
