"""Open a FITS file, as HDUs and as the bytes behind them."""

from __future__ import annotations

import bz2
import gzip
import os
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from trailmask.imaging import MAX_SIDE

BLOCK = 2880
_CHUNK = 1 << 22
_WRAPPERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": lambda file, mode: gzip.GzipFile("", mode, 1, file, mtime=0),
    b"BZ": partial(bz2.BZ2File, compresslevel=9),
}


@dataclass
class FitsFile:
    """An open FITS file. `wrapper` opens a stream in the file's own gzip or bzip2 compression, if any."""

    hdus: fits.HDUList
    stream: IO[bytes]
    wrapper: Callable[..., Any] | None

    def chunks(self, index: int) -> Iterator[bytes]:
        """The bytes of one HDU exactly as stored, with the padding that some writers leave off."""
        place = self.hdus[index].fileinfo()
        position, stop = place["hdrLoc"], place["datLoc"] + place["datSpan"]
        while position < stop:
            size = min(_CHUNK, stop - position)
            self.stream.seek(position)
            yield self.stream.read(size).ljust(size, b"\0")
            position += size

    def tail(self) -> bytes:
        """Whatever follows the last HDU."""
        place = self.hdus[-1].fileinfo()
        self.stream.seek(place["datLoc"] + place["datSpan"])
        return self.stream.read()


@contextmanager
def decoding() -> Iterator[None]:
    """astropy parses cards and pixels only when they are used, and then fails in ways of its own."""
    try:
        yield
    except (ValueError, OSError, MemoryError, Warning):
        raise
    except Exception as error:
        raise ValueError(f"the file is corrupt ({type(error).__name__}: {error})") from error


@contextmanager
def open_fits(path: Path) -> Iterator[FitsFile]:
    """Open a whole FITS file, or raise a ValueError that says what is wrong with it."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        wrapper = _WRAPPERS.get(stream.read(2))
        stream.seek(0)
        if wrapper:
            packed, stream = wrapper(stream, "rb"), stack.enter_context(tempfile.TemporaryFile())
            try:
                shutil.copyfileobj(packed, stream, _CHUNK)
            except (EOFError, zlib.error, OSError) as error:
                if getattr(error, "errno", None):  # the disk's fault, not the file's
                    raise
                raise ValueError(f"the file is truncated or corrupt: {error}") from error
            stream.seek(0)
        if (start := stream.read(6)) != b"SIMPLE":
            raise ValueError("not a FITS file" if start else "the file is empty")
        stream.seek(0)
        # Sloppy headers are normal, and truncation is checked below.
        stack.enter_context(warnings.catch_warnings(action="ignore", category=AstropyWarning))
        try:
            reader = stack.enter_context(os.fdopen(os.dup(stream.fileno()), "rb"))
            hdus = stack.enter_context(fits.open(reader, memmap=False, lazy_load_hdus=False))
            place = hdus[-1].fileinfo()
        except (OSError, KeyError, TypeError, AttributeError, fits.VerifyError) as error:
            raise ValueError(f"a header is truncated or corrupt: {error}") from error
        file = FitsFile(hdus, reader, wrapper)
        stored = place["datSpan"] - BLOCK + 1 if isinstance(hdus[-1], fits.CompImageHDU) else hdus[-1].size
        missing = place["datLoc"] + stored - os.fstat(stream.fileno()).st_size
        if missing > 0 and max(getattr(hdus[-1], "shape", ()), default=0) > MAX_SIDE:
            raise ValueError(
                f"it declares the shape {hdus[-1].shape}; a side may be at most {MAX_SIDE} pixels"
            )
        if missing > 0 or file.tail().startswith(b"XTENSION"):
            raise ValueError(f"the file is truncated in HDU {len(hdus) - (missing > 0)}")
        yield file
