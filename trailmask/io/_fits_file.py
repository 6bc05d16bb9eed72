"""Open a FITS file, as HDUs and as the bytes behind them."""

from __future__ import annotations

import bz2
import gzip
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from trailmask.imaging import MAX_SIDE
from trailmask.io._errors import decoding
from trailmask.io._quiet import ignore_warnings
from trailmask.io._unpack import BLOCK, CHUNK_SIZE, unpack_fits

__all__ = ["BLOCK", "FitsFile", "decoding", "open_fits"]

# Takes a binary file and a mode, and gives a stream that compresses into it or decompresses from it.
Wrapper: TypeAlias = Callable[[IO[bytes], str], Any]


def _open_gzip(file: IO[bytes], mode: str) -> gzip.GzipFile:
    # Noise compresses no better at slower levels. With no name or time, the same pixels give the same bytes.
    return gzip.GzipFile(filename="", mode=mode, compresslevel=1, fileobj=file, mtime=0)


_WRAPPERS: dict[bytes, Any] = {b"\x1f\x8b": _open_gzip, b"BZ": bz2.BZ2File}  # by their first two bytes


@dataclass
class FitsFile:
    """An open FITS file.

    Attributes
    ----------
    hdus : `~astropy.io.fits.HDUList`
    stream : binary file
        The file's bytes, unpacked.
    wrapper : callable or None
        Opens a stream in the file's own gzip or bzip2 compression, if it has one.
    """

    hdus: fits.HDUList
    stream: IO[bytes]
    wrapper: Wrapper | None

    def chunks(self, index: int) -> Iterator[bytes]:
        """Give the bytes of one HDU exactly as stored, with the padding that some writers leave off."""
        location = self.hdus[index].fileinfo()
        stop = location["datLoc"] + location["datSpan"]
        for position in range(location["hdrLoc"], stop, CHUNK_SIZE):
            size = min(CHUNK_SIZE, stop - position)
            self.stream.seek(position)
            yield self.stream.read(size).ljust(size, b"\0")

    def tail(self, size: int = -1) -> bytes:
        """Read whatever follows the last HDU, or the first `size` bytes of it."""
        location = self.hdus[-1].fileinfo()
        self.stream.seek(location["datLoc"] + location["datSpan"])
        return self.stream.read(size)


@contextmanager
def open_fits(path: Path) -> Iterator[FitsFile]:
    """Open a whole FITS file. Nothing is memory-mapped, and nothing stays open afterwards.

    Parameters
    ----------
    path : `~pathlib.Path`
        The file may be tile-compressed, or compressed with gzip or bzip2.

    Yields
    ------
    FitsFile
        While it is open, astropy's warnings are ignored in this thread: sloppy headers are normal.

    Raises
    ------
    ValueError
        If the file is not FITS, or is truncated, corrupt or too large. The message says which.
    """
    with ExitStack() as stack:
        stack.enter_context(ignore_warnings(AstropyWarning))
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        wrapper = _WRAPPERS.get(_peek(stream, size=2))
        if wrapper:
            packed = stack.enter_context(wrapper(stream, "rb"))
            stream = stack.enter_context(tempfile.TemporaryFile())
            unpack_fits(packed, stream)
        start = _peek(stream, size=len(b"SIMPLE"))
        if start != b"SIMPLE":
            raise ValueError("not a FITS file" if start else "the file is empty")

        # astropy would open a temporary file, which is writable, for updating.
        reader = stack.enter_context(os.fdopen(os.dup(stream.fileno()), "rb"))
        reader.seek(0)
        try:
            hdus = stack.enter_context(fits.open(reader, memmap=False, lazy_load_hdus=False))
            file = FitsFile(hdus, reader, wrapper)
            missing = _count_missing_bytes(file)
        except (OSError, KeyError, TypeError, AttributeError, fits.VerifyError) as error:
            raise ValueError(f"a header is truncated or corrupt: {error}") from error
        _check_whole(file, missing=missing)
        yield file


def _peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    start = stream.read(size)
    stream.seek(0)
    return start


def _count_missing_bytes(file: FitsFile) -> int:
    """How far the file falls short of its last HDU's data. The padding after that is not needed."""
    last = file.hdus[-1]
    location = last.fileinfo()
    # The size of a compressed HDU is that of its image, so only its span in whole blocks is known.
    size = location["datSpan"] - BLOCK + 1 if isinstance(last, fits.CompImageHDU) else last.size
    return max(location["datLoc"] + size - os.fstat(file.stream.fileno()).st_size, 0)


def _check_whole(file: FitsFile, missing: int) -> None:
    shape = getattr(file.hdus[-1], "shape", ())
    if missing and max(shape, default=0) > MAX_SIDE:
        raise ValueError(f"it declares the shape {shape}; a side may be at most {MAX_SIDE} pixels")
    if missing:
        raise ValueError(f"the file is truncated in HDU {len(file.hdus) - 1}")
    if file.tail(size=len(b"XTENSION")) == b"XTENSION":  # a header that astropy couldn't finish
        raise ValueError(f"the file is truncated in HDU {len(file.hdus)}")
