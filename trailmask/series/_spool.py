"""Keep the frames of a series on disk, and read them back in bands of rows."""

from __future__ import annotations

import os
import tempfile
import threading
from pathlib import Path

import numpy as np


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

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


class SpooledArray:
    """A (plane, row, column) array in a spool, which can be indexed as ``[:, rows]``."""

    def __init__(self, array: np.ndarray, spool: Spool) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self._spool = spool
        # With the rows first, a band of all planes is one read.
        rows_first = np.ascontiguousarray(array.swapaxes(0, 1))
        with spool.lock:
            self._start = spool.file.seek(0, os.SEEK_END)
            spool.file.write(rows_first.data)

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        planes, rows, columns = self.shape
        first, stop, _ = index[1].indices(rows)
        band = np.empty((stop - first, planes, columns), self.dtype)
        with self._spool.lock:
            self._spool.file.seek(self._start + first * band[0].nbytes)
            self._spool.file.readinto(band.view(np.uint8).data)
        return band.swapaxes(0, 1)
