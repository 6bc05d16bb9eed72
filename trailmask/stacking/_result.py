"""A finished stack as a CCDData, with the table of what was rejected."""

from __future__ import annotations

import os
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.nddata import StdDevUncertainty
from astropy.table import Table
from astropy.units import UnitBase
from astropy.wcs import WCS

from trailmask.core import BIT_CARD, COUNT_CARD, SUBTRACTED_CARD, FlaggedCCDData, HeaderLike
from trailmask.series import StackFrame, restore_shape
from trailmask.stacking._reduce import Reduced


class Origin(NamedTuple):
    """Where a frame came from."""

    path: str | os.PathLike | None = None
    n_flagged: int = 0  # the values that it had masked as trails already


class _Rejection(NamedTuple):
    frame: int
    file: str
    reason: str
    pixels: int
    kind: str = ""
    x0: float = np.nan
    y0: float = np.nan
    x1: float = np.nan
    y1: float = np.nan
    width: float = np.nan


def make_stack(
    reduced: Reduced,
    rejected: Table,
    *,
    shape: tuple[int, ...],
    unit: UnitBase,
    meta: HeaderLike,
    wcs: WCS | None,
) -> FlaggedCCDData:
    """Return the stack in `shape`, under the first frame's header less what was true of that frame alone."""
    meta = deepcopy(meta)
    for card in (BIT_CARD, COUNT_CARD, SUBTRACTED_CARD):
        meta.pop(card, None)
    meta["NCOMBINE"] = len(reduced.n_masked)
    frame_count = restore_shape(reduced.frame_count, shape)
    return FlaggedCCDData(
        restore_shape(reduced.data, shape),
        unit=unit,
        meta=meta,
        wcs=deepcopy(wcs),
        mask=frame_count == 0,
        uncertainty=StdDevUncertainty(restore_shape(reduced.sigma, shape), copy=False),
        frame_count=frame_count,
        rejected=rejected,
    )


def tabulate_rejections(frames: Sequence[StackFrame], origins: Sequence[Origin], reduced: Reduced) -> Table:
    """Return a row for each trail, and for each frame's other masked and its clipped values."""
    n_planes = len(reduced.data)
    rows = []
    for index, (frame, origin) in enumerate(zip(frames, origins)):
        name = _get_file_name(origin)
        n_trail = origin.n_flagged
        if frame.trails:
            n_trail += n_planes * int(np.count_nonzero(frame.trails.to_mask()))
            for trail in frame.trails:
                pixels = n_planes * int(np.count_nonzero(trail.to_mask()))
                (x0, y0), (x1, y1) = trail.points[[0, -1]]
                rows.append(_Rejection(index, name, "trail", pixels, trail.kind, x0, y0, x1, y1, trail.width))
        counts = {
            "trail": origin.n_flagged,
            "masked": reduced.n_masked[index] - n_trail,
            "clipped": reduced.n_clipped[index],
        }
        rows += [_Rejection(index, name, reason, pixels) for reason, pixels in counts.items() if pixels > 0]
    columns = [[getattr(row, column) for row in rows] for column in _Rejection._fields]
    dtype = [np.int32, str, str, np.int64, str, float, float, float, float, float]
    return Table(columns, names=_Rejection._fields, dtype=dtype)


def _get_file_name(origin: Origin) -> str:
    """Without its folder, which is private, and in ASCII, which is all that a FITS table holds."""
    if origin.path is None:
        return ""
    return Path(origin.path).name.encode("ascii", errors="backslashreplace").decode()
