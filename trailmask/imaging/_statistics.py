"""Robust statistics that ignore NaN.

numpy's NaN functions loop over rows in Python and warn of empty ones, so these are built on one sort.
"""

from __future__ import annotations

import numpy as np

MAD_TO_STD = 1.482602218505602  # for a normal distribution
_NOISE_ROWS = 64  # enough to measure a correlation to within 0.01
_CLIP_SIGMA = 3
_CLIPPED_STD = 0.9866  # the standard deviation of a unit normal distribution that is clipped there
_MIDDLE_QUANTILES = np.array([0.5 - 1e-12, 0.5])  # both middle values of an even count; the one of an odd


def nan_to_zero(values: np.ndarray) -> np.ndarray:
    """Return a copy with 0 for NaN. Unlike `numpy.nan_to_num`, it leaves infinities as they are."""
    result = values.copy()
    result[np.isnan(values)] = 0
    return result


def nanquantiles(values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return quantiles of the last axis, without interpolating between values.

    Parameters
    ----------
    values : (..., N) `~numpy.ndarray`
        A row that is all NaN gives NaN.
    fractions : (M,) `~numpy.ndarray`
        From 0 up to, but not including, 1.

    Returns
    -------
    (..., M) `~numpy.ndarray`
    """
    ordered = np.sort(values, axis=-1)  # NaN sorts last
    rows = ordered.reshape(-1, ordered.shape[-1])
    size = rows.shape[1]
    result = rows[:, (fractions * size).astype(int)]
    incomplete = np.flatnonzero(np.isnan(rows[:, -1]))
    if len(incomplete):
        counts = size - np.isnan(rows[incomplete]).sum(axis=1, keepdims=True)
        result[incomplete] = rows[incomplete[:, None], (fractions * counts).astype(int)]
    return result.reshape(*ordered.shape[:-1], len(fractions))


def nanmedian(values: np.ndarray) -> np.ndarray:
    """Return the median of the last axis of (..., N) values, or NaN where all of them are NaN."""
    if values.ndim == 1:
        count = len(values) - np.count_nonzero(np.isnan(values))
        if count:
            ordered = np.sort(values)
            return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    middles = nanquantiles(values, _MIDDLE_QUANTILES)
    return (middles[..., 0] + middles[..., 1]) / 2


def robust_std(values: np.ndarray) -> float:
    """Return the standard deviation of all values, after clipping once at 3σ by their median deviation.

    It is 0 for fewer than two values.
    """
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 0.0
    deviations = np.abs(values - nanmedian(values))
    limit = _CLIP_SIGMA * MAD_TO_STD * nanmedian(deviations)
    kept = deviations[deviations <= limit].astype(float)
    variance = float(np.square(kept).sum() / len(kept))
    return variance**0.5 / _CLIPPED_STD


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted median of the last axis of (..., N) values. `weights` broadcast against them.

    `numpy.quantile` takes weights too, but loops over the rows in Python.
    """
    order = np.argsort(values, axis=-1)
    weights = np.broadcast_to(weights, values.shape)
    cumulative = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1)
    rank = (cumulative >= cumulative[..., -1:] / 2).argmax(axis=-1, keepdims=True)
    index = np.take_along_axis(order, rank, axis=-1)
    return np.take_along_axis(values, index, axis=-1)[..., 0]


def correlate_noise(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of the pixel noise of two (rows, columns) images of one shape.

    It is near 1 for two versions of one exposure, and near 0 for two exposures of one scene. It is 1 if
    they have no noise to compare.
    """
    step = max(1, len(first) // _NOISE_ROWS)
    # Second differences leave out the sky, and their signs give a star no more say than any other pixel.
    agreement = np.sign(np.diff(first[::step], n=2)) * np.sign(np.diff(second[::step], n=2))
    agreement = agreement[np.abs(agreement) == 1]
    if not len(agreement):
        return 1.0
    return float(np.sin(np.pi / 2 * agreement.mean()))  # from the signs' correlation to the values'
