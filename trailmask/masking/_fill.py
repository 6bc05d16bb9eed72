"""Replace pixels with the sky around them."""

from __future__ import annotations

import numpy as np

from trailmask.core import as_planes, grey_pixels
from trailmask.imaging import BinnedImage, Pyramid


def colours_of(values: np.ndarray, bad: np.ndarray | None = None) -> list[tuple]:
    """Indices into a frame's planes that pick out each colour: a plane, or one phase of a mosaic."""
    if values.ndim == 2 and min(values.shape) >= 4 and Pyramid(grey_pixels(values, bad)).is_bayer:
        return [(0, slice(y, None, 2), slice(x, None, 2)) for y in (0, 1) for x in (0, 1)]
    return [(plane, slice(None), slice(None)) for plane in range(len(as_planes(values)))]


def fill_with_sky(
    values: np.ndarray, mask: np.ndarray, noise: np.random.Generator | None = None
) -> np.ndarray:
    """A float copy with each colour's local sky under a 2-D mask and, given a generator, its noise."""
    filled = values.astype(np.result_type(values.dtype, np.float32))
    for colour in colours_of(values) if mask.any() else ():
        part, hole = as_planes(filled)[colour], mask[colour[1:]]
        level = BinnedImage(grey_pixels(part, hole), 1)
        part[hole] = level.background_image()[hole]
        if noise is not None:
            part[hole] += noise.normal(0, level.rms_at(np.argwhere(hole)[:, ::-1]))
    return filled
