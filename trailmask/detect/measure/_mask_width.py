"""How far from the centre line a trail's light goes. Values are in units of one pixel's noise."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from trailmask.detect.fit import Candidate
from trailmask.detect.measure._profile_fit import ProfileFit
from trailmask.detect.measure._sampling import CrossSections
from trailmask.imaging import nan_to_zero, nanmedian, robust_std

# A mask extends to where the trail falls below both of these.
_NOISE_FRACTION = 0.25
_PEAK_FRACTION = 0.1
MAX_HALF_WIDTH = 8  # FWHM


def get_edge_level(peak: float) -> float:
    """Return the height at which the mask of a trail of this peak ends."""
    return min(_NOISE_FRACTION, _PEAK_FRACTION * peak)


def find_parallel_lights(across: np.ndarray, is_lit: np.ndarray, candidate: Candidate) -> float:
    """Find how many pixels out, towards positive `across`, there is light that one profile leaves."""
    if not is_lit.any():
        return 0.0
    labels, count = ndimage.label(is_lit)
    max_distance = max(candidate.span, 2 * candidate.fwhm, 8)
    lights = [across[labels == label] for label in range(1, count + 1)]
    edges = [light.max() + candidate.fwhm / 3 for light in lights if np.abs(light).min() <= max_distance]
    return max(edges, default=0.0)


def measure_wander(sections: CrossSections, fit: ProfileFit, half_width: float) -> np.ndarray:
    """Measure how far the ridge clearly lies from the line in each chunk, as at a step between two trails."""
    across = sections.across - fit.centre
    chunks = nan_to_zero(sections.chunks)
    on_line = ndimage.median_filter(chunks[:, np.abs(across).argmin()], size=5, mode="mirror")
    if on_line.min() > 0.5 * nanmedian(on_line):
        return np.zeros(len(chunks))

    starless = ndimage.median_filter(chunks, size=(5, 1), mode="mirror")
    shifts = across[np.abs(across) <= half_width + 2]
    kernels = fit.profile(across - shifts[:, None])
    heights = starless @ (kernels / kernels.sum(axis=1, keepdims=True)).T.astype(np.float32)
    best = heights.max(axis=1)
    unshifted = heights[:, np.abs(shifts).argmin()]
    noise = robust_std(starless[:, sections.is_sky])
    is_clear = (best > 2 * unshifted) & (best > 0.4 * nanmedian(best)) & (best - unshifted > 3 * noise)
    wander = np.where(is_clear, np.abs(shifts[heights.argmax(axis=1)]), 0)
    return ndimage.maximum_filter1d(wander, size=3)
