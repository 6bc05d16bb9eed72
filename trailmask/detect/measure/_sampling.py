"""Sample a trail's cross-section at places along it, and the noise around it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.detect.fit import Candidate
from trailmask.imaging import (
    Pyramid,
    bin_strip,
    extract_strip,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    resample_line,
    robust_std,
    stable_floor,
    strip_offsets,
)

SKY_START = 0.7  # the part of a strip past this fraction of its half-width is sky
_AMPLE_SNR = 120  # more than this improves no measurement
_LONG_TRAIL = 2000  # pixels; a longer trail is sampled more coarsely across


class CrossSections(NamedTuple):
    """A trail's cross-section at evenly spaced places along it, in the frame's unit."""

    across: np.ndarray  # the distance of each column from the centre line, in pixels
    chunks: np.ndarray  # (place, across)
    flash_height: float | None  # above the sky, for a trail that flashes

    @property
    def is_sky(self) -> np.ndarray:
        return np.abs(self.across) > SKY_START * self.across[-1]


def sample_cross_sections(
    candidate: Candidate, pyramid: Pyramid, *, half_width: float | None = None, flashing: bool = False
) -> CrossSections:
    """Sample a candidate out to `half_width` pixels on each side, by default a few times its width.

    The flashes of a `flashing` trail are measured apart, since they would otherwise pass for stars.
    """
    fwhm = candidate.fwhm
    level = pyramid.level_for(fwhm / 5)
    if half_width is None:
        half_width = max(4.5 * fwhm, 1.2 * candidate.span) + 5
    samples_per_fwhm = 8 if candidate.length < _LONG_TRAIL else 5
    across = strip_offsets(half_width, step=max(0.5, fwhm / samples_per_fwhm, half_width / 60))

    # A long, bright trail is measured as well from fewer rows, if they miss no flash.
    length = candidate.length / level.factor
    max_stride = min(fwhm / level.factor * (1 if flashing else 3), length / 500)
    ample_stride = max((candidate.snr / _AMPLE_SNR) ** 2, candidate.stride / 2)
    stride = max(1, min(max_stride, ample_stride))
    along = np.linspace(0, length, stable_floor(length / stride) + 2)

    points = level.from_frame(candidate.points)
    strip = extract_strip(level.pixels, points, along, across / level.factor, cubic=True)
    count = stable_floor(np.clip(candidate.length / max(12, 3 * fwhm), 5, 150))
    chunks = bin_strip(strip, min(count, len(strip)))
    if not flashing:
        return CrossSections(across, chunks, None)
    ridge = strip[:, len(across) // 2] - nanmedian(strip[:, [0, 1, -2, -1]])
    flash_height = nan_to_zero(nanquantiles(ridge, np.array([0.97])))[0]
    return CrossSections(across, chunks, float(flash_height))


def subtract_sky(chunks: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Subtract from each row of (place, across) chunks the straight line through its two sides."""
    sky_start = SKY_START * across[-1]
    left = nanmedian(chunks[:, across < -sky_start])
    right = nanmedian(chunks[:, across > sky_start])
    left = np.where(np.isnan(left), right, left)
    right = np.where(np.isnan(right), left, right)
    right_weight = (0.5 + across / (sky_start + across[-1])).astype(chunks.dtype)
    return chunks - left[:, None] * (1 - right_weight) - right[:, None] * right_weight


def measure_pixel_noise(candidate: Candidate, pyramid: Pyramid) -> float:
    """Measure the noise of one unbinned pixel around a candidate, in the frame's unit."""
    rows, columns = pyramid.shape
    centres = resample_line(candidate.points, step=candidate.length / 8)
    grid = np.arange(-63, 64, 6)  # an even step stays on one colour of a Bayer frame
    x = centres[:, 0, None, None].astype(int) + grid
    y = centres[:, 1, None, None].astype(int) + grid[:, None]
    pixels = pyramid[1].pixels[y.clip(0, rows - 1), x.clip(0, columns - 1)]
    pixels[(y < 0) | (y >= rows) | (x < 0) | (x >= columns)] = np.nan
    measured = robust_std(np.diff(pixels, axis=-1).ravel()) / np.sqrt(2)
    binned = float(nanmedian(pyramid[2].rms_at(centres)))
    return max(measured, binned / 3)  # a clipped sky has no scatter to measure
