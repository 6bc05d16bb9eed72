"""Take the stars and the read-out pattern out of an image, to leave only what is faint."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import BinnedImage, robust_std

CLIP = 3.0  # sigma
SKY_RADIUS = 27  # binned pixels; how far a source affects the sky that `remove_stars` subtracts
_SOURCE_THRESHOLD = 4.5  # sigma of the smoothed image
_SMOOTHED_NOISE = 0.375  # what the 3 by 3 Gaussian leaves of white noise
_BAD_ROW_SNR = 5.0
_MIN_SIDE_FOR_PATTERN = 128  # binned pixels; shorter rows have no reliable mean


def remove_stars(level: BinnedImage) -> np.ndarray:
    """Return a level's S/N image, clipped, with sources and the pattern of rows and columns set to 0."""
    size = level.pixels.shape[::-1]
    # Vignetting and nebulae change too fast for the background mesh, and would pass for sources.
    glow = cv2.medianBlur(block_average(level.snr_image, factor=4), 5)
    image = cv2.resize(glow - glow.clip(-0.3, 0.3), size)
    np.subtract(level.snr_image, image, out=image)

    smooth = cv2.GaussianBlur(image, (3, 3), 0)
    np.clip(image, -CLIP, CLIP, out=image)
    sample = smooth[:: 1 + smooth.shape[0] // 100, :: 1 + smooth.shape[1] // 100]
    limit = _SOURCE_THRESHOLD * max(robust_std(sample), _SMOOTHED_NOISE)
    is_sky = cv2.erode(cv2.inRange(smooth, -limit, limit), np.ones((3, 3), np.uint8))
    is_sky &= (level.snr_image != 0).view(np.uint8)
    cv2.multiply(image, is_sky, dst=image, dtype=cv2.CV_32F)

    # The mean of the sky pixels alone, so that the holes left by stars show no step.
    sums = cv2.blur(block_average(image, factor=4), (9, 9))
    coverage = cv2.blur(block_average(is_sky * np.uint8(255), factor=4), (9, 9))
    image -= cv2.resize(sums * 255 / np.maximum(coverage, 25), size, dst=smooth)
    cv2.multiply(image, is_sky, dst=image, dtype=cv2.CV_32F)

    if min(size) >= _MIN_SIDE_FOR_PATTERN:
        _subtract_pattern(image, is_sky)
    return image


def block_average(image: np.ndarray, factor: int) -> np.ndarray:
    """Average an image in square blocks, dropping the rows and columns that fill none."""
    rows, columns = (max(1, size // factor) for size in image.shape)
    whole_blocks = image[: rows * factor, : columns * factor]
    return cv2.resize(whole_blocks, (columns, rows), interpolation=cv2.INTER_AREA)


def _subtract_pattern(image: np.ndarray, is_sky: np.ndarray) -> None:
    """Subtract the part of each row's and column's mean that isn't chance.

    Subtracting all of it would erase trails at a shallow angle.
    """
    run = 16  # pixels that are summed, so that correlated noise counts in full
    sampled_rows = image[:: 1 + len(image) // 100, : image.shape[1] // run * run]
    noise = float(sampled_rows.reshape(-1, run).sum(axis=1).std()) / np.sqrt(run)
    for axis in (0, 1):
        counts = np.maximum(cv2.reduce(is_sky, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32F), 1)
        sums = image.sum(axis, keepdims=True)
        snr = sums / np.sqrt(counts) / max(noise, 1e-6)
        chance_fraction = min(1, 1.15 / max(robust_std(snr.ravel()), 1e-6) ** 2)
        image -= sums / counts * np.where(np.abs(snr) > _BAD_ROW_SNR, 1, 1 - chance_fraction)
    cv2.multiply(image, is_sky, dst=image, dtype=cv2.CV_32F)
