"""List each object once, though its light raises many neighbouring and crossing trajectories."""

from __future__ import annotations

import numpy as np

from trailmask.movers.prepare import Exposures, displacements
from trailmask.movers.search._candidates import MIN_SNR, Candidates, stacked_snr
from trailmask.series import MIN_FRAMES

# A source claims the pixels within one FWHM, and more once its wings rise above the noise.
_WINGS_SNR = 7
_WINGS_GROWTH = 1.3  # FWHM for each factor of ten in S/N
_MIN_UNCLAIMED_SNR = 0.9 * MIN_SNR


def select_distinct(candidates: Candidates, exposures: Exposures) -> np.ndarray:
    """Return the rows, strongest first, that keep enough light where no stronger candidate passes."""
    trajectories, snr, psi, phi, kept = candidates
    x, y, dx, dy = trajectories.T
    positions = exposures.positions(trajectories)
    thresholds = _MIN_UNCLAIMED_SNR * np.sqrt(exposures.retained_fractions(displacements(trajectories)))
    wings = _WINGS_GROWTH * np.log10(np.maximum(snr / _WINGS_SNR, 1))
    radii = exposures.fwhm * (1 + wings) + exposures.smear_lengths(trajectories) / 2

    # Sorting by x finds the few neighbours of each, so that the time doesn't grow as the square.
    by_x = np.argsort(x)
    sorted_x = x[by_x]
    max_offset = (np.abs(dx) + radii).max(initial=0)

    claimed = np.zeros(kept.shape, bool)
    selected = []
    for row in np.argsort(-snr):
        if claimed[row].any():
            unclaimed = kept[row] & ~claimed[row]
            if unclaimed.sum() < max(MIN_FRAMES, kept[row].sum() / 2):
                continue
            if stacked_snr(psi[row], phi[row], unclaimed) < thresholds[row]:
                continue
        selected.append(row)
        start, stop = np.searchsorted(sorted_x, [x[row] - max_offset, x[row] + max_offset])
        near = by_x[start:stop]
        near = near[np.abs(y[near] - y[row]) < max_offset + np.abs(dy[near])]
        claimed[near] |= ((positions[near] - positions[row]) ** 2).sum(axis=-1) < radii[row] ** 2
    return np.array(selected, int)
