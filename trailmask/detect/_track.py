"""A candidate trail, and the straightened strips of pixels along it."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from trailmask._geometry import length_of, normals_of, points_at
from trailmask._pixels import MAX_SIDE


@dataclass(frozen=True, eq=False)
class Track:
    """A centre line in the frame's pixels, proposed at binning `factor`.

    `span` is the width that the network saw, which covers all the lights of an aircraft.
    """

    points: np.ndarray
    fwhm: float
    factor: int
    span: float = 0.0
    snr: float = 0.0

    @property
    def length(self) -> float:
        return length_of(self.points)


def straighten(
    image: np.ndarray, points: np.ndarray, along: np.ndarray, across: np.ndarray, *, cubic: bool = False
) -> np.ndarray:
    """An image sampled along and across a line, as (along, across), with NaN outside it."""
    centres = points_at(points, along)
    normals = (normals_of(points)[:1] if len(points) == 2 else normals_of(centres)).astype(np.float32)
    centres, across = centres.astype(np.float32), across.astype(np.float32)
    x, y = (centres[:, i, None] + normals[:, i, None] * across for i in (0, 1))
    interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    blocks = [slice(first, first + MAX_SIDE) for first in range(0, len(x), MAX_SIDE)]
    strip = np.concatenate(
        [
            cv2.remap(image, x[rows], y[rows], interpolation, borderMode=cv2.BORDER_REPLICATE)
            for rows in blocks
        ]
    )
    strip[(x < -0.51) | (y < -0.51) | (x > image.shape[1] - 0.49) | (y > image.shape[0] - 0.49)] = np.nan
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
    good = ~np.isnan(strip)
    size = (strip.shape[1], count)
    sums = cv2.resize(np.where(good, strip, 0), size, interpolation=cv2.INTER_AREA)
    shares = cv2.resize(good.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return sums / np.where(shares > 0.2, shares, np.nan)


def quantiles(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Quantiles of the last axis, ignoring NaN: many times faster than `numpy.nanquantile`."""
    ordered = np.sort(values, axis=-1)
    count = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    return np.take_along_axis(ordered, (ranks * count).astype(int), axis=-1)


def median(values: np.ndarray) -> np.ndarray:
    if values.ndim == 1 and (count := np.count_nonzero(values == values)):
        ordered = np.sort(values)
        return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return quantiles(values, np.array([0.4999, 0.5])).mean(axis=-1)


def scatter(values: np.ndarray) -> float:
    """A robust standard deviation, ignoring NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 0.0
    deviations = np.abs(values - median(values))
    limit = 3 * 1.4826 * median(deviations)
    return float(np.sqrt(np.mean(deviations[deviations <= limit].astype(float) ** 2))) / 0.9866
