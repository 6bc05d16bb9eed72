"""Cut a series into tiles that fit in memory."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise, product
from math import ceil
from typing import TypeAlias

import numpy as np

from trailmask.movers.prepare import Exposures, SearchSetup
from trailmask.movers.search._stamps import STAMP_FWHM, STAMP_SIZE

Window: TypeAlias = tuple[slice, slice]  # rows and columns

_VALUES_PER_TILE = 12e6  # pixels times frames; a tile's search holds about 25 bytes for each
_MIN_SIDE = 256  # pixels
_INTERPOLATION_MARGIN = 4  # pixels


@dataclass(frozen=True, eq=False)
class Tile:
    """Part of a series, with all that its search needs, so that it can be sent to another process."""

    cube: np.ndarray  # (frame, row, column), with NaN for missing pixels
    origin: np.ndarray  # the (x, y) pixel of the series at which the cube starts
    window: Window  # of the cube; the trajectories that pass through it at time 0 are searched
    exposures: Exposures
    max_displacement: float  # pixels

    @property
    def offset(self) -> np.ndarray:
        """What is added to a trajectory in the tile to give one in the series."""
        return np.array([*self.origin, 0, 0])


def split_into_windows(setup: SearchSetup) -> list[Window]:
    """Divide the field into windows of about equal size, whose tiles fit in memory."""
    margin = _get_margin(setup)
    tile_side = np.sqrt(_VALUES_PER_TILE / len(setup.series.frames))
    side = max(tile_side - 2 * margin, _MIN_SIDE, 2 * margin)

    def split(size: int) -> list[slice]:
        edges = np.linspace(0, size, num=ceil(size / side) + 1).astype(int).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    height, width = setup.series.shape
    return list(product(split(height), split(width)))


def cut_tile(setup: SearchSetup, window: Window) -> Tile:
    """Read a window of the series, with the margin that its trajectories and their stamps need."""
    series = setup.series
    margin = _get_margin(setup)
    rows, columns = window
    height, width = series.shape
    top = max(rows.start - margin, 0)
    left = max(columns.start - margin, 0)
    bottom = min(rows.stop + margin, height)
    right = min(columns.stop + margin, width)
    cube = series.read_cube(slice(top, bottom), slice(left, right))
    inner = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    return Tile(cube, np.array([left, top]), inner, series.exposures, setup.max_displacement)


def _get_margin(setup: SearchSetup) -> int:
    stamp_radius = STAMP_SIZE / 2 * setup.series.exposures.fwhm / STAMP_FWHM
    return int(setup.max_displacement / 2 + stamp_radius) + _INTERPOLATION_MARGIN
