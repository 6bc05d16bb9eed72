"""Lay every frame one way, so that flipping or transposing it changes nothing but the trails' places."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trailmask.core import Trail, as_planes, colour_planes, frame_shape, mean_of_planes
from trailmask.imaging import nan_to_zero, nanmedian

_BAND_ROWS = 32  # a band this high stays in the cache for all the steps of its conversion
_SAMPLES = 24  # on each side of the centre, along each axis


@dataclass(frozen=True)
class Orientation:
    """Flip a frame of `shape` along x and y, then perhaps transpose it."""

    shape: tuple[int, int]
    flip_x: bool
    flip_y: bool
    transposed: bool

    @classmethod
    def choose(cls, values: np.ndarray, bad: np.ndarray | None) -> Orientation:
        """Make a mono or colour frame wider than tall, and brighter towards its last row and column."""
        rows, columns = frame_shape(values.shape)
        y = _sample_symmetrically(rows)
        x = _sample_symmetrically(columns)
        sample = _average_planes(values, bad, np.s_[:, y[:, None], x])
        # Signs don't change with the unit or the offset, and with these weights they hardly ever cancel.
        signs = nan_to_zero(np.sign(sample - nanmedian(sample.ravel())))
        weights = np.sinh(np.linspace(-1, 1, 2 * _SAMPLES))
        slope_x = signs.sum(axis=0) @ weights
        slope_y = signs.sum(axis=1) @ weights
        transposed = abs(slope_y) > abs(slope_x) if rows == columns else rows > columns
        return cls((rows, columns), bool(slope_x < 0), bool(slope_y < 0), bool(transposed))

    def make_grey(self, values: np.ndarray, bad: np.ndarray | None, pool: Executor) -> np.ndarray:
        """Make `~trailmask.core.grey_pixels` of the frame, in this orientation."""
        grey = np.empty(self.shape[::-1] if self.transposed else self.shape, np.float32)

        def convert_band(top: int) -> None:
            band = _average_planes(values, bad, np.s_[:, top : top + _BAND_ROWS])
            if self.flip_x:
                cv2.flip(band, flipCode=1, dst=band)
            if self.flip_y:
                cv2.flip(band, flipCode=0, dst=band)
                top = self.shape[0] - top - len(band)
            if self.transposed:
                grey[:, top : top + len(band)] = cv2.transpose(band)
            else:
                grey[top : top + len(band)] = band

        list(pool.map(convert_band, range(0, self.shape[0], _BAND_ROWS)))
        return grey

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert (N, 2) positions from the frame as it was given to this orientation."""
        flipped = self._flip(points)
        return flipped[:, ::-1] if self.transposed else flipped

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Undo `from_frame`."""
        return self._flip(points[:, ::-1] if self.transposed else points)

    def restore_trail(self, trail: Trail) -> Trail:
        return replace(trail, points=self.to_frame(trail.points), shape=self.shape)

    def _flip(self, points: np.ndarray) -> np.ndarray:
        return np.where([self.flip_x, self.flip_y], np.array(self.shape[::-1]) - 1 - points, points)


def _sample_symmetrically(size: int) -> np.ndarray:
    half = np.linspace(0, (size - 1) // 2, _SAMPLES).astype(int)
    return np.concatenate([half, size - 1 - half[::-1]])


def _average_planes(values: np.ndarray, bad: np.ndarray | None, index: tuple) -> np.ndarray:
    return mean_of_planes(colour_planes(values)[index], None if bad is None else as_planes(bad)[index])
