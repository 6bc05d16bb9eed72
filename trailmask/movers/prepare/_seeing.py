"""The seeing and transparency of each frame of a series."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trailmask.imaging import weighted_median
from trailmask.movers.prepare._psf import estimate_psf, moffat_psf, psf_radius, star_weights
from trailmask.movers.prepare._stars import cut_out_stars, select_point_sources

_DEFAULT_FWHM = 3.0  # pixels
_POOR_SEEING_QUANTILE = 0.8  # the PSFs are cut large enough for this fraction of the frames


class Seeing(NamedTuple):
    """The result of `measure_seeing`."""

    psfs: np.ndarray  # (frame, side, side), each of unit sum
    fwhm: float  # the median, in pixels
    flux_scales: np.ndarray  # (frame,) factors to the first frame's flux, or NaN without stars
    is_guess: bool = False  # neither the stars nor the user gave the FWHM


def measure_seeing(
    images: Iterable[np.ndarray], positions: np.ndarray, *, fwhm: float | None = None
) -> Seeing:
    """Measure each frame's PSF and flux scale from its stars.

    Parameters
    ----------
    images : iterable of `~numpy.ndarray`
        Aligned frames, with NaN for missing pixels. Only one is needed at a time.
    positions : (star, xy) `~numpy.ndarray`
        In pixels, brightest first.
    fwhm : float, optional
        In pixels. If given, every frame gets a Moffat PSF of this width.

    Returns
    -------
    `Seeing`
    """
    frames = [cut_out_stars(image, positions) for image in images]
    selected = select_point_sources(frames)
    with_stars = np.flatnonzero(selected.any(axis=1))
    flux_scales = np.full(len(frames), np.nan)
    if fwhm or not len(with_stars):
        assumed = fwhm or _DEFAULT_FWHM
        psf = moffat_psf(fwhm=assumed, radius=psf_radius(assumed))
        return Seeing(np.array([psf] * len(frames)), assumed, flux_scales, is_guess=not fwhm)

    fwhms = [np.median(frames[index].fwhms[selected[index]]) for index in with_stars]
    median_fwhm = float(np.median(fwhms))
    radius = psf_radius(float(np.quantile(fwhms, _POOR_SEEING_QUANTILE)))
    psfs = np.array([moffat_psf(fwhm=median_fwhm, radius=radius)] * len(frames))
    fluxes = np.full(selected.shape, np.nan)
    for index in with_stars:
        psfs[index], fluxes[index] = estimate_psf(frames[index], selected[index], radius=radius)
        ratios = fluxes[with_stars[0]] / fluxes[index]
        common = np.isfinite(ratios)
        if common.any():
            flux_scales[index] = weighted_median(ratios[common], star_weights(frames[index].snrs[common]))
    return Seeing(psfs, median_fwhm, flux_scales)
