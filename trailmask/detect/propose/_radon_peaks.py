"""The straight lines of an image that have the highest sums."""

from __future__ import annotations

import math
from itertools import islice, product
from typing import NamedTuple

import cv2
import numpy as np

from trailmask.detect.propose._starless import CLIP
from trailmask.imaging import line_sums, robust_std

MIN_PEAK_SNR = 4.4  # low, since the transform's lines are only roughly straight
_MIN_BLOCK = 64  # rows; shorter lines are the segmenter's to find
_MIN_LENGTH = 16  # rows
_POOLED_DRIFTS = 8
_MAX_PEAKS = 150
_MAX_PEAKS_PER_BLOCK_SIZE = 25


class Peak(NamedTuple):
    """A line's S/N, and its ends as a (2, 2) array."""

    snr: float
    ends: np.ndarray


def find_peaks(image: np.ndarray, binning: int) -> list[Peak]:
    """Find the lines with the highest sums, highest first, as they lay before `binning`."""
    if min(image.shape) < _MIN_LENGTH:
        return []
    image = cv2.GaussianBlur(image, (3, 3), 0.7 if binning == 1 else 0.5)
    noise = float(image[::4, ::4].std())
    if noise == 0:
        return []
    # 16-bit sums are twice as fast as floats, and at this scale can't overflow.
    max_count = min(127, np.iinfo(np.int16).max // max(image.shape))
    scaled = np.clip(image * (max_count / (CLIP * noise)), -max_count, max_count)
    counts = np.rint(scaled).astype(np.int16)

    peaks = []
    for transposed, mirrored in product((False, True), repeat=2):
        view = cv2.transpose(counts) if transposed else counts
        for snr, ends in _search_octant(view[:, ::-1] if mirrored else view):
            if mirrored:
                ends[:, 0] = view.shape[1] - 1 - ends[:, 0]
            if transposed:
                ends = ends[:, ::-1]
            peaks.append(Peak(snr, (ends + 0.5) * binning - 0.5))
    peaks.sort(key=lambda peak: -peak.snr)
    return peaks[:_MAX_PEAKS]


def _search_octant(image: np.ndarray) -> list[Peak]:
    """Find the best lines that run down and to the right, at 45° or steeper."""
    rows = len(image)
    # One more doubling for the last few rows would cost much time and memory, and gain little.
    doublings = math.ceil(math.log2(0.8 * rows))
    peaks = []
    for sums in islice(line_sums(image), doublings):
        if sums.shape[1] >= min(_MIN_BLOCK, rows):
            peaks += _search_blocks(sums, image.shape)
    return peaks


def _search_blocks(sums: np.ndarray, shape: tuple[int, ...]) -> list[Peak]:
    """Find the local maxima in one (block, drift, start) stage of `~trailmask.imaging.line_sums`."""
    rows, columns = shape
    blocks, height, width = sums.shape
    sum_noise = _measure_noise(sums, shape)
    if sum_noise == 0:
        return []
    row_noise = sum_noise / np.sqrt(min(height, rows))

    grouped = sums.reshape(-1, _POOLED_DRIFTS, width)
    pooled = grouped.max(axis=1)
    is_maximum = pooled == cv2.dilate(pooled, np.ones((5, 17), np.uint8))
    maxima = np.flatnonzero(is_maximum & (pooled > 0.75 * MIN_PEAK_SNR * sum_noise))
    group, start = np.divmod(maxima, width)
    block, drift = np.divmod(group * _POOLED_DRIFTS + grouped[group, :, start].argmax(axis=1), height)

    # The rows of its block between which each line is inside the image.
    slope = np.maximum(drift, 1e-3) / (height - 1)
    x = start - height
    first = np.maximum(0, -x / slope)
    last = np.minimum(np.minimum(height, rows - block * height) - 1, (columns - 1 - x) / slope)
    snr = pooled.ravel()[maxima] / (row_noise * np.sqrt(np.maximum(last - first, height / 4)))
    # There are more short lines than long ones, so noise gets higher in them.
    snr -= 0.05 * np.log2(blocks)

    peaks = []
    for i in np.argsort(-snr)[:_MAX_PEAKS_PER_BLOCK_SIZE]:
        if snr[i] >= MIN_PEAK_SNR and last[i] - first[i] >= _MIN_LENGTH:
            steps = np.array([first[i], last[i]])
            ends = np.column_stack([x[i] + slope[i] * steps, block[i] * height + steps])
            peaks.append(Peak(snr[i], ends))
    return peaks


def _measure_noise(sums: np.ndarray, shape: tuple[int, ...]) -> float:
    """Measure the scatter of whole lines' sums. That of pixels would miss what resampling correlates."""
    rows, columns = shape
    _, height, width = sums.shape
    max_drift = max(2, min(height, columns // 2))
    full_blocks = slice(max(1, rows // height))
    drifts = slice(max_drift // 4, max_drift, max(1, max_drift // 12))
    starts = slice(height, width - max_drift, 5)
    sample = sums[full_blocks, drifts, starts].ravel()
    return robust_std(sample[:: 1 + sample.size // 4000].astype(np.float32))
