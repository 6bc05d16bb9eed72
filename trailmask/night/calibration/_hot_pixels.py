"""Find hot pixels in the lights themselves, for a night without darks, and replace them."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor

import cv2
import numpy as np

from trailmask.imaging import MAD_TO_STD, nan_to_zero, nanmedian
from trailmask.night.calibration._exposure import measure_noise, split_colours
from trailmask.night.calibration._extrema import ExtremaMean

MAX_SAMPLED_FRAMES = 5
_BACKGROUND_SIZE = 5  # pixels of one colour; the most that OpenCV's median takes in floats
_THRESHOLD = 5.0  # sigmas
_STAR_THRESHOLD = (
    30.0  # sigmas: bright enough that a neighbour's fraction of the peak is known to a few percent
)
_NEIGHBOUR_SIGMA = 1.0  # by which a hot pixel's neighbours must fall short of a star's
# A neighbour's value over the peak's:
_MAX_CROSSTALK = 0.06  # of a hot pixel
_SHARPEST_STAR = 0.12  # at a FWHM of one pixel
_MAX_STAR_RATIO = 0.5  # at a FWHM of two; more would take the peaks off the best frames' stars
_MIN_PERSISTENCE = 0.25  # of a hot pixel's median, in its faintest frame
_STAR_PERCENTILE = 10
_NOISE_RADIUS = 3  # pixels
_RING = np.array([offset for offset in np.ndindex(3, 3) if offset != (1, 1)]) - 1


def compute_excess(pixels: np.ndarray, *, is_bayer: bool) -> np.ndarray:
    """Return a (rows, columns) frame less the median of each pixel's neighbours of its own colour."""
    excess = nan_to_zero(pixels)
    step = 2 if is_bayer else 1
    for row, column in np.ndindex(step, step):
        channel = excess[row::step, column::step]
        channel -= cv2.medianBlur(np.ascontiguousarray(channel), _BACKGROUND_SIZE)
    return excess


def find_hot_pixels(
    excesses: Iterable[np.ndarray], n_frames: int, pool: Executor, *, is_bayer: bool
) -> tuple[np.ndarray, ...]:
    """Find the pixels that stand out in most frames, and more sharply than any star.

    Parameters
    ----------
    excesses : iterable of (rows, columns) ndarray
        From `compute_excess`, for frames from all through the night.
    n_frames : int
        How many there are: 3 or 5.
    pool : `~concurrent.futures.Executor`
    is_bayer : bool

    Returns
    -------
    rows, columns : ndarray of int
    """
    median = ExtremaMean(n_frames // 2, pool)
    star_ratios = []
    lowest = None
    for excess in excesses:
        star_ratios.append(_measure_star_ratio(excess, is_bayer=is_bayer))
        lowest = excess.copy() if lowest is None else np.minimum(lowest, excess, out=lowest)
        median.add(excess)
    assert lowest is not None
    fixed = median.finish()
    star_ratio = min(star_ratios)

    noise = _measure_highest_noise(fixed)
    if not noise > 0:
        return ()
    rows, columns = np.nonzero(fixed > _THRESHOLD * noise)
    peaks = fixed[rows, columns]
    neighbours = _measure_neighbours(fixed, rows, columns, is_bayer=is_bayer)
    # Noise alone lifts the second brightest of eight by about one sigma.
    limit = np.minimum(star_ratio * peaks / 2 + noise, star_ratio * peaks - _NEIGHBOUR_SIGMA * noise)
    is_sharp = neighbours < limit
    # Where stars overlap in only some of the frames, their median can be sharp too.
    is_sharp &= lowest[rows, columns] > _MIN_PERSISTENCE * peaks
    rows = rows[is_sharp]
    columns = columns[is_sharp]

    # On a galaxy or a foreground, the noise is higher than the sky's.
    offsets = np.indices((2 * _NOISE_RADIUS + 1,) * 2).reshape(2, -1).T - _NOISE_RADIUS
    local_noise = MAD_TO_STD * nanmedian(np.abs(_gather(fixed, rows, columns, offsets)))
    is_hot = peaks[is_sharp] > _THRESHOLD * local_noise
    return rows[is_hot], columns[is_hot]


def replace_pixels(pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray, *, is_bayer: bool) -> None:
    """Give pixels the median of their eight nearest neighbours of the same colour, in place."""
    pixels[rows, columns] = nanmedian(_gather(pixels, rows, columns, _RING * (2 if is_bayer else 1)))


def _measure_highest_noise(image: np.ndarray) -> float:
    return max(map(measure_noise, split_colours(image)))


def _measure_star_ratio(excess: np.ndarray, *, is_bayer: bool) -> float:
    """How bright the neighbours of the sharpest stars' peaks are."""
    noise = _measure_highest_noise(excess)
    if not noise > 0:
        return _SHARPEST_STAR
    rows, columns = np.nonzero(excess > _STAR_THRESHOLD * noise)
    ratios = _measure_neighbours(excess, rows, columns, is_bayer=is_bayer) / excess[rows, columns]
    ratios = ratios[(ratios > _MAX_CROSSTALK) & (ratios < 1)]
    if not len(ratios):
        return _SHARPEST_STAR
    return float(np.clip(np.percentile(ratios, _STAR_PERCENTILE), _SHARPEST_STAR, _MAX_STAR_RATIO))


def _measure_neighbours(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, *, is_bayer: bool
) -> np.ndarray:
    """The second brightest of the eight neighbours, so that a pair of hot pixels counts."""
    # Through a narrow filter, a star shows in only one colour of a Bayer pattern.
    steps = (1, 2) if is_bayer else (1,)
    rings = [np.sort(_gather(image, rows, columns, _RING * step), axis=1) for step in steps]
    return np.max([ring[:, -2] for ring in rings], axis=0)


def _gather(image: np.ndarray, rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The (pixel, offset) values around some pixels. Beyond an edge, the opposite neighbour stands in."""
    indices = []
    for centres, shifts, length in zip((rows, columns), offsets.T, image.shape):
        index = centres[:, None] + shifts
        is_outside = (index < 0) | (index >= length)
        indices.append(np.where(is_outside, index - 2 * shifts, index).clip(0, length - 1))
    return image[tuple(indices)]
