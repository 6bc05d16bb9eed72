"""The frames of a stack, in memory or on disk, read in bands of rows."""

from __future__ import annotations

import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trailmask.core import Trails


class Spool:
    """A temporary file of arrays. Unlike a memory map, it doesn't count towards the process's memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by __exit__)
        self.lock = threading.Lock()

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


class _Spooled:
    """A (plane, row, column) array in a spool, which can be indexed as ``[:, rows]``."""

    def __init__(self, array: np.ndarray, spool: Spool) -> None:
        self.shape, self.dtype, self._spool = array.shape, array.dtype, spool
        with spool.lock:
            self._start = spool.file.seek(0, 2)
            spool.file.write(np.ascontiguousarray(array.swapaxes(0, 1)).data)

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        first, stop, _ = index[1].indices(self.shape[1])
        band = np.empty((stop - first, self.shape[0], self.shape[2]), self.dtype)
        with self._spool.lock:
            self._spool.file.seek(self._start + first * band[0].nbytes)
            self._spool.file.readinto(band.view(np.uint8).data)
        return band.swapaxes(0, 1)


@dataclass(eq=False)
class StackFrame:
    """One frame as (plane, row, column) arrays.

    Trails found for the stack are kept apart from `bad`, since the other frames may yet overrule them.
    """

    data: Any
    bad: Any = None
    variance: Any = None
    trails: Trails | None = None
    _trail_bits: np.ndarray | None = field(default=None, init=False)

    def spool(self, spool: Spool) -> StackFrame:
        """Move the arrays to disk."""
        if self.bad is not None and not self.bad.any():
            self.bad = None
        for name in ("data", "bad", "variance"):
            if (array := getattr(self, name)) is not None:
                setattr(self, name, _Spooled(array[:, :], spool))
        return self

    def set_trails(self, trails: Trails) -> None:
        self.trails = trails
        self._trail_bits = np.packbits(trails.to_mask(), axis=1) if trails else None

    def trail_mask(self, rows: slice = slice(None)) -> np.ndarray | None:
        if self._trail_bits is None:
            return None
        return np.unpackbits(self._trail_bits[rows], axis=1, count=self.data.shape[2]).view(bool)

    def read(self, rows: slice, out: np.ndarray, *, mask_trails: bool = True) -> np.ndarray:
        """Fill a float array with some rows, and with NaN for what is masked or infinite."""
        out[...] = stored = self.data[:, rows]
        for mask in (
            np.isinf(stored) if self.data.dtype.kind == "f" else None,
            None if self.bad is None else self.bad[:, rows],
            self.trail_mask(rows) if mask_trails else None,
        ):
            if mask is not None and mask.any():
                np.copyto(out, np.nan, where=mask)
        return out
