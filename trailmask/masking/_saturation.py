"""Find the saturated pixels of a trail, under which nothing is left to recover."""

from __future__ import annotations

import numpy as np

from trailmask.imaging import Band, nanmedian

_MIN_TIES = 3  # pixels at the very same highest value, which noise would not give
_RINGING = 0.03  # of the range from the sky to saturation; JPEG scatters saturated pixels so far down
_TOP_WIDTH = 0.3  # FWHM from the centre line; a seeing profile has fallen by a fifth there
_MAX_TOP_FALL = 0.05  # of the peak; a profile that has fallen less is flat
_SAMPLED_ROWS = 500  # of a frame; enough to meet its saturated stars
_MIN_PLATEAU = 30  # pixels on the centre line, more than a saturated star has
_VIGNETTING = 0.6  # a flat field leaves the saturation level above this fraction of the highest value


def measure_maximum(plane: np.ndarray, bad: np.ndarray) -> float:
    """Return about the highest value of a 2-D plane, leaving out `bad`, infinite and lone hot pixels."""
    rows = slice(None, None, 1 + len(plane) // _SAMPLED_ROWS)
    sample = np.where(np.isfinite(plane[rows]) & ~bad[rows], plane[rows], -np.inf)
    return float(np.minimum(sample[:, 1:], sample[:, :-1]).max(initial=-np.inf))


def find_saturated(values: np.ndarray, band: Band, fwhm: float, frame_maximum: float) -> np.ndarray:
    """Find the pixels of a band that are saturated, in a raw frame or a calibrated one.

    Parameters
    ----------
    values : `~numpy.ndarray`
        The value of each pixel of the band, all of one colour. NaN values are left out.
    band : `~trailmask.imaging.Band`
        The pixels on and beside a trail.
    fwhm : float
        The trail's width, in pixels.
    frame_maximum : float
        As from `measure_maximum`.

    Returns
    -------
    `~numpy.ndarray`
        Boolean, with a value per pixel of the band.
    """
    saturated = np.zeros(len(values), bool)
    if np.isnan(values).all():
        return saturated
    sky = nanmedian(values)
    height = values - sky
    peak = np.nanmax(height)
    near_limit = height > _VIGNETTING * (frame_maximum - sky)
    if np.count_nonzero(height == peak) >= _MIN_TIES:
        saturated = near_limit & (height >= (1 - _RINGING) * peak)

    # Darks and flats give each pixel a limit of its own, but the top of the profile stays flat.
    distance = np.abs(band.across) / fwhm
    centre = height[near_limit & (distance < _TOP_WIDTH / 3)]
    shoulders = height[near_limit & (np.abs(distance - _TOP_WIDTH) < _TOP_WIDTH / 3)]
    is_plateau = len(shoulders) > len(centre) > _MIN_PLATEAU
    if is_plateau and np.median(shoulders) > (1 - _MAX_TOP_FALL) * np.median(centre):
        saturated |= near_limit & (distance < _TOP_WIDTH)
    return saturated
