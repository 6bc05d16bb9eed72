"""Sampling and filtering that the fits share."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import line_length, stable_floor

MIN_SAMPLES = 320  # along a line, before any are skipped


def steps_along(points: np.ndarray, stride: float = 1) -> np.ndarray:
    """Return distances about `stride` pixels apart, from one end of a line to the other."""
    length = line_length(points)
    return np.linspace(0, length, stable_floor(length / stride) + 1)


def filter_across(strip: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Correlate each row of an (along, across) strip with a 1-D kernel. NaN counts as 0, and stays NaN."""
    bad = np.isnan(strip)
    result = cv2.sepFilter2D(np.where(bad, 0, strip), -1, kernel, np.ones(1, np.float32))
    result[bad] = np.nan
    return result
