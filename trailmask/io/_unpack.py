"""Unpack a gzip or bzip2 FITS file, no further than its headers allow."""

from __future__ import annotations

import re
import zlib
from typing import IO

import numpy as np
from astropy.io import fits

from trailmask.core import frame_shape
from trailmask.io._errors import decoding
from trailmask.io._hdu_names import is_sky
from trailmask.io._hdus import squeezed

BLOCK = 2880  # bytes: the unit of a FITS file
CHUNK_SIZE = 1 << 22  # bytes copied at a time

_MAX_HEADER_BLOCKS = 3000  # 108,000 cards, several times the longest real history
_MAX_HDUS = 20_000  # several times the amplifiers of the largest camera
_MAX_UNCHECKED_SIZE = 1 << 24  # bytes: so little unpacks at once, and is judged later like any other file
_END_CARD = re.compile(rb"(.{80})*?END(?![A-Z0-9_-])", re.DOTALL)


def unpack_fits(packed: IO[bytes], target: IO[bytes]) -> None:
    """Copy a FITS file from a decompressing stream, HDU by HDU.

    A short file is copied as far as it goes, and is found to be truncated when it is opened.

    Raises
    ------
    ValueError
        If the stream is corrupt, a header declares an image that can't be a frame or can't fit in memory,
        or the file goes on far past its last HDU. Nothing beyond that point is unpacked.
    """
    try:
        _copy_hdus(packed, target)
    except (EOFError, zlib.error, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise ValueError(f"the file is truncated or corrupt: {error}") from error


def _copy_hdus(packed: IO[bytes], target: IO[bytes]) -> None:
    for count in range(_MAX_HDUS):
        block = packed.read(BLOCK)
        if not block.startswith(b"XTENSION" if count else b"SIMPLE"):
            break
        cards = _read_header(packed, first_block=block)
        target.write(cards)
        with decoding():
            header = fits.Header.fromstring(cards)
            _check_size(header)
            size = _get_data_size(header)
        _copy_bytes(packed, target, size=size)
    else:
        raise ValueError(f"it has {_MAX_HDUS} HDUs or more")
    target.write(block)
    if count == 0:  # it is not FITS, as opening it will say
        return
    _copy_bytes(packed, target, size=_MAX_UNCHECKED_SIZE)
    if packed.read(1):
        raise ValueError("it goes on far past the data that its headers declare")


def _read_header(packed: IO[bytes], first_block: bytes) -> bytes:
    blocks = [first_block]
    while not _END_CARD.match(blocks[-1]):
        if len(blocks[-1]) < BLOCK or len(blocks) == _MAX_HEADER_BLOCKS:
            raise ValueError("a header is truncated or corrupt: it has no END card")
        blocks.append(packed.read(BLOCK))
    return b"".join(blocks)


def _get_shape(header: fits.Header) -> tuple[int, ...]:
    return tuple(header[f"NAXIS{axis}"] for axis in range(header.get("NAXIS", 0), 0, -1))


def _get_data_size(header: fits.Header) -> int:
    """The bytes that follow a header, with their padding."""
    if header.get("GROUPS") is True:  # random groups, whose first axis is empty
        header = header.copy()
        header["NAXIS1"] = 1
    return header.data_size_padded


def _check_size(header: fits.Header) -> None:
    if header.data_size <= _MAX_UNCHECKED_SIZE:
        return
    if header.get("XTENSION", "IMAGE") == "IMAGE" and is_sky(header):
        frame_shape(squeezed(_get_shape(header)))
    # Memory is only reserved, not touched, so this costs nothing unless it raises a MemoryError.
    np.empty(header.data_size, np.uint8)


def _copy_bytes(source: IO[bytes], target: IO[bytes], size: int) -> None:
    while size > 0 and (chunk := source.read(min(CHUNK_SIZE, size))):
        target.write(chunk)
        size -= len(chunk)
