"""Robust statistics that ignore NaN, and are quick on small arrays."""

from __future__ import annotations

import numpy as np


def nan_to_zero(values: np.ndarray) -> np.ndarray:
    """A copy with 0 for NaN: several times faster than `numpy.nan_to_num`."""
    result = values.copy()
    result[values != values] = 0
    return result


def nanquantiles(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Quantiles of the last axis, ignoring NaN: many times faster than `numpy.nanquantile`."""
    ordered = np.sort(values, axis=-1)
    rows = ordered.reshape(-1, ordered.shape[-1])
    result = rows[:, (ranks * rows.shape[1]).astype(int)]
    if len(gaps := np.flatnonzero(np.isnan(rows[:, -1]))):
        count = rows.shape[1] - np.isnan(rows[gaps]).sum(axis=1, keepdims=True)
        result[gaps] = rows[gaps[:, None], (ranks * count).astype(int)]
    return result.reshape(*ordered.shape[:-1], len(ranks))


def nanmedian(values: np.ndarray) -> np.ndarray:
    if values.ndim == 1 and (count := np.count_nonzero(values == values)):
        ordered = np.sort(values)
        return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    middles = nanquantiles(values, np.array([0.4999, 0.5]))
    return (middles[..., 0] + middles[..., 1]) / 2


def robust_std(values: np.ndarray) -> float:
    """A robust standard deviation, ignoring NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 0.0
    deviations = np.abs(values - nanmedian(values))
    limit = 3 * 1.4826 * nanmedian(deviations)
    near = deviations[deviations <= limit].astype(float)
    return float(np.square(near).sum() / len(near)) ** 0.5 / 0.9866


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the last axis. `numpy.quantile` takes weights too, but loops over the rows in Python."""
    order = np.argsort(values, axis=-1)
    passed = np.take_along_axis(np.broadcast_to(weights, values.shape), order, axis=-1).cumsum(axis=-1)
    middle = np.take_along_axis(order, (passed >= passed[..., -1:] / 2).argmax(axis=-1)[..., None], axis=-1)
    return np.take_along_axis(values, middle, axis=-1)[..., 0]
