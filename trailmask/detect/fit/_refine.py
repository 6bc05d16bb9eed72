"""Fit a candidate's path, width and ends in turn, until they settle."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from trailmask.detect.fit._candidate import MIN_FWHM, Candidate
from trailmask.detect.fit._centre import centre_on_ridge
from trailmask.detect.fit._ends import extend_to_edges, find_ends
from trailmask.detect.fit._sampling import MIN_SAMPLES
from trailmask.detect.fit._snr import measure_snr
from trailmask.imaging import BinnedImage, extract_strip, line_length, nan_to_zero, nanmedian, strip_offsets

_MIN_LENGTH = 4  # binned pixels
_MAX_ITERATIONS = 5
_AMPLE_SNR = 45  # more than this improves no fit


def refine(
    candidate: Candidate, level: BinnedImage, image: np.ndarray, *, max_offset: float, keep_ends: bool
) -> Candidate | None:
    """Fit a candidate to the pixels.

    Parameters
    ----------
    candidate : `Candidate`
    level : `~trailmask.imaging.BinnedImage`
        The binning to fit at.
    image : `~numpy.ndarray`
        A float32 image of that level's shape, in units of its noise.
    max_offset : float
        How far the line may move sideways in one iteration, in binned pixels.
    keep_ends : bool
        Shorten the line only on strong evidence, which keeps a dashed trail whole.

    Returns
    -------
    `Candidate` or None
        None if there is no light along the line.
    """
    points = level.from_frame(candidate.points)
    fwhm = candidate.fwhm_at(level.factor)
    if line_length(points) < _MIN_LENGTH:
        return None
    stride = 1.0
    if keep_ends and line_length(points) >= 2 * MIN_SAMPLES:
        max_offset = max(max_offset, fwhm / 2)
        stride, fwhm = _preview(image, points, fwhm)

    for _ in range(_MAX_ITERATIONS):
        old_length = line_length(points)
        old_fwhm = fwhm
        points, fwhm = centre_on_ridge(image, points, fwhm, max_offset=max_offset, stride=stride)
        trimmed = extend_to_edges(points, image.shape) if stride > 1 else None
        if trimmed is None:
            trimmed = find_ends(image, points, fwhm, keep_ends=keep_ends)
        if trimmed is None:
            return None
        points = trimmed
        same_length = abs(line_length(points) - old_length) < 0.04 * old_length + 2
        if same_length and 0.6 < fwhm / old_fwhm < 1.7:
            break
    snr = measure_snr(image, points, fwhm, stride)
    return replace(candidate, points=level.to_frame(points), fwhm=fwhm * level.factor, snr=snr, stride=stride)


def _preview(image: np.ndarray, points: np.ndarray, fwhm: float) -> tuple[float, float]:
    """Find how sparsely a long line may be sampled, and its width if it is bright enough to show it."""
    length = line_length(points)
    along = np.linspace(0, length, MIN_SAMPLES)
    strip = extract_strip(image, points, along, strip_offsets(3 * fwhm, fwhm / 3))
    profiles = nan_to_zero(nanmedian(strip.T.reshape(-1, 8, MIN_SAMPLES // 8)))
    profiles -= nanmedian(profiles.T)
    height = max(float(nanmedian(profiles.max(axis=0))), 0.1)
    if height > 3:
        # A Gaussian of the guessed width would have an area of about 3.5 samples times its height.
        fwhm *= float(np.clip(nanmedian(profiles.sum(axis=0)) / height / 3.5, 0.35, 1))
    samples_needed = max(MIN_SAMPLES, (_AMPLE_SNR / height) ** 2)
    return max(1, length / samples_needed), max(fwhm, MIN_FWHM)
