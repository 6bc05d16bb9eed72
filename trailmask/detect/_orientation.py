"""Lay every frame one way, so that flipping or transposing it changes nothing but the trails' places."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trailmask.core import Trail, as_planes, colour_planes, frame_shape, mean_of_planes
from trailmask.imaging import nan_to_zero, nanmedian

_BAND = 32  # rows
_SAMPLES = 24  # on each side of the centre


@dataclass(frozen=True)
class Orientation:
    """Flip a frame of `shape` along x and y, then perhaps transpose it."""

    shape: tuple[int, int]
    flips: tuple[bool, bool]
    transposed: bool

    @classmethod
    def of(cls, values: np.ndarray, bad: np.ndarray | None) -> Orientation:
        """Wider than tall, and brighter towards the last row and column."""
        shape = frame_shape(values.shape)
        halves = [np.linspace(0, (size - 1) // 2, _SAMPLES).astype(int) for size in shape]
        y, x = (np.concatenate([half, size - 1 - half[::-1]]) for half, size in zip(halves, shape))
        sample = mean_of_planes(*_parts(values, bad, np.s_[:, y[:, None], x]))
        # Signs don't change with the unit or the offset, and with these weights they hardly ever cancel.
        signs = nan_to_zero(np.sign(sample - nanmedian(sample.ravel())))
        weights = np.sinh(np.linspace(-1, 1, 2 * _SAMPLES))
        along_x, along_y = signs.sum(axis=0) @ weights, signs.sum(axis=1) @ weights
        transposed = abs(along_y) > abs(along_x) if shape[0] == shape[1] else shape[0] > shape[1]
        return cls(shape, (bool(along_x < 0), bool(along_y < 0)), bool(transposed))

    def grey(self, values: np.ndarray, bad: np.ndarray | None, pool: Executor) -> np.ndarray:
        """`grey_pixels` of the turned frame. A band stays in the cache for all of its steps."""
        grey = np.empty(self.shape[::-1] if self.transposed else self.shape, np.float32)

        def convert(top: int) -> None:
            band = mean_of_planes(*_parts(values, bad, np.s_[:, top : top + _BAND]))
            if any(self.flips):
                cv2.flip(band, -1 if all(self.flips) else int(self.flips[0]), band)
            top = self.shape[0] - top - len(band) if self.flips[1] else top
            if self.transposed:
                grey[:, top : top + len(band)] = cv2.transpose(band)
            else:
                grey[top : top + len(band)] = band

        list(pool.map(convert, range(0, self.shape[0], _BAND)))
        return grey

    def forth(self, points: np.ndarray) -> np.ndarray:
        return self._flipped(points)[:, :: -1 if self.transposed else 1]

    def back(self, points: np.ndarray) -> np.ndarray:
        return self._flipped(points[:, :: -1 if self.transposed else 1])

    def restored(self, trail: Trail) -> Trail:
        return replace(trail, points=self.back(trail.points), shape=self.shape)

    def _flipped(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.flips, np.array(self.shape[::-1]) - 1 - points, points)


def _parts(values: np.ndarray, bad: np.ndarray | None, index: tuple) -> tuple[np.ndarray, np.ndarray | None]:
    return colour_planes(values)[index], None if bad is None else as_planes(bad)[index]
