"""A trail's flux along its length."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from trailmask.detect.measure._profile_fit import ProfileFit
from trailmask.detect.measure._sampling import CrossSections, subtract_sky
from trailmask.imaging import nan_to_zero, robust_std

MODEL_ERROR = 0.01  # the relative error of interpolation and of the profile's shape


def measure_light_curve(
    sections: CrossSections, fit: ProfileFit, aperture: np.ndarray
) -> tuple[np.ndarray, float]:
    """Measure the flux per pixel of length in each sky-subtracted chunk, and the error of its mean.

    `aperture` is `True` for the columns to sum.
    """
    across, chunks = sections.across, sections.chunks
    fine = np.linspace(-20, 20, 801) * fit.profile.fwhm
    area = np.trapezoid(fit.profile(fine), fine)
    # The sky holds a little of the trail, and the aperture misses a little: the model gives both.
    model = fit.profile(across - fit.centre)
    in_aperture = subtract_sky(model[None], across)[0] * aperture
    covered = ~np.isnan(chunks) @ in_aperture
    covered[covered <= 0.5 * in_aperture.sum()] = np.nan
    flux = area * (nan_to_zero(chunks) @ aperture) / covered
    good = ~np.isnan(flux)
    if good.sum() < 2:
        return np.zeros(len(flux)), np.inf
    flux = np.interp(np.arange(len(flux)), np.flatnonzero(good), flux[good])
    error = estimate_error_of_mean(flux[good])

    # A star on the trail, or beside it, shows in one or two chunks only.
    smooth = ndimage.median_filter(flux, size=5, mode="mirror")
    tolerance = 3 * error * np.sqrt(good.sum()) + 0.1 * np.abs(smooth)
    flux = np.where(np.abs(flux - smooth) > tolerance, smooth, flux)

    correction = abs(1 - in_aperture.sum() * (across[1] - across[0]) / area) + MODEL_ERROR
    return flux, max(float(np.hypot(error, 0.5 * correction * flux.mean())), 1e-6)


def estimate_error_of_mean(values: np.ndarray) -> float:
    """Estimate it from the steps between neighbours, so that a trail's slow changes don't count as noise."""
    return 1.1 * robust_std(np.diff(values)) / np.sqrt(2 * len(values))
