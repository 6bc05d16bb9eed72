"""Cut out and choose the stars from which each frame's PSF is built."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.imaging import gaussian, nan_to_zero, nanmedian, robust_std
from trailmask.series import measure_stars

CUTOUT_RADIUS = 24  # pixels
_TRIAL_FWHMS = np.geomspace(1, 20, 61)  # pixels, 5% apart
_MAX_STARS = 120
_MIN_SNR = 8
_SKY_RADIUS = 0.8 * CUTOUT_RADIUS  # the sky is measured beyond it
_CORE_RADIUS = 7  # pixels; a star with a missing pixel this close is not used
_CENTROID_FWHM = 4.2  # pixels, of the centroid's window
_MAX_CENTROID_SHIFT = 2  # pixels; beyond it the centroid has run to a neighbour
_MAX_VOTE = 40  # S/N; a few saturated stars must not outvote the rest
_LOCUS_TOLERANCE = 0.11  # in ln FWHM, among the stars' medians over the series
_FRAME_TOLERANCE = 0.2  # in ln FWHM, within one frame


class StarCutouts(NamedTuple):
    """The series' stars in one frame."""

    stamps: np.ndarray  # (star, row, column), less the sky
    centroids: np.ndarray  # (star, xy) within the stamps
    fwhms: np.ndarray  # pixels
    snrs: np.ndarray  # NaN for a star that the frame doesn't show


def cut_out_stars(image: np.ndarray, positions: np.ndarray) -> StarCutouts:
    """Cut out and measure the stars near (n, 2) positions, which are sorted brightest first."""
    # Step through the list, since the brightest may all be saturated.
    positions = positions[:: 1 + len(positions) // (2 * _MAX_STARS)][:_MAX_STARS]
    steps = np.arange(-CUTOUT_RADIUS, CUTOUT_RADIUS + 1)
    centres = np.rint(positions).astype(int)
    x = centres[:, 0, None, None] + steps
    y = centres[:, 1, None, None] + steps[:, None]
    height, width = image.shape
    stamps = image[y.clip(0, height - 1), x.clip(0, width - 1)]
    stamps[(x < 0) | (y < 0) | (x >= width) | (y >= height)] = np.nan

    radii = np.hypot(steps, steps[:, None])
    sky = stamps[:, radii > _SKY_RADIUS]
    background = nanmedian(sky)
    stamps -= background[:, None, None]
    noise = max(robust_std((sky - background[:, None])[:, ::9].ravel()), 1e-30)
    usable = ~np.isnan(stamps[:, radii < _CORE_RADIUS]).any(axis=1)
    stamps = nan_to_zero(stamps)

    centroids = _centroid(stamps)
    usable &= np.hypot(*(centroids - CUTOUT_RADIUS).T) < _MAX_CENTROID_SHIFT

    # The matched filter that responds most gives the width.
    pixels = steps + CUTOUT_RADIUS
    x_filters = _trial_filters(pixels - centroids[:, :1])
    y_filters = _trial_filters(pixels - centroids[:, 1:])
    responses = ((y_filters @ stamps) * x_filters).sum(axis=-1) / noise
    snrs = np.where(usable, responses.max(axis=1), np.nan)
    return StarCutouts(stamps, centroids, _TRIAL_FWHMS[responses.argmax(axis=1)], snrs)


def select_point_sources(frames: list[StarCutouts]) -> np.ndarray:
    """Choose the sources that persist and have the commonest width, as a (frame, star) boolean array.

    Galaxies and saturated stars are wider, and hot pixels narrower.
    """
    snrs = np.array([frame.snrs for frame in frames])
    detected = snrs > _MIN_SNR
    if not detected.any():
        return detected
    log_fwhms = np.log(np.where(detected, [frame.fwhms for frame in frames], np.nan))
    median_snr = nanmedian(snrs.T)
    median_width = nanmedian(log_fwhms.T)
    similar = np.abs(median_width - median_width[:, None]) < _LOCUS_TOLERANCE
    similar &= median_snr > _MIN_SNR
    votes = similar @ np.minimum(nan_to_zero(median_snr), _MAX_VOTE)
    stellar_locus = similar[votes.argmax()]
    log_fwhms[:, ~stellar_locus] = np.nan
    return np.abs(log_fwhms - nanmedian(log_fwhms)[:, None]) < _FRAME_TOLERANCE


def _centroid(stamps: np.ndarray) -> np.ndarray:
    """Windowed centroids, with the stamps laid in one column so that one call serves all."""
    count, side, _ = stamps.shape
    corners = np.column_stack([np.zeros(count), np.arange(count) * side])
    found = measure_stars(stamps.reshape(-1, side), corners + CUTOUT_RADIUS, fwhm=_CENTROID_FWHM)
    return np.nan_to_num(found.positions - corners)


def _trial_filters(offsets: np.ndarray) -> np.ndarray:
    """Gaussians of unit norm, as (star, width, pixel)."""
    scaled = (np.nan_to_num(offsets)[:, None] / _TRIAL_FWHMS[:, None]).astype(np.float32)
    # Farther wings would be denormal numbers, which are slow.
    profiles = gaussian(np.minimum(np.abs(scaled), 7**0.5), fwhm=1)
    return profiles / np.linalg.norm(profiles, axis=-1, keepdims=True)
