"""Keep the frames of a series on disk, and read them back in bands of rows."""

from __future__ import annotations

import tempfile
import threading
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike


class Spool:
    """A temporary file of arrays, to use as a context manager.

    Unlike a memory map, it doesn't count towards the process's memory. The operating system removes it
    even if the process is killed.

    Parameters
    ----------
    folder : `~pathlib.Path`, optional
        Where to keep the file. The default is the temporary folder.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by __exit__)
        self.lock = threading.Lock()
        self.size = 0  # bytes that have been given out

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


class SpooledArray:
    """A (plane, row, column) array in a spool, which can be indexed and assigned to as ``[:, rows]``."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, spool: Spool) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._spool = spool
        self._row_bytes = shape[0] * shape[2] * self.dtype.itemsize
        with spool.lock:
            self._start = spool.size
            spool.size += shape[1] * self._row_bytes

    @classmethod
    def store(cls, array: np.ndarray, spool: Spool) -> SpooledArray:
        """Return a spooled copy of an array."""
        spooled = cls(array.shape, array.dtype, spool)
        spooled[:, :] = array
        return spooled

    def __setitem__(self, index: tuple[slice, slice], band: np.ndarray) -> None:
        first, _, _ = index[1].indices(self.shape[1])
        # With the rows first, a band of all planes is one read.
        rows_first = np.ascontiguousarray(band.swapaxes(0, 1), self.dtype)
        with self._spool.lock:
            self._spool.file.seek(self._start + first * self._row_bytes)
            self._spool.file.write(rows_first.data)

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        planes, rows, columns = self.shape
        first, stop, _ = index[1].indices(rows)
        band = np.empty((stop - first, planes, columns), self.dtype)
        with self._spool.lock:
            self._spool.file.seek(self._start + first * self._row_bytes)
            self._spool.file.readinto(band.view(np.uint8).data)
        return band.swapaxes(0, 1)
