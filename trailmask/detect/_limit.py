"""The faintest trail that a search of a frame would find."""

from __future__ import annotations

import numpy as np

from trailmask.detect.fit import measure_ridge_height
from trailmask.imaging import Pyramid, resample_line

_FWHM = 4.0  # pixels; the limit is stated for a trail this wide
_SNR = 10.0  # at which nearly all trails are found
_MAX_PROBE_LENGTH = 300  # binned pixels
# The middles of the lines on which the noise is measured, as fractions of the frame, and their angles.
_PROBES = {(0.3, 0.3): 0.4, (0.7, 0.3): 1.2, (0.5, 0.5): 2.0, (0.3, 0.7): 2.7, (0.7, 0.7): 0.7}


def estimate_limit(pyramid: Pyramid) -> float:
    """Estimate the peak of the faintest trail across the frame's shorter side, in the frame's unit."""
    level = pyramid[2]
    rows, columns = level.pixels.shape
    side = min(rows, columns)
    length = min(side / 2, _MAX_PROBE_LENGTH)
    errors = []
    for fractions, angle in _PROBES.items():
        middle = np.multiply(fractions, (columns, rows))
        x, y = middle.astype(int)
        if level.snr_image[y, x : x + 16].any():
            line = middle + np.outer([-length / 2, length / 2], [np.cos(angle), np.sin(angle)])
            _, error = measure_ridge_height(level.snr_image, line, fwhm=_FWHM / level.factor)
            errors.append(error * np.median(level.rms_at(level.to_frame(resample_line(line, step=32)))))
    if not errors:
        return np.nan
    return float(_SNR * np.median(errors) * np.sqrt(length / side))
