"""A mover is drawn out along its motion in each exposure, and the search's filter is drawn out to match."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from trailmask.imaging import robust_std
from trailmask.movers._exposures import Exposures

_STEP = 1.5  # in FWHM, between the smears that are tried; it loses about 1% of the S/N
_LONGEST = 6  # in FWHM; longer smears are filtered as if this long


def by_smear(
    grid: np.ndarray, psi: np.ndarray, phi: np.ndarray, exposures: Exposures
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The grid's velocities in groups of like smear, each with the Ψ and Φ that suit it."""
    duration = float(exposures.durations.mean())
    steps = grid * duration / exposures.fwhm
    steps = np.rint(steps / np.maximum(np.hypot(*steps.T) / _LONGEST, 1)[:, None] / _STEP).astype(int)
    # Opposite motions smear alike.
    steps[(steps[:, 0] < 0) | ((steps[:, 0] == 0) & (steps[:, 1] < 0))] *= -1
    kinds, groups = np.unique(steps, axis=0, return_inverse=True)
    for number, kind in enumerate(kinds):
        velocities = grid[groups.ravel() == number]
        if kind.any():
            smears = np.outer(exposures.durations / duration, kind * _STEP * exposures.fwhm)
            yield velocities, *_smeared(psi, phi, smears)
        else:
            yield velocities, psi, phi


def _smeared(psi: np.ndarray, phi: np.ndarray, smears: np.ndarray) -> np.ndarray:
    result = np.empty((2, *psi.shape), np.float32)
    for i, smear in enumerate(smears):
        kernel = _line(smear)
        for source, target in zip((psi[i], phi[i]), result[:, i]):
            cv2.filter2D(source, -1, kernel, target, borderType=cv2.BORDER_CONSTANT)
        # Averaging lowers the noise, by as much as neighbouring pixels are independent.
        signal, weight = result[:, i, ::3, ::3]
        shown = weight > 0.3 * weight.mean()
        np.maximum(result[1, i], 0, out=result[1, i])
        result[1, i] *= np.clip(robust_std(signal[shown] / np.sqrt(weight[shown])) ** 2, 0.05, 1)
    return result


def _line(smear: np.ndarray) -> np.ndarray:
    reach = np.ceil(np.abs(smear) / 2).astype(int)
    x, y = np.rint(np.outer(smear / 2, np.linspace(-1, 1, 100)) + reach[:, None]).astype(int)
    kernel = np.zeros(2 * reach[::-1] + 1, np.float32)
    np.add.at(kernel, (y, x), 1 / len(x))
    return kernel
