"""Robust first guesses, from which the fit of a trail starts. Arrays have a value per pixel of a band."""

from __future__ import annotations

import numpy as np

from trailmask.imaging import Band, nan_to_zero, nanmedian
from trailmask.masking._noise import measure_noise, subtract_neighbours

_SKY_STRETCH = 48.0  # pixels along the track that have one median; several stars long
_MIN_RELATIVE_NOISE = 1e-4  # of the brightest pixel, for a frame with no noise; the model is no finer


def measure_sky_noise(values: np.ndarray, is_sky: np.ndarray) -> float:
    """Return the sky's standard deviation, which is never zero, from the values of a band less its level."""
    differences = subtract_neighbours(values[is_sky].astype(float))
    round_off = _MIN_RELATIVE_NOISE * float(np.nanmax(np.abs(values)))
    return max(measure_noise(differences), round_off) or 1.0


def _take_medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The median of each numbered group, or NaN. `scipy.ndimage.median` is several times slower."""
    ordered = values[np.argsort(groups.astype(np.uint16), kind="stable")]
    parts = np.split(ordered, np.cumsum(np.bincount(groups))[:-1])
    return np.array([nanmedian(part) if len(part) else np.nan for part in parts], np.float32)


def guess_light(values: np.ndarray, across: np.ndarray, fwhm: float) -> np.ndarray:
    """Return, for each pixel, the median at its distance from the centre line, which stars don't move."""
    bin_width = min(fwhm / 4, 1)
    bins = np.rint((across - across.min()) / bin_width).astype(np.intp)
    return nan_to_zero(_take_medians(values, bins))[bins]


def guess_sky(values: np.ndarray, band: Band, is_sky: np.ndarray) -> np.ndarray:
    """Return each pixel's sky from medians on both sides, so that a gradient doesn't pass for outliers."""
    position = (band.along - band.along.min()) / _SKY_STRETCH
    stretches = position.astype(np.intp)
    sides = []
    for side in (is_sky & (band.across < 0), is_sky & (band.across > 0)):
        if side.any():
            medians = _take_medians(values[side], stretches[side])
            known = np.flatnonzero(~np.isnan(medians))
            sides.append(np.interp(position, known + 0.5, medians[known]))
    fraction = (1 + band.across / np.abs(band.across[is_sky]).mean()) / 2
    return (sides[0] + fraction * (sides[-1] - sides[0])).astype(np.float32)
