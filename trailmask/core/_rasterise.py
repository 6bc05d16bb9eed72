"""Turn several trails into one mask."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from trailmask.core._trail import Trail

_MAX_GAP = 2.5  # pixels; a narrower gap between two trails is masked, or a shallow crossing leaves islands
_STEPS_PER_PIXEL = 100  # distances are held in bytes, so that a large frame needs no second array
_MASKED = np.uint8(255)  # above any distance


def rasterise_trails(
    trails: Iterable[Trail], shape: tuple[int, int], executor: Executor | None
) -> np.ndarray:
    """Return the boolean (rows, columns) mask of some trails, tracing them on `executor` if there is one."""
    # How much of the gap is left at each pixel, beyond its distance to the nearest trail so far. A later
    # trail that comes within that masks the pixel.
    gap_left = np.zeros(shape[0] * shape[1], np.uint8)
    full_gap = np.uint8(_MAX_GAP * _STEPS_PER_PIXEL)
    map_trails = map if executor is None else executor.map
    for indices, distances in map_trails(_trace, trails):
        earlier = gap_left[indices]
        remaining = np.maximum(earlier, full_gap - distances)
        gap_left[indices] = np.where(distances <= earlier, _MASKED, remaining)
    mask = np.equal(gap_left, _MASKED, out=gap_left.view(bool))
    return mask.reshape(shape)


def _trace(trail: Trail) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the pixels in and near a trail's mask, and their distances from it in steps."""
    rows, columns, distances = trail.mask_pixels(margin=_MAX_GAP)
    steps = np.ceil(distances.clip(0) * _STEPS_PER_PIXEL)
    return rows * trail.shape[1] + columns, steps.astype(np.uint8)
