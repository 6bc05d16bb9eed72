"""Statistics over the frames of a cube, ignoring NaN."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from astropy.stats import mad_std

Statistic = str | Callable[..., np.ndarray]
_MAD_TO_SIGMA = 1.482602218505602
_NAMES: dict[Callable, str] = {
    function: name
    for name in ("mean", "median", "std")
    for function in (getattr(np, name), getattr(np, f"nan{name}"), getattr(np.ma, name))
} | {mad_std: "mad_std"}


def count_valid(cube: np.ndarray) -> np.ndarray:
    return len(cube) - np.isnan(cube).sum(axis=0, dtype=np.int32)


def cube_statistic(cube: np.ndarray, which: Statistic) -> np.ndarray:
    """A statistic over the frames, ignoring NaN: numpy's own NaN functions are several times slower."""
    which = which if isinstance(which, str) else _NAMES.get(which, which)
    if callable(which):
        return np.ma.filled(which(np.ma.masked_invalid(cube), axis=0), np.nan)
    if which == "mean":
        mean = cube.mean(axis=0)
        if (gaps := np.isnan(mean)).any():
            few = cube[:, gaps]
            with np.errstate(invalid="ignore"):
                mean[gaps] = np.nansum(few, axis=0) / count_valid(few)
        return mean
    if which == "std":
        return np.sqrt(cube_statistic(np.square(cube - cube_statistic(cube, "mean")), "mean"))
    if which == "median":
        return _median(cube)
    if which == "mad_std":
        return _MAD_TO_SIGMA * _median(np.abs(cube - _median(cube)))
    raise ValueError(
        f"Got the statistic {which!r}; expected a function, 'mean', 'median', 'std' or 'mad_std'."
    )


def _median(cube: np.ndarray) -> np.ndarray:
    ordered = np.ascontiguousarray(cube.reshape(len(cube), -1).T) if len(cube) > 1 else cube.reshape(-1, 1)
    ordered = np.sort(ordered, axis=1)
    count, starts = count_valid(cube).ravel(), np.arange(0, ordered.size, len(cube))
    lower, upper = (ordered.ravel()[starts + np.maximum(middle, 0) // 2] for middle in (count - 1, count))
    return ((lower + upper) / 2).reshape(cube.shape[1:])
