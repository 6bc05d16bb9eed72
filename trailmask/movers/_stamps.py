"""Stack a small picture along each track."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.movers._difference import Differences
from trailmask.movers._exposures import Exposures

SIZE = 43
FWHM = 3.0  # of the stars in every stamp, so that one network serves any telescope
_BRIGHT = 15.0
_AT_ONCE = 100


def stamps_along(
    tracks: np.ndarray, frames: np.ndarray, differences: Differences, exposures: Exposures
) -> np.ndarray:
    """The weighted mean of each track's `frames` over its noise, and the static sky that lay beneath it.

    They come as (track, 2, row, column), in a unit that makes a point source's peak its S/N.
    """
    step = max(exposures.fwhm / FWHM, 0.6)
    fine = int(np.ceil(step / 1.4))  # samples for each pixel of a stamp
    steps = (np.arange(SIZE * fine, dtype=np.float32) - (SIZE * fine - 1) / 2) * np.float32(step / fine)
    sums, weights, static = np.zeros((3, len(tracks), SIZE * fine, SIZE * fine), np.float32)
    positions = exposures.positions(tracks).astype(np.float32)
    for i, (frame, weight) in enumerate(zip(differences.values, differences.weights)):
        used, weighted = np.flatnonzero(frames[:, i]), frame * weight
        for first in range(0, len(used), _AT_ONCE):
            rows = used[first : first + _AT_ONCE]
            x, y = positions[rows, i].T[..., None, None]
            x, y = (one.reshape(-1, len(steps)) for one in np.broadcast_arrays(x + steps, y + steps[:, None]))
            for total, image in [(sums, weighted), (weights, weight), (static, differences.static)]:
                total[rows] += cv2.remap(image, x, y, cv2.INTER_LINEAR).reshape(len(rows), len(steps), -1)
    usual = frames @ np.median(differences.meshes, axis=(1, 2))
    static *= (np.sqrt(usual) / np.maximum(frames.sum(axis=1), 1))[:, None, None]
    stamps = np.stack([sums / np.sqrt(weights + np.float32(1e-30)), static], axis=1)
    if fine > 1:
        stamps = stamps.reshape(-1, 2, SIZE, fine, SIZE, fine).mean(axis=(3, 5))
    psf = exposures.psfs.mean(axis=0)
    return stamps * np.float32(np.linalg.norm(psf) / psf.max())


def dimming(snr: np.ndarray) -> np.ndarray:
    """What a stamp is divided by for the networks, so that a bright one stays in their range."""
    return np.maximum(snr / _BRIGHT, 1).astype(np.float32)


def relative_widths(stamps: np.ndarray) -> np.ndarray:
    """The width of each stamp's source, against that of a star."""
    ratios = np.geomspace(0.3, 3, 41)
    profiles = np.exp(-2.773 * ((np.arange(SIZE) - SIZE // 2) / (FWHM * ratios[:, None])) ** 2)
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    return ratios[((profiles @ stamps[:, 0]) * profiles).sum(axis=-1).argmax(axis=1)]
