"""Tell a line that all frames have, such as a spectrum, a comet's tail or a bad column, from a trail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trailmask.core import Trail, Trails
from trailmask.imaging import (
    extract_strip,
    fraction_near,
    nanmedian,
    nanquantiles,
    ridge_kernel,
    robust_std,
    strip_offsets,
)

SAME_LINE = 0.8  # the fraction of its length that a line must have inside another's mask to be that line
MIN_FRAME_FRACTION = 0.8  # of the frames; cloud may hide a target from the rest
_MIN_TRANSPARENCY = 0.03  # with less of the line's light, what a frame shows there is something else
_CLEAR_TRANSPARENCY = 0.6  # with more, a frame has the line even if it is too faint to prove it
_MIN_SNR = 4.0  # of a dimmer line, over its whole length
_SHAPE_TOLERANCE = 0.3  # of a line's height; seeing changes its knots by this much
_SHAPE_QUANTILE = 0.85  # of the segments, which must be within that tolerance
_OVERSHOOT = 0.1  # of the length, past each end, so that a longer line on the same track differs
_SEGMENT_LENGTH = 12  # in FWHM; a star then fills too little of a segment to count
_MIN_SEGMENTS = 5  # to estimate the noise from
_MAX_SEGMENTS = 30
_MIN_FIXED_HEIGHT = 0.5  # of a line's own, that the other frames show there if it is fixed
_SECTION_HALF_WIDTH = 3.0  # FWHM
_RIDGE_PER_STEP = 0.2  # the ridge that a step's shoulder makes, over the step's height
_MIN_FWHM = 2.0  # pixels; a narrower kernel is undersampled


def overlaps(trail: Trail, other: Trail, fraction: float = 0.5) -> bool:
    """Whether more than this fraction of a trail's centre line lies in, or next to, the other's mask."""
    return fraction_near(trail.points, other.points, other.width / 2 + 1) > fraction


def sample_ridge(trail: Trail, image: np.ndarray) -> np.ndarray:
    """Return the height above the sky of a ridge along a trail, as (segment, pixel); NaN where masked."""
    fwhm = np.fmax(trail.fwhm, _MIN_FWHM)
    kernel = ridge_kernel(fwhm)
    n_segments = int(np.clip(trail.length / (_SEGMENT_LENGTH * fwhm), _MIN_SEGMENTS, _MAX_SEGMENTS))
    segment_pixels = int((1 + 2 * _OVERSHOOT) * trail.length / n_segments + 1)
    along = np.linspace(-_OVERSHOOT, 1 + _OVERSHOOT, n_segments * segment_pixels) * trail.length
    strip = extract_strip(image, trail.points, along, strip_offsets(len(kernel) // 2, step=1))
    return (strip @ kernel).reshape(n_segments, segment_pixels)


def _measure_heights(trail: Trail, image: np.ndarray) -> np.ndarray:
    """Return the typical height of each segment of `sample_ridge`."""
    # The middle of each segment's values, since stars differ between dithered frames.
    return nanquantiles(sample_ridge(trail, image), np.linspace(0.3, 0.7, num=9)).mean(axis=1)


def measure_own_height(trail: Trail, image: np.ndarray) -> float:
    """Return the height of a trail in the grey image that it was found in, in the image's unit."""
    heights = sample_ridge(trail, image)
    heights = heights[~np.isnan(heights)]
    # The light of a row of flashes shows only in the mean.
    return float(max(np.median(heights), heights.mean())) if len(heights) else np.nan


def measure_relief(trail: Trail, image: np.ndarray) -> float:
    """Return the height of a ridge that whatever runs along this track could pass for.

    The edge of a beam is a ridge, a trough or a step, as the light falls on it.
    """
    height = abs(float(nanmedian(_measure_heights(trail, image))))
    across = strip_offsets(_SECTION_HALF_WIDTH * np.fmax(trail.fwhm, 1), step=1)
    section = nanmedian(extract_strip(image, trail.points, np.arange(trail.length), across).T)
    if np.isnan(section).any():
        return height
    slope = (section @ across) / (across @ across)
    return max(height, _RIDGE_PER_STEP * float(np.ptp(section - slope * across)))


def is_fixed_on_detector(own_height: float, reliefs: Sequence[float]) -> bool:
    """Return whether a line of this height is fixed, given `measure_relief` of it in other frames."""
    return bool(np.quantile(reliefs, 1 - MIN_FRAME_FRACTION) > _MIN_FIXED_HEIGHT * own_height)


def _estimate_noise(heights: np.ndarray) -> float:
    return robust_std(np.diff(heights)) / np.sqrt(2)


@dataclass(eq=False)
class LineCount:
    """A count of the frames that have a line which was found in one of them."""

    trail: Trail
    heights: np.ndarray
    with_line: int = 0
    without_line: int = 0

    @classmethod
    def start(cls, trail: Trail, image: np.ndarray) -> LineCount:
        """Measure a trail in the grey image that it was found in."""
        return cls(trail, _measure_heights(trail, image))

    @property
    def is_fixed(self) -> bool:
        """Whether nearly all the frames that cover the line have it."""
        covering = self.with_line + self.without_line
        return self.with_line >= max(2, MIN_FRAME_FRACTION * covering)

    def may_recur(self, mean_of_others: np.ndarray) -> bool:
        """A quick test that clears most real trails: the other frames have next to no light there."""
        ratio, is_significant = self._compare(_measure_heights(self.trail, mean_of_others))
        return ratio > _CLEAR_TRANSPARENCY / 2 or (is_significant and ratio > _MIN_TRANSPARENCY)

    def add(self, image: np.ndarray, trails: Trails | None) -> None:
        """Count one frame, from its grey image and the trails that were found in it."""
        if self.is_among(trails):
            self.with_line += 1
            return
        heights = _measure_heights(self.trail, image)
        ratio, is_significant = self._compare(heights)
        if np.isnan(ratio):
            return
        is_visible = ratio > _CLEAR_TRANSPARENCY or (is_significant and ratio > _MIN_TRANSPARENCY)
        if is_visible and self._has_same_shape(heights, ratio):
            self.with_line += 1
        else:
            self.without_line += 1

    def is_among(self, trails: Trails | None) -> bool:
        """Whether one of the trails has the same track and ends, to within the masks' widths."""
        if trails is None:
            return False
        return any(
            overlaps(self.trail, other, SAME_LINE) and overlaps(other, self.trail, SAME_LINE)
            for other in trails
        )

    def _compare(self, heights: np.ndarray) -> tuple[float, bool]:
        """Another image's height over the line's (NaN if it is masked), and whether it is above the noise."""
        both = ~np.isnan(heights + self.heights)
        if both.sum() < 2:
            return np.nan, False
        height = float(nanmedian(heights[both]))
        own_height = float(nanmedian(self.heights[both]))
        if own_height <= 0:
            return 0.0, False
        error = _estimate_noise(heights[both]) / np.sqrt(both.sum())
        return height / own_height, bool(height > _MIN_SNR * error)

    def _has_same_shape(self, heights: np.ndarray, ratio: float) -> bool:
        """Haze dims a line evenly, while satellites on one track light different parts of it."""
        residuals = heights - ratio * self.heights
        residuals = residuals[~np.isnan(residuals)]
        tolerance = _SHAPE_TOLERANCE * ratio * nanmedian(self.heights) + 3 * _estimate_noise(residuals)
        return bool(np.quantile(np.abs(residuals), _SHAPE_QUANTILE) < tolerance)
