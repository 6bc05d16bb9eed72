"""Reject outliers from a cube of frames, by setting them to NaN. Values already NaN take no part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from astropy.stats import mad_std

Statistic = str | Callable[..., np.ndarray]
_MAD_TO_SIGMA = 1.482602218505602
_NAMES: dict[Callable, str] = {
    function: name
    for name in ("mean", "median", "std")
    for function in (getattr(np, name), getattr(np, f"nan{name}"), getattr(np.ma, name))
} | {mad_std: "mad_std"}


@dataclass(frozen=True)
class SigmaClip:
    """With `floored`, the deviation is never taken for less than the sky's, as a few frames can suggest."""

    low: float | None = 3
    high: float | None = 3
    centre: Statistic = "mean"
    deviation: Statistic = "std"
    rounds: int | None = 1
    floored: bool = False

    def __call__(self, cube: np.ndarray, sky_sigma: np.ndarray) -> None:
        for _ in range(self.rounds or len(cube)):
            offsets = cube - statistic(cube, self.centre)
            if self.floored:
                # The deviation can only clear a value, so few pixels need it.
                outliers = self._beyond(offsets, sky_sigma)
                suspects = outliers.any(axis=0)
                deviation = statistic(cube[:, suspects], self.deviation)
                outliers[:, suspects] &= self._beyond(offsets[:, suspects], deviation)
            else:
                outliers = self._beyond(offsets, statistic(cube, self.deviation))
            if not outliers.any():
                break
            cube[outliers] = np.nan

    def _beyond(self, offsets: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        return (offsets < -(self.low or 3) * deviation) | (offsets > (self.high or 3) * deviation)


@dataclass(frozen=True)
class ExtremaClip:
    low: int
    high: int

    def __call__(self, cube: np.ndarray, sky_sigma: np.ndarray) -> None:
        count = counts(cube)
        # Where masks have left too few frames, the middle ones stay.
        spare = np.where(count < len(cube), np.maximum(count - 1, 0) // 2, len(cube))
        short = count <= self.low + self.high
        low, high = (np.where(short, np.minimum(wanted, spare), wanted) for wanted in (self.low, self.high))
        ranks = np.arange(len(cube)).reshape(-1, *[1] * (cube.ndim - 1))
        outliers = np.empty(cube.shape, bool)
        np.put_along_axis(outliers, np.argsort(cube, axis=0), (ranks < low) | (ranks >= count - high), axis=0)
        cube[outliers] = np.nan


def counts(cube: np.ndarray) -> np.ndarray:
    return len(cube) - np.isnan(cube).sum(axis=0, dtype=np.int32)


def statistic(cube: np.ndarray, which: Statistic) -> np.ndarray:
    """A statistic over the frames, ignoring NaN: numpy's own NaN functions are several times slower."""
    which = which if isinstance(which, str) else _NAMES.get(which, which)
    if callable(which):
        return np.ma.filled(which(np.ma.masked_invalid(cube), axis=0), np.nan)
    if which == "mean":
        mean = cube.mean(axis=0)
        if (gaps := np.isnan(mean)).any():
            few = cube[:, gaps]
            with np.errstate(invalid="ignore"):
                mean[gaps] = np.nansum(few, axis=0) / counts(few)
        return mean
    if which == "std":
        return np.sqrt(statistic(np.square(cube - statistic(cube, "mean")), "mean"))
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
    count, starts = counts(cube).ravel(), np.arange(0, ordered.size, len(cube))
    lower, upper = (ordered.ravel()[starts + np.maximum(middle, 0) // 2] for middle in (count - 1, count))
    return ((lower + upper) / 2).reshape(cube.shape[1:])
