"""Straightened strips of pixels along a line."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging._geometry import line_normals, points_at
from trailmask.imaging._profiles import gaussian
from trailmask.imaging._statistics import nan_to_zero

MAX_SIDE = 32_766  # pixels; the largest image that OpenCV resamples
_KERNEL_HALF_WIDTH = 3  # FWHM; leaves sky on both sides of the ridge
_MIN_GOOD_FRACTION = 0.2  # of a bin; the mean of fewer pixels is too noisy to stand beside the others


def extract_strip(
    image: np.ndarray, points: np.ndarray, along: np.ndarray, across: np.ndarray, *, cubic: bool = False
) -> np.ndarray:
    """Sample an image along and across a line.

    Parameters
    ----------
    image : (rows, columns) `~numpy.ndarray` of float
        The image.
    points : (N, 2) `~numpy.ndarray`
        The line, as (x, y).
    along, across : 1-D `~numpy.ndarray`
        Distances from its first point, and to its side, in pixels.
    cubic : bool, optional
        Whether to interpolate bicubically, which widens a narrow trail less than bilinearly.

    Returns
    -------
    (along, across) `~numpy.ndarray`
        With NaN past the image's outermost pixels.
    """
    centres = points_at(points, along)
    normals = line_normals(points)[:1] if len(points) == 2 else line_normals(centres)
    # centre + normal * across, as one matrix product for each of x and y.
    terms = np.empty((2, len(along), 2), np.float32)
    terms[..., 0] = centres.T
    terms[..., 1] = normals.T
    x, y = terms @ np.array([np.ones(len(across)), across], np.float32)

    strip = np.empty(x.shape, image.dtype)
    interpolation = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    for first in range(0, len(x), MAX_SIDE):
        rows = slice(first, first + MAX_SIDE)
        cv2.remap(image, x[rows], y[rows], interpolation, strip[rows], cv2.BORDER_CONSTANT, np.nan)
    return strip


def strip_offsets(half_width: float, step: float) -> np.ndarray:
    """Return distances `step` apart, with 0 in the middle, that extend to at least ±`half_width`."""
    count = int(np.ceil(half_width / step))
    return np.arange(-count, count + 1) * step


def ridge_kernel(fwhm: float) -> np.ndarray:
    """Return weights, one pixel apart, that give the peak of a Gaussian ridge and 0 on a sloping sky."""
    ridge = gaussian(strip_offsets(_KERNEL_HALF_WIDTH * fwhm, step=1), fwhm)
    kernel = ridge - ridge.mean()
    return (kernel / (kernel @ ridge)).astype(np.float32)


def bin_strip(strip: np.ndarray, count: int) -> np.ndarray:
    """Average an (along, across) strip into (`count`, across), ignoring NaN."""
    size = (strip.shape[1], count)
    is_good = ~np.isnan(strip)
    means = cv2.resize(nan_to_zero(strip), size, interpolation=cv2.INTER_AREA)
    good_fractions = cv2.resize(is_good.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return means / np.where(good_fractions > _MIN_GOOD_FRACTION, good_fractions, np.nan)
