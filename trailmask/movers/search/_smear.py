"""A mover is smeared along its motion in each exposure, so the matched filter is smeared too."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from trailmask.imaging import robust_std
from trailmask.movers.prepare import Exposures
from trailmask.movers.search._likelihood import WELL_COVERED

_SMEAR_STEP = 1.5  # FWHM between the smears that are tried; it loses about 1% of the S/N
_MAX_SMEAR = 6  # FWHM; longer smears are filtered as if this long
_MIN_VARIANCE_RATIO = 0.05  # no smear that is tried averages more noise away


def group_by_smear(
    grid: np.ndarray, psi: np.ndarray, phi: np.ndarray, exposures: Exposures
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Group the trial velocities by the smear that they cause.

    Parameters
    ----------
    grid : (velocity, xy) `~numpy.ndarray`
        Motions over the series, in pixels.
    psi, phi : (frame, row, column) `~numpy.ndarray`
        The likelihood images of a source at rest.
    exposures : `Exposures`

    Yields
    ------
    velocities, psi, phi : `~numpy.ndarray`
        Rows of ``grid``, and the likelihood images that suit them.
    """
    mean_duration = float(exposures.durations.mean())
    smears = grid * mean_duration / exposures.fwhm
    smears /= np.maximum(np.hypot(*smears.T) / _MAX_SMEAR, 1)[:, None]
    steps = np.rint(smears / _SMEAR_STEP).astype(int)
    # Opposite motions smear alike.
    x, y = steps.T
    steps[(x < 0) | ((x == 0) & (y < 0))] *= -1
    for step in np.unique(steps, axis=0):
        velocities = grid[(steps == step).all(axis=1)]
        if step.any():
            frame_smears = np.outer(exposures.durations / mean_duration, step * _SMEAR_STEP * exposures.fwhm)
            yield velocities, *_smear_images(psi, phi, frame_smears)
        else:
            yield velocities, psi, phi


def _smear_images(psi: np.ndarray, phi: np.ndarray, smears: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smeared_psi, smeared_phi = np.empty((2, *psi.shape), np.float32)
    for index, (signal, weight) in enumerate(zip(smeared_psi, smeared_phi)):
        kernel = _line_kernel(smears[index])
        cv2.filter2D(psi[index], -1, kernel, dst=signal, borderType=cv2.BORDER_CONSTANT)
        cv2.filter2D(phi[index], -1, kernel, dst=weight, borderType=cv2.BORDER_CONSTANT)
        # Averaging lowers the noise, by as much as neighbouring pixels are independent.
        sample = weight[::3, ::3]
        covered = sample > WELL_COVERED * sample.mean()
        variance_ratio = robust_std(signal[::3, ::3][covered] / np.sqrt(sample[covered])) ** 2
        np.maximum(weight, 0, out=weight)
        weight *= np.clip(variance_ratio, _MIN_VARIANCE_RATIO, 1)
    return smeared_psi, smeared_phi


def _line_kernel(smear: np.ndarray) -> np.ndarray:
    """A centred line of unit sum that spans (dx, dy) pixels."""
    half_size = np.ceil(np.abs(smear) / 2).astype(int)
    samples = np.outer(smear / 2, np.linspace(-1, 1, num=100))
    x, y = np.rint(samples + half_size[:, None]).astype(int)
    kernel = np.zeros(2 * half_size[::-1] + 1, np.float32)
    np.add.at(kernel, (y, x), 1 / len(x))
    return kernel
