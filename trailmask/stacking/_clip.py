"""Reject outliers from a cube of frames, by setting them to NaN. Values already NaN take no part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from trailmask.imaging import MAD_TO_STD, Statistic, count_valid, cube_statistic, nanmedian, weighted_median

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


@dataclass(frozen=True, eq=False)
class StarSafeClip:
    """Reject cosmic rays and hot pixels, but none of the starlight that seeing moves about.

    As in AstroDrizzle (Fruchter & Hook 2002), a value may differ from the median by the noise and also by a
    multiple of the starlight there.

    Attributes
    ----------
    threshold : float
        In standard deviations: the frame's own sky's, or more if the pixel's values scatter more.
    min_sigmas : (frame,) `~numpy.ndarray`
        The least noise of each frame's sky. Differences show next to none in a picture that is mostly black.
    weights : (frame,) `~numpy.ndarray`
        Those of the stack.
    star_light : (row, column) `~numpy.ndarray`
        An envelope of the stars, in the scaled frames' unit.
    binning : int
        The side of its pixels, in those of the frames.
    tolerances : (frame,) `~numpy.ndarray`
        The multiple of it by which each frame may differ.
    """

    threshold: float
    min_sigmas: np.ndarray
    weights: np.ndarray
    star_light: np.ndarray
    binning: int
    tolerances: np.ndarray

    def __call__(self, cube: np.ndarray, sky_sigma: np.ndarray, *, top: int) -> None:
        """Clip a contiguous band that starts at row `top`, as a `Clip` does."""
        sky_sigma = np.maximum(sky_sigma, self.min_sigmas[:, None, None, None])
        suspects = np.flatnonzero(self._screen(cube, sky_sigma))
        planes, rows, columns = np.unravel_index(suspects, cube.shape[1:])
        by_pixel = cube.reshape(len(cube), -1)
        values = np.ascontiguousarray(by_pixel[:, suspects].T)
        sigmas = sky_sigma[:, planes, 0, 0].T
        centres = weighted_median(values, np.where(np.isnan(values), 0, self.weights))
        deviations = np.abs(values - centres[:, None])
        scatter = np.fmax(MAD_TO_STD * nanmedian(deviations / sigmas), 1)

        height, width = self.star_light.shape
        light = self.star_light[
            np.minimum((rows + top) // self.binning, height - 1),
            np.minimum(columns // self.binning, width - 1),
        ]
        limits = self.threshold * scatter[:, None] * sigmas + light[:, None] * self.tolerances
        # Of two values, neither is the odd one out.
        has_majority = np.count_nonzero(~np.isnan(values), axis=1) > 2
        pixels, frames = np.nonzero((deviations > limits) & has_majority[:, None])
        by_pixel[frames, suspects[pixels]] = np.nan

    def _screen(self, cube: np.ndarray, sky_sigma: np.ndarray) -> np.ndarray:
        """The pixels that may hold an outlier, judged by the mean, which is far quicker than the median."""
        fractions = (self.weights / self.weights.sum()).astype(cube.dtype)
        mean = np.einsum("i,i...->...", fractions, cube)
        suspects = np.isnan(mean)
        for values, sigma, fraction in zip(cube, sky_sigma, fractions):
            # An outlier draws the mean after it by its own weight.
            limit = (self.threshold * (1 - fraction) * sigma).astype(cube.dtype)
            residuals = values - mean
            suspects |= np.abs(residuals, out=residuals) > limit
        return suspects
