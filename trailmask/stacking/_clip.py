"""Reject outliers from a cube of frames, by setting them to NaN. Values already NaN take no part."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.imaging import Statistic, count_valid, cube_statistic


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
            offsets = cube - cube_statistic(cube, self.centre)
            if self.floored:
                # The deviation can only clear a value, so few pixels need it.
                outliers = self._beyond(offsets, sky_sigma)
                suspects = outliers.any(axis=0)
                deviation = cube_statistic(cube[:, suspects], self.deviation)
                outliers[:, suspects] &= self._beyond(offsets[:, suspects], deviation)
            else:
                outliers = self._beyond(offsets, cube_statistic(cube, self.deviation))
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
        count = count_valid(cube)
        # Where masks have left too few frames, the middle ones stay.
        spare = np.where(count < len(cube), np.maximum(count - 1, 0) // 2, len(cube))
        short = count <= self.low + self.high
        low, high = (np.where(short, np.minimum(wanted, spare), wanted) for wanted in (self.low, self.high))
        ranks = np.arange(len(cube)).reshape(-1, *[1] * (cube.ndim - 1))
        outliers = np.empty(cube.shape, bool)
        np.put_along_axis(outliers, np.argsort(cube, axis=0), (ranks < low) | (ranks >= count - high), axis=0)
        cube[outliers] = np.nan
