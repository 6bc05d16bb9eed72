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
_MOST_STRETCH = 5


def stamps_along(
    tracks: np.ndarray,
    frames: np.ndarray,
    differences: Differences,
    exposures: Exposures,
    rounded: bool = False,
) -> np.ndarray:
    """The weighted mean of each track's `frames` over its noise, and the static sky that lay beneath it.

    They come as (track, 2, row, column), in a unit that makes a point source's peak its S/N. A `rounded`
    stamp is squeezed along the motion, so that a mover looks the same however far it is drawn out.
    """
    stretches = np.minimum(exposures.stretches(tracks), _MOST_STRETCH) if rounded else np.ones(len(tracks))
    directions = tracks[:, 2:] / (np.hypot(*tracks[:, 2:].T)[:, None] + 1e-9)
    step = max(exposures.fwhm / FWHM, 0.6)
    axes = step * (np.eye(2) + np.einsum("k,ki,kj->kij", stretches - 1, directions, directions))
    fines = np.ceil(step * stretches / 1.4).astype(int)  # samples for each pixel of a stamp
    sums, weights, static = totals = np.zeros((3, len(tracks), SIZE, SIZE), np.float32)
    positions = exposures.positions(tracks).astype(np.float32)
    weighted = differences.values * differences.weights
    for fine in np.unique(fines):
        steps = (np.arange(SIZE * fine) - (SIZE * fine - 1) / 2) / fine
        grid = np.array(np.meshgrid(steps, steps), np.float32).reshape(2, -1)
        alike = np.flatnonzero(fines == fine)
        for rows in np.array_split(alike, -(-len(alike) * fine // _AT_ONCE)):
            offsets = (axes[rows].astype(np.float32) @ grid).reshape(len(rows), 2, len(steps), len(steps))
            for i in np.flatnonzero(frames[rows].any(axis=0)):
                used = frames[rows, i]
                x, y = (offsets[used, axis] + positions[rows[used], i, axis, None, None] for axis in (0, 1))
                images = weighted[i], differences.weights[i], differences.static
                totals[:, rows[used]] += [_cutouts(image, x, y) for image in images]
    usual = frames @ np.median(differences.meshes, axis=(1, 2))
    static *= (np.sqrt(usual) / np.maximum(frames.sum(axis=1), 1))[:, None, None]
    stamps = np.stack([sums / np.sqrt(weights + np.float32(1e-30)), static], axis=1)
    psf = exposures.psfs.mean(axis=0)
    return stamps * (np.linalg.norm(psf) / psf.max() * np.sqrt(stretches)).astype("f4")[:, None, None, None]


def _cutouts(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An image at places given as (stamp, row, column), binned to the stamps' size."""
    strip = cv2.remap(image, x.reshape(-1, x.shape[-1]), y.reshape(-1, x.shape[-1]), cv2.INTER_LINEAR)
    return cv2.resize(strip, (SIZE, len(x) * SIZE), interpolation=cv2.INTER_AREA).reshape(-1, SIZE, SIZE)


def dimming(snr: np.ndarray) -> np.ndarray:
    """What a stamp is divided by for the networks, so that a bright one stays in their range."""
    return np.maximum(snr / _BRIGHT, 1).astype(np.float32)


def relative_widths(stamps: np.ndarray) -> np.ndarray:
    """The width of each stamp's source, against that of a star."""
    ratios = np.geomspace(0.3, 3, 41)
    profiles = np.exp(-2.773 * ((np.arange(SIZE) - SIZE // 2) / (FWHM * ratios[:, None])) ** 2)
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    return ratios[((profiles @ stamps[:, 0]) * profiles).sum(axis=-1).argmax(axis=1)]
