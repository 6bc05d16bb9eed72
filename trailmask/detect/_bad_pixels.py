"""Keep bad pixels from hiding trails, and from passing for them."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.detect.fit import Candidate
from trailmask.imaging import line_normals, sample_line, strip_offsets

_SAMPLED_ROWS = 60
_MIN_EDGE_FRACTION = 0.01  # of pixels that are good and have a bad neighbour; fewer spoil no measurement
_MIN_NEIGHBOURS = 3  # good ones, of eight
_BAND_ROWS = 256
_MIN_MASKED_FRACTION = 0.8  # of a line beside a candidate


def has_scattered_bad_pixels(grey: np.ndarray) -> bool:
    """Tell whether so many pixels border on NaN that interpolating would spread it over much of a frame."""
    rows = np.linspace(0, len(grey) - 2, _SAMPLED_ROWS).astype(int)
    bad = np.isnan(grey[rows])
    edges = (bad[:, 1:] != bad[:, :-1]) | (bad != np.isnan(grey[rows + 1]))[:, 1:]
    return bool(edges.mean() > _MIN_EDGE_FRACTION)


def fill_bad_pixels(grey: np.ndarray, *, is_bayer: bool) -> np.ndarray:
    """Copy a float32 frame, with the mean of its good neighbours for each NaN that has enough of them.

    In a Bayer frame the neighbours are those of the same colour.
    """
    filled = grey.copy()
    step = 2 if is_bayer else 1
    for y, x in np.ndindex(step, step):
        source = grey[y::step, x::step]
        target = filled[y::step, x::step]
        for top in range(0, len(source), _BAND_ROWS):
            margin = min(top, 1)
            band = _fill_band(source[top - margin : top + _BAND_ROWS + 1])
            target[top : top + _BAND_ROWS] = band[margin : margin + _BAND_ROWS]
    return filled


def _fill_band(band: np.ndarray) -> np.ndarray:
    good = ~np.isnan(band)
    sums = cv2.boxFilter(np.where(good, band, 0), -1, (3, 3), normalize=False)
    counts = cv2.boxFilter(good.astype(np.float32), -1, (3, 3), normalize=False)
    return np.where(good | (counts < _MIN_NEIGHBOURS), band, sums / np.maximum(counts, 1))


def runs_beside_masked_line(candidate: Candidate, grey: np.ndarray) -> bool:
    """Tell whether a candidate is the rim of a masked column or trail, which is NaN in `grey`."""
    probes = sample_line(candidate.points)
    offsets = strip_offsets(candidate.fwhm + 2, step=1)
    positions = probes[:, None] + offsets[:, None] * line_normals(probes)[:, None]
    x, y = np.rint(positions).clip(0, np.array(grey.shape[::-1]) - 1).astype(int).T
    return bool(np.isnan(grey[y, x]).mean(axis=1).max() > _MIN_MASKED_FRACTION)
