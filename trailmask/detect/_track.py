"""A candidate trail, and the straightened strips of pixels along it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from trailmask._geometry import distances_to_edge, length_of, normals_of, points_at
from trailmask._pixels import MAX_SIDE
from trailmask._statistics import zeroed

NARROWEST = 1.4  # the least FWHM that is fitted, in a level's own pixels


@dataclass(frozen=True, eq=False)
class Track:
    """A centre line in the frame's pixels, proposed at binning `factor`.

    `span` is the width that the network saw, which covers all the lights of an aircraft. `starless_snr`
    is the S/N with the stars taken out, where that was measured. `stride` says how many times more pixels
    a long, bright track has than it needs to show.
    """

    points: np.ndarray
    fwhm: float
    factor: int
    span: float = 0.0
    snr: float = 0.0
    stride: float = 1.0
    starless_snr: float | None = None

    @cached_property
    def length(self) -> float:
        return length_of(self.points)

    def crosses(self, shape: tuple[int, ...]) -> bool:
        """Whether it is long, and runs from one edge of the frame to another."""
        return self.length > 800 and distances_to_edge(self.points[[0, -1]], shape).max() < 10

    def fwhm_at(self, factor: int) -> float:
        return max(self.fwhm / factor, NARROWEST)


def straighten(
    image: np.ndarray, points: np.ndarray, along: np.ndarray, across: np.ndarray, *, cubic: bool = False
) -> np.ndarray:
    """An image sampled along and across a line, as (along, across), with NaN past its outermost pixels."""
    centres = points_at(points, along)
    normals = normals_of(points)[:1] if len(points) == 2 else normals_of(centres)
    terms = np.empty((2, len(along), 2), np.float32)
    terms[..., 0], terms[..., 1] = centres.T, normals.T
    x, y = terms @ np.array([np.ones(len(across)), across], np.float32)
    strip = np.empty(x.shape, image.dtype)
    interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    for first in range(0, len(x), MAX_SIDE):
        rows = slice(first, first + MAX_SIDE)
        cv2.remap(image, x[rows], y[rows], interpolation, strip[rows], cv2.BORDER_CONSTANT, np.nan)
    return strip


def offsets(reach: float, step: float) -> np.ndarray:
    """Evenly spaced distances across a line, with 0 in the middle."""
    count = int(np.ceil(reach / step))
    return np.arange(-count, count + 1) * step


def ridge_kernel(fwhm: float) -> np.ndarray:
    """Weights that give the peak of a Gaussian ridge, and 0 on a level or sloping sky."""
    x = offsets(3 * fwhm, 1)
    ridge = np.exp(-2.773 * (x / fwhm) ** 2)
    kernel = ridge - ridge.mean()
    return (kernel / (kernel @ ridge)).astype(np.float32)


def mean_of_chunks(strip: np.ndarray, count: int) -> np.ndarray:
    """A strip averaged along its length into `count` equal chunks, ignoring NaN."""
    size = (strip.shape[1], count)
    sums = cv2.resize(zeroed(strip), size, interpolation=cv2.INTER_AREA)
    shares = cv2.resize((strip == strip).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return sums / np.where(shares > 0.2, shares, np.nan)
