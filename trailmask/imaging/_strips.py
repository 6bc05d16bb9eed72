"""Straightened strips of pixels along a line."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging._geometry import line_normals, points_at
from trailmask.imaging._statistics import nan_to_zero

MAX_SIDE = 32_766  # the most that OpenCV resamples


def extract_strip(
    image: np.ndarray, points: np.ndarray, along: np.ndarray, across: np.ndarray, *, cubic: bool = False
) -> np.ndarray:
    """An image sampled along and across a line, as (along, across), with NaN past its outermost pixels."""
    centres = points_at(points, along)
    normals = line_normals(points)[:1] if len(points) == 2 else line_normals(centres)
    terms = np.empty((2, len(along), 2), np.float32)
    terms[..., 0], terms[..., 1] = centres.T, normals.T
    x, y = terms @ np.array([np.ones(len(across)), across], np.float32)
    strip = np.empty(x.shape, image.dtype)
    interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    for first in range(0, len(x), MAX_SIDE):
        rows = slice(first, first + MAX_SIDE)
        cv2.remap(image, x[rows], y[rows], interpolation, strip[rows], cv2.BORDER_CONSTANT, np.nan)
    return strip


def strip_offsets(reach: float, step: float) -> np.ndarray:
    """Evenly spaced distances across a line, with 0 in the middle."""
    count = int(np.ceil(reach / step))
    return np.arange(-count, count + 1) * step


def ridge_kernel(fwhm: float) -> np.ndarray:
    """Weights that give the peak of a Gaussian ridge, and 0 on a level or sloping sky."""
    x = strip_offsets(3 * fwhm, 1)
    ridge = np.exp(-2.773 * (x / fwhm) ** 2)
    kernel = ridge - ridge.mean()
    return (kernel / (kernel @ ridge)).astype(np.float32)


def bin_strip(strip: np.ndarray, count: int) -> np.ndarray:
    """A strip averaged along its length into `count` equal chunks, ignoring NaN."""
    size = (strip.shape[1], count)
    sums = cv2.resize(nan_to_zero(strip), size, interpolation=cv2.INTER_AREA)
    shares = cv2.resize((strip == strip).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return sums / np.where(shares > 0.2, shares, np.nan)
