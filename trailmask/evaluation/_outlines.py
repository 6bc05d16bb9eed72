"""Narrow loose outlines, drawn around trails, to the ridge inside them."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.core import Label, LabelledFrame, polygon_axis
from trailmask.imaging import BinnedImage, line_length, line_normals, points_at

_CHUNKS = 12
_END_MARGIN = 9  # pixels by which outlines overshoot their trails
_SIDE_MARGIN = 8  # pixels of sky that are read beyond an outline
_STEP = 0.5  # pixels between samples across
_MAX_BOW = 8  # samples by which the ridge's middle may leave its chord
_MIN_SNR = 6  # of the ridge; thousands of paths are tried
_MIN_WIDTH = 2.0  # pixels
_NODES = 7  # of the label's line


def add_outlines(frame: LabelledFrame, polygons: list[np.ndarray]) -> None:
    """Label the ridge in each (N, 2) polygon as a trail, and the rest of it as ignored."""
    level = BinnedImage(frame.data, factor=1)
    for polygon in polygons:
        outline = polygon_axis(polygon)
        frame.ignore.append(outline)
        ridge = _find_ridge(level.snr_image, outline)
        if ridge is not None:
            frame.trails.append(ridge)


def _find_ridge(snr_image: np.ndarray, outline: Label) -> Label | None:
    length = line_length(outline.points)
    if length < 2 * (_END_MARGIN + _SIDE_MARGIN):
        return None
    normal = line_normals(outline.points)[0]
    along = np.linspace(_END_MARGIN, length - _END_MARGIN, _CHUNKS * int(length / _CHUNKS))
    half_width = outline.width / 2 + _SIDE_MARGIN
    across = np.arange(-half_width, half_width, _STEP)
    grid = points_at(outline.points, along)[:, None] + across[:, None] * normal
    strip = cv2.remap(snr_image, grid.astype(np.float32), None, cv2.INTER_LINEAR)
    profiles = strip.clip(-4, 8).reshape(_CHUNKS, -1, len(across)).mean(axis=1)
    profiles = cv2.GaussianBlur(profiles, (0, 1), sigmaX=1.5) - cv2.GaussianBlur(profiles, (0, 1), sigmaX=10)

    path = _find_brightest_parabola(profiles)
    if path is None:
        return None
    columns = np.rint(path).astype(int)
    profile = np.mean([row[column - 8 : column + 8] for row, column in zip(profiles, columns)], axis=0)
    fwhm = _STEP * np.count_nonzero(profile > profile.max() / 2)

    # The path is known at the chunks' middles, and the label runs to their outer ends.
    parabola = np.polyfit(np.linspace(-1, 1, _CHUNKS), path, deg=2)
    phases = np.linspace(-1, 1, _NODES) * _CHUNKS / (_CHUNKS - 1)
    offsets = across[0] + _STEP * np.polyval(parabola, phases)
    points = points_at(outline.points, np.linspace(along[0], along[-1], _NODES)) + offsets[:, None] * normal
    return Label(points, max(_MIN_WIDTH, fwhm))


def _find_brightest_parabola(profiles: np.ndarray) -> np.ndarray | None:
    """Find its column in each row of (chunk, across) profiles, or None if none stands out of the noise."""
    margin = _SIDE_MARGIN / _STEP
    ends = np.arange(margin, profiles.shape[1] - margin)
    if not len(ends):
        return None
    bows = np.arange(-_MAX_BOW, _MAX_BOW + 1, 2)
    start, stop, bow = (grid.reshape(-1, 1) for grid in np.meshgrid(ends, ends, bows))
    phase = np.linspace(-1, 1, _CHUNKS)
    paths = start * (1 - phase) / 2 + stop * (1 + phase) / 2 + bow * (1 - phase**2)
    heights = profiles[np.arange(_CHUNKS), np.rint(paths).astype(int)].mean(axis=1)
    best = np.argmax(heights * (1 - 0.01 * np.abs(bow[:, 0])))  # the straighter of two alike
    error = 1.48 * np.median(np.abs(profiles)) / np.sqrt(_CHUNKS)
    return paths[best] if heights[best] >= _MIN_SNR * error else None
