"""Each frame's point-spread function, from its own stars."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
import sep
from scipy import fft

from trailmask.imaging import MoffatProfile, nan_to_zero, nanmedian, robust_std, weighted_median

USUAL_FWHM = 3.0
_WIDTHS = np.geomspace(1, 20, 61)
_HALF_BOX = 24
_MOST_STARS = 120
_LEAST_SNR = 8
_RADIUS = 2.6  # of a PSF, in FWHM; fluxes are the light within it
_AMPLE_SNR = 250  # of all stars together; with less, a smooth model is nearer the truth than their mean


class Stars(NamedTuple):
    """What one frame shows of the series' stars. NaN marks those that it doesn't."""

    pictures: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    snrs: np.ndarray


def stars_in(image: np.ndarray, positions: np.ndarray) -> Stars:
    # The brightest may all be saturated.
    positions = positions[:: 1 + len(positions) // (2 * _MOST_STARS)][:_MOST_STARS]
    steps = np.arange(-_HALF_BOX, _HALF_BOX + 1)
    x, y = (np.rint(axis).astype(int)[:, None, None] for axis in positions.T)
    x, y = x + steps, y + steps[:, None]
    pictures = image[y.clip(0, len(image) - 1), x.clip(0, image.shape[1] - 1)]
    pictures[(x < 0) | (y < 0) | (x >= image.shape[1]) | (y >= len(image))] = np.nan
    radii = np.hypot(steps, steps[:, None])
    sky = pictures[:, radii > 0.8 * _HALF_BOX]
    level = nanmedian(sky)
    pictures -= level[:, None, None]
    noise = max(robust_std((sky - level[:, None])[:, ::9].ravel()), 1e-30)
    whole = ~np.isnan(pictures[:, radii < 7]).any(axis=1)
    pictures = nan_to_zero(pictures)

    tops = np.arange(len(pictures)) * len(steps)
    strip = pictures.reshape(-1, len(steps)) if len(pictures) else np.zeros((1, 1))
    x, y, _ = sep.winpos(strip, np.full(len(tops), _HALF_BOX), tops + _HALF_BOX, 1.8)
    centres = np.column_stack([x, y - tops])
    whole &= np.hypot(*(centres - _HALF_BOX).T) < 2
    across, down = (_gaussians(steps + _HALF_BOX - axis[:, None]) for axis in centres.T)
    responses = ((down @ pictures) * across).sum(axis=-1) / noise
    snrs = np.where(whole, responses.max(axis=1), np.nan)
    return Stars(pictures, centres, _WIDTHS[responses.argmax(axis=1)], snrs)


def _gaussians(offsets: np.ndarray) -> np.ndarray:
    """Profiles of unit norm, as (star, width, pixel)."""
    squares = (np.nan_to_num(offsets)[:, None] / _WIDTHS[:, None]).astype(np.float32) ** 2
    profiles = np.exp(-2.773 * np.minimum(squares, 7))
    return profiles / np.linalg.norm(profiles, axis=-1, keepdims=True)


def true_stars(frames: list[Stars]) -> np.ndarray:
    """Which sources to use in each frame: those that last, and have the commonest width.

    Galaxies and saturated stars are wider, and hot pixels narrower.
    """
    snrs = np.array([frame.snrs for frame in frames])
    if not (snrs > _LEAST_SNR).any():
        return np.zeros(snrs.shape, bool)
    widths = np.log(np.where(snrs > _LEAST_SNR, [frame.widths for frame in frames], np.nan))
    snr, width = nanmedian(snrs.T), nanmedian(widths.T)
    alike = (np.abs(width - width[:, None]) < 0.11) & (snr > _LEAST_SNR)
    usual = alike[(alike @ np.minimum(nan_to_zero(snr), 40)).argmax()]
    widths[:, ~usual] = np.nan
    return np.abs(widths - nanmedian(widths)[:, None]) < 0.2


def psf_of(stars: Stars, chosen: np.ndarray, half_size: int) -> tuple[np.ndarray, np.ndarray]:
    """The PSF, and the flux of each star that went into it."""
    side, fwhm = 2 * half_size + 1, float(np.median(stars.widths[chosen]))
    pictures = np.array(
        [
            cv2.warpAffine(
                picture, np.c_[np.eye(2), half_size - centre], (side, side), flags=cv2.INTER_LANCZOS4
            )
            for picture, centre in zip(stars.pictures[chosen], stars.centres[chosen])
        ]
    )
    psf = model_psf(fwhm, half_size)
    heights = np.tensordot(pictures, psf, 2) / (psf * psf).sum()
    weights = np.minimum(stars.snrs[chosen], 100) ** 2
    if weights.sum() > _AMPLE_SNR**2 or stars.snrs[chosen].max() > _AMPLE_SNR:
        # A weighted median leaves out the stars' neighbours.
        psf = weighted_median(np.moveaxis(pictures, 0, -1) / heights, weights) * _taper(half_size)
        psf /= psf.sum()
    fluxes = np.full(len(chosen), np.nan)
    fluxes[chosen] = np.tensordot(pictures, psf, 2) / (psf * psf).sum()
    return psf.astype(np.float32), fluxes


def half_size_for(fwhm: float) -> int:
    return min(int(np.ceil(_RADIUS * fwhm)) + 1, _HALF_BOX - 4)


def model_psf(fwhm: float, half_size: int) -> np.ndarray:
    """A Moffat profile that a Gaussian of this FWHM fits best."""
    steps = np.arange(-half_size, half_size + 1)
    psf = MoffatProfile(0.9 * fwhm, 3.5)(np.hypot(steps, steps[:, None])) * _taper(half_size)
    return (psf / psf.sum()).astype(np.float32)


def _taper(half_size: int) -> np.ndarray:
    steps = np.arange(-half_size, half_size + 1)
    return np.clip((half_size + 0.5 - np.hypot(steps, steps[:, None])) / 2, 0, 1)


def drawn(psfs: np.ndarray, positions: np.ndarray, smears: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each PSF at its position, drawn out along its smear: the pictures, and their first (x, y) pixels."""
    margin = int(np.abs(smears).max() / 2) + 1
    side = psfs.shape[-1] + 2 * margin
    corners = np.rint(positions).astype(int) - side // 2
    (x, y), (dx, dy) = (
        (values.T[..., None, None]) for values in (positions - corners - side // 2 + margin, smears)
    )
    fx, fy = fft.rfftfreq(side), fft.fftfreq(side)[:, None]
    moved = np.exp(-2j * np.pi * fx * x) * np.exp(-2j * np.pi * fy * y) * np.sinc(fx * dx + fy * dy)
    return fft.irfft2(fft.rfft2(psfs, (side, side)) * moved, (side, side)).astype(np.float32), corners
