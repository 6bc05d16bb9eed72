"""Look for a trail along a line that the user gives."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from trailmask.detect.fit import Candidate, centre_on_ridge, measure_snr, refine
from trailmask.detect.propose._starless import remove_stars
from trailmask.imaging import BinnedImage, Pyramid

_MAX_OFFSET = 14  # pixels by which either end may be off, sideways
_MIN_SNR = 4.0  # so few lines are tried that noise rarely gets this high
_MIN_SNR_FOR_ENDS = 12  # the ends of a fainter trail are the user's to judge
_MIN_FWHM = 3.0  # pixels


def follow_seeds(lines: list[np.ndarray], pyramid: Pyramid) -> list[Candidate | None]:
    """Find the trail near each (N, 2) line of the frame, or None where there is none."""
    if not lines:
        return []
    level = pyramid[2]
    images = [level.snr_image, remove_stars(level)]
    found: list[Candidate | None] = []
    for line in lines:
        best = max((_fit_seed(line, level, image) for image in images), key=lambda fitted: fitted.snr)
        found.append(best if best.snr >= _MIN_SNR else None)
    return found


def _fit_seed(line: np.ndarray, level: BinnedImage, image: np.ndarray) -> Candidate:
    points = level.from_frame(line)
    points, fwhm = centre_on_ridge(image, points, fwhm=2.0, max_offset=_MAX_OFFSET / level.factor)
    snr = measure_snr(image, points, fwhm)
    candidate = Candidate(level.to_frame(points), level.factor * fwhm, level.factor, snr=snr)
    if snr > _MIN_SNR_FOR_ENDS:
        candidate = refine(candidate, level, image, max_offset=2.5, keep_ends=True) or candidate
    return replace(candidate, fwhm=max(candidate.fwhm, _MIN_FWHM))
