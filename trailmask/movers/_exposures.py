"""The times and PSFs of a series, and the tracks through it.

Time runs from -0.5 at the earliest frame to 0.5 at the latest. A track is a row (x, y, dx, dy): where
it is at time 0, and how far it moves in all.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.movers._psf import drawn


@dataclass(frozen=True, eq=False)
class Exposures:
    times: np.ndarray
    durations: np.ndarray
    psfs: np.ndarray
    fwhm: float

    def positions(self, tracks: np.ndarray) -> np.ndarray:
        """As (..., frame, xy)."""
        return tracks[..., None, :2] + self.times[:, None] * tracks[..., None, 2:]

    def shares_left(self, tracks: np.ndarray) -> np.ndarray:
        """The share of ΣΦ that a track keeps, when it is so slow that part of it is taken for static sky."""
        gaps = np.abs(np.subtract.outer(self.times, self.times))[np.triu_indices(len(self.times), 1)]
        gaps = np.sort(gaps)[:: 1 + len(gaps) // 200]
        distances = np.hypot(*tracks[:, -2:].T)[:, None] * gaps / self.fwhm
        return np.maximum(1 - np.exp(-1.386 * distances**2).mean(axis=1), 0.1)

    def smears(self, tracks: np.ndarray) -> np.ndarray:
        """How far each track moves in a typical exposure, in pixels."""
        return np.hypot(*tracks[:, 2:].T) * self.durations.mean()

    def stretches(self, tracks: np.ndarray) -> np.ndarray:
        """How many times as long as it is wide that makes each mover."""
        return np.sqrt(1 + 0.6 * (self.smears(tracks) / self.fwhm) ** 2)

    def leeway(self, tracks: np.ndarray) -> np.ndarray:
        """How far from each track a candidate may be, and still be that mover."""
        return self.fwhm * np.sqrt(self.stretches(tracks)) + 1

    def pictures(self, track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mover of unit flux in each frame, and each picture's first (x, y) pixel."""
        return drawn(self.psfs, self.positions(track), self.durations[:, None] * track[2:])


def overlap(corner: np.ndarray, size: tuple[int, ...], shape: tuple[int, ...]) -> tuple[tuple, tuple]:
    """The slices of an image, and of a picture of this `size` at `corner` on it, where the two meet."""
    (x, y), (rows, columns) = corner.tolist(), shape[-2:]
    top, left = min(max(y, 0), rows), min(max(x, 0), columns)
    bottom, right = max(min(y + size[-2], rows), top), max(min(x + size[-1], columns), left)
    if bottom == top or right == left:
        return np.s_[:0, :0], np.s_[:0, :0]
    return np.s_[top:bottom, left:right], np.s_[top - y : bottom - y, left - x : right - x]
