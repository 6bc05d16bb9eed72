"""Narrow loose outlines, drawn around trails, to the ridge inside them."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.core import Label, LabelledFrame, polygon_axis
from trailmask.imaging import BinnedImage, points_at

_CHUNKS = 12
_END_MARGIN = 9  # outlines overshoot their trails by about this many pixels


def add_outlines(frame: LabelledFrame, polygons: list) -> None:
    """Label the ridge in each polygon, and ignore the rest of it."""
    significance = BinnedImage(frame.data, 1).snr_image
    for polygon in polygons:
        frame.ignore.append(outline := polygon_axis(polygon))
        if ridge := _ridge(significance, outline.points, outline.width):
            frame.trails.append(ridge)


def _ridge(significance: np.ndarray, axis: np.ndarray, width: float) -> Label | None:
    length = np.hypot(*(axis[1] - axis[0]))
    if length < 2 * _END_MARGIN + 16:
        return None
    normal = (axis[1] - axis[0])[::-1] * [-1, 1] / length
    along = np.linspace(_END_MARGIN, length - _END_MARGIN, _CHUNKS * int(length / _CHUNKS))
    across = np.arange(-width / 2 - 8, width / 2 + 8, 0.5)
    grid = (points_at(axis, along)[:, None] + across[:, None] * normal).astype(np.float32)
    strip = np.clip(cv2.remap(significance, grid, None, cv2.INTER_LINEAR), -4, 8)
    profiles = strip.reshape(_CHUNKS, -1, len(across)).mean(axis=1)
    profiles = cv2.GaussianBlur(profiles, (0, 1), 1.5) - cv2.GaussianBlur(profiles, (0, 1), 10)

    phase = np.linspace(-1, 1, _CHUNKS)
    offsets = np.arange(16, len(across) - 16, dtype=np.float32)
    start, stop, bow = (g.reshape(-1, 1) for g in np.meshgrid(offsets, offsets, np.arange(-8, 9, 2)))
    paths = start * (1 - phase) / 2 + stop * (1 + phase) / 2 + bow * (1 - phase**2)
    indices = np.rint(paths).astype(int)
    scores = profiles[np.arange(_CHUNKS), indices].mean(axis=1)
    best = np.argmax(scores * (1 - 0.01 * np.abs(bow[:, 0])))
    if scores[best] < 4 * 1.48 * np.median(np.abs(profiles)) / np.sqrt(_CHUNKS) * 1.5:
        return None
    profile = np.mean([row[i - 8 : i + 8] for row, i in zip(profiles, indices[best])], axis=0)
    nodes = np.linspace(-1, 1, 7) * _CHUNKS / (_CHUNKS - 1)
    shifts = across[0] + 0.5 * np.polyval(np.polyfit(phase, paths[best], 2), nodes)
    points = points_at(axis, np.linspace(along[0], along[-1], 7)) + shifts[:, None] * normal
    return Label(points, max(2.0, 0.5 * (profile > profile.max() / 2).sum()))
