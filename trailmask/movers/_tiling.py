"""Cut a series into tiles that fit in memory, and run them on an executor."""

from __future__ import annotations

from itertools import pairwise, product

import numpy as np
from astropy.table import Table

from trailmask.movers._series import Series
from trailmask.movers._stamps import FWHM, SIZE
from trailmask.movers._tile import Tile

Window = tuple[slice, slice]

_TILE_VALUES = 12e6  # pixels times frames; a tile's search holds about 25 bytes for each
_LEAST_SIDE = 256


def windows_of(series: Series, reach: float) -> list[Window]:
    margin = _margin(series, reach)
    side = max(np.sqrt(_TILE_VALUES / len(series.frames)) - 2 * margin, _LEAST_SIDE, 2 * margin)
    edges = (
        np.linspace(0, size, int(np.ceil(size / side)) + 1).astype(int).tolist() for size in series.shape
    )
    rows, columns = ([slice(*pair) for pair in pairwise(axis)] for axis in edges)
    return list(product(rows, columns))


def tile_around(series: Series, window: Window, reach: float, implants: Table | None = None) -> Tile:
    margin = _margin(series, reach)
    rows, columns = (
        slice(max(part.start - margin, 0), min(part.stop + margin, size))
        for part, size in zip(window, series.shape)
    )
    own = [
        slice(part.start - outer.start, part.stop - outer.start)
        for part, outer in zip(window, (rows, columns))
    ]
    origin = np.array([columns.start, rows.start])
    return Tile(series.cube(rows, columns), origin, (own[0], own[1]), series.exposures, reach, implants)


def _margin(series: Series, reach: float) -> int:
    return int(reach / 2 + SIZE / 2 * series.exposures.fwhm / FWHM) + 4
