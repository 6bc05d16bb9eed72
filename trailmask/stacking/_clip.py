"""Reject outliers from a cube of frames, by setting them to NaN. Values already NaN take no part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from trailmask.imaging import Statistic, count_valid, cube_statistic

# Called with a (frame, plane, row, column) cube, and each frame's sky noise in a shape that broadcasts to it.
Clip: TypeAlias = Callable[[np.ndarray, np.ndarray], None]
_DEFAULT_SIGMA = 3.0  # what ccdproc, through astropy, makes of a threshold of None


@dataclass(frozen=True)
class SigmaClip:
    """Reject values that are too many deviations from the centre of their pixel's values.

    Attributes
    ----------
    low, high : float or None
        The thresholds, in deviations.
    centre, deviation : str or callable
        The statistics, as `~trailmask.imaging.cube_statistic` takes them.
    max_iterations : int or None
        None repeats until nothing more is rejected.
    sky_floor : bool
        Whether the deviation is never taken for less than the sky's, as a few frames can suggest.
    """

    low: float | None = _DEFAULT_SIGMA
    high: float | None = _DEFAULT_SIGMA
    centre: Statistic = "mean"
    deviation: Statistic = "std"
    max_iterations: int | None = 1
    sky_floor: bool = False

    def __call__(self, cube: np.ndarray, sky_sigma: np.ndarray) -> None:
        for _ in range(self.max_iterations or len(cube)):
            residuals = cube - cube_statistic(cube, self.centre)
            if self.sky_floor:
                # The deviation can only clear a value, so few pixels need it.
                outliers = self._find_outliers(residuals, sky_sigma)
                suspects = outliers.any(axis=0)
                deviation = cube_statistic(cube[:, suspects], self.deviation)
                outliers[:, suspects] &= self._find_outliers(residuals[:, suspects], deviation)
            else:
                outliers = self._find_outliers(residuals, cube_statistic(cube, self.deviation))
            if not outliers.any():
                break
            cube[outliers] = np.nan

    def _find_outliers(self, residuals: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        too_low = residuals < -(self.low or _DEFAULT_SIGMA) * deviation
        too_high = residuals > (self.high or _DEFAULT_SIGMA) * deviation
        return too_low | too_high


@dataclass(frozen=True)
class ExtremaClip:
    """Reject the `low` lowest and the `high` highest values of each pixel, as IRAF's minmax does."""

    low: int
    high: int

    def __call__(self, cube: np.ndarray, sky_sigma: np.ndarray) -> None:
        count = count_valid(cube)
        # Where masks have left too few frames, the middle ones stay.
        too_few = (count < len(cube)) & (count <= self.low + self.high)
        max_clipped = np.where(too_few, np.maximum(count - 1, 0) // 2, len(cube))
        n_low = np.minimum(self.low, max_clipped)
        n_high = np.minimum(self.high, max_clipped)

        ranks = np.arange(len(cube))[:, None, None, None]
        is_extreme = (ranks < n_low) | (ranks >= count - n_high)
        outliers = np.empty(cube.shape, bool)
        np.put_along_axis(outliers, np.argsort(cube, axis=0), is_extreme, axis=0)
        cube[outliers] = np.nan
