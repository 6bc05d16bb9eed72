"""Tell the colours of an undebayered frame apart, from its pixels alone."""

from __future__ import annotations

import numpy as np

# A pattern is a small square array that tiles the frame, and gives the colour number of each pixel.
NO_MOSAIC = np.zeros((1, 1), int)
BAYER = np.array([[0, 1], [2, 3]])  # the two greens count apart, so this serves all four orders
_XTRANS = np.array(
    [
        [1, 1, 0, 1, 1, 2],
        [1, 1, 2, 1, 1, 0],
        [2, 0, 1, 0, 2, 1],
        [1, 1, 2, 1, 1, 0],
        [1, 1, 0, 1, 1, 2],
        [0, 2, 1, 2, 0, 1],
    ]
)
PERIOD = 6  # pixels; every pattern repeats within it
_PATTERNS = [BAYER, *(np.roll(_XTRANS, shift, axis=(0, 1)) for shift in np.ndindex(PERIOD, PERIOD))]
_MIN_CHI_SQUARED = 50.0  # of the differences between colours; noise gives about 3
_MIN_CONTRAST = 0.25  # rms of those differences over the scatter within a colour; less can't be seen
_SAMPLE_SIDE = 40  # tiles of one period, along each side of a frame


def colour_numbers(pattern: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the colour number that a pattern gives to each of some pixels."""
    return pattern[rows % len(pattern), columns % len(pattern)]


def match_pattern(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Find the colour filter array that best explains some pixels' departures from a smooth image.

    Parameters
    ----------
    values : `~numpy.ndarray`
        The departures, 1-D and finite, in any unit.
    rows, columns : `~numpy.ndarray`
        Where each lies in the frame.

    Returns
    -------
    `~numpy.ndarray`
        `BAYER`, a shift of Fujifilm's X-Trans pattern, or `NO_MOSAIC`.
    """
    if not values.size:
        return NO_MOSAIC
    values = values.clip(*np.quantile(values, [0.02, 0.98])).astype(float)  # stars and hot pixels
    values -= values.mean()
    phases = rows % PERIOD * PERIOD + columns % PERIOD
    sums = np.bincount(phases, values, minlength=PERIOD**2)
    counts = np.bincount(phases, minlength=PERIOD**2)
    phase_rows, phase_columns = np.divmod(np.arange(PERIOD**2), PERIOD)

    def sum_explained_squares(pattern: np.ndarray) -> float:
        colours = colour_numbers(pattern, phase_rows, phase_columns)
        return np.sum(np.bincount(colours, sums) ** 2 / np.bincount(colours, counts).clip(min=1))

    # A one-way analysis of variance.
    best = max(_PATTERNS, key=sum_explained_squares)
    explained = sum_explained_squares(best)
    unexplained = max(values @ values - explained, 0)
    threshold = max(_MIN_CHI_SQUARED / values.size, _MIN_CONTRAST**2)
    return best if explained > threshold * unexplained else NO_MOSAIC


def find_sky_pattern(values: np.ndarray) -> np.ndarray:
    """Return the pattern, as from `match_pattern`, that shows in the sky of a mono or colour frame."""
    if values.ndim != 2 or min(values.shape) < PERIOD:
        return NO_MOSAIC
    indices = []
    for size in values.shape:
        count = size // PERIOD
        starts = np.arange(0, count, 1 + count // _SAMPLE_SIDE) * PERIOD
        indices.append(starts[:, None] + np.arange(PERIOD))
    rows, columns = np.broadcast_arrays(indices[0][:, None, :, None], indices[1][None, :, None, :])
    tiles = values[rows, columns].astype(float)
    finite = np.isfinite(tiles).all(axis=(2, 3))
    tiles = tiles[finite]
    tiles -= tiles.mean(axis=(1, 2), keepdims=True)
    return match_pattern(tiles.ravel(), rows[finite].ravel(), columns[finite].ravel())
