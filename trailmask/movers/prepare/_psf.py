"""Build a frame's point-spread function from its stars, and render it as a moving source."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import fft

from trailmask.imaging import MoffatProfile, weighted_median
from trailmask.movers.prepare._stars import CUTOUT_RADIUS, StarCutouts

_PSF_RADIUS = 2.6  # FWHM; fluxes are the light within it
_LANCZOS_MARGIN = 4  # pixels of a cutout that recentring needs around the PSF
_MIN_EMPIRICAL_SNR = 250  # of all stars together; with less, a smooth model is nearer the truth
_MAX_WEIGHTED_SNR = 100  # above it, a star's errors are no longer those of the noise
_MOFFAT_BETA = 3.5  # typical of seeing
_MOFFAT_FWHM = 0.9  # of the FWHM of the Gaussian that fits it best


def estimate_psf(stars: StarCutouts, selected: np.ndarray, *, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Build the PSF of one frame.

    Parameters
    ----------
    stars : `StarCutouts`
    selected : (star,) `~numpy.ndarray`
        Which stars to use; at least one.
    radius : int
        Of the PSF, in pixels.

    Returns
    -------
    psf : (2 radius + 1, 2 radius + 1) `~numpy.ndarray`
        Of unit sum.
    fluxes : (star,) `~numpy.ndarray`
        By PSF photometry, with NaN for stars that weren't selected.
    """
    pairs = zip(stars.stamps[selected], stars.centroids[selected])
    stamps = np.array([_recentre(stamp, centroid, radius) for stamp, centroid in pairs])
    psf = moffat_psf(fwhm=float(np.median(stars.fwhms[selected])), radius=radius)
    snrs = stars.snrs[selected]
    weights = star_weights(snrs)
    if weights.sum() > _MIN_EMPIRICAL_SNR**2 or snrs.max() > _MIN_EMPIRICAL_SNR:
        normalised = np.moveaxis(stamps, 0, -1) / _fit_fluxes(stamps, psf)
        # A median leaves out the stars' neighbours.
        psf = weighted_median(normalised, weights) * _taper(radius)
        psf /= psf.sum()
    fluxes = np.full(len(selected), np.nan)
    fluxes[selected] = _fit_fluxes(stamps, psf)
    return psf.astype(np.float32), fluxes


def star_weights(snrs: np.ndarray) -> np.ndarray:
    """Return the inverse relative variance of stars with these S/N."""
    return np.minimum(snrs, _MAX_WEIGHTED_SNR) ** 2


def psf_radius(fwhm: float) -> int:
    """Return the radius of the PSF for a seeing, both in pixels."""
    return min(int(np.ceil(_PSF_RADIUS * fwhm)) + 1, CUTOUT_RADIUS - _LANCZOS_MARGIN)


def moffat_psf(*, fwhm: float, radius: int) -> np.ndarray:
    """Return the Moffat PSF of unit sum that a Gaussian of this FWHM fits best. Sizes are in pixels."""
    profile = MoffatProfile(_MOFFAT_FWHM * fwhm, beta=_MOFFAT_BETA)
    psf = profile(_radii(radius)) * _taper(radius)
    return (psf / psf.sum()).astype(np.float32)


def render_psf(psfs: np.ndarray, positions: np.ndarray, smears: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shift each PSF to a position and smear it along a line, both exactly, in Fourier space.

    Parameters
    ----------
    psfs : (frame, side, side) `~numpy.ndarray`
    positions, smears : (frame, xy) `~numpy.ndarray`
        The centre of each source, and its motion during the exposure, in pixels.

    Returns
    -------
    stamps : (frame, row, column) `~numpy.ndarray`
    corners : (frame, xy) `~numpy.ndarray`
        The pixel of the frame on which each stamp starts.
    """
    margin = int(np.abs(smears).max() / 2) + 1
    side = psfs.shape[-1] + 2 * margin
    corners = np.rint(positions).astype(int) - side // 2
    shifts = positions - corners - side // 2 + margin
    x, y = shifts.T[..., None, None]
    dx, dy = smears.T[..., None, None]
    fx = fft.rfftfreq(side)
    fy = fft.fftfreq(side)[:, None]
    transfer = np.exp(-2j * np.pi * fx * x) * np.exp(-2j * np.pi * fy * y) * np.sinc(fx * dx + fy * dy)
    stamps = fft.irfft2(fft.rfft2(psfs, s=(side, side)) * transfer, s=(side, side))
    return stamps.astype(np.float32), corners


def _recentre(stamp: np.ndarray, centroid: np.ndarray, radius: int) -> np.ndarray:
    side = 2 * radius + 1
    translation = np.c_[np.eye(2), radius - centroid]
    return cv2.warpAffine(stamp, translation, (side, side), flags=cv2.INTER_LANCZOS4)


def _fit_fluxes(stamps: np.ndarray, psf: np.ndarray) -> np.ndarray:
    return np.tensordot(stamps, psf, axes=2) / (psf * psf).sum()


def _radii(radius: int) -> np.ndarray:
    steps = np.arange(-radius, radius + 1)
    return np.hypot(steps, steps[:, None])


def _taper(radius: int) -> np.ndarray:
    """A disc whose edge falls to zero over two pixels."""
    return np.clip((radius + 0.5 - _radii(radius)) / 2, 0, 1)
