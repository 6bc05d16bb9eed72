"""Digests by which masks know their frame."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from trailmask.io._extensions import REWRITTEN_NAMES, users_plane
from trailmask.io._fits_file import FitsFile

USER_PLANES = ("MASK", "DQ")
_DIGITS = 32  # hexadecimal; enough to be unique, and a FITS card holds them with a comment
_CHUNK_BYTES = 1 << 22
_SAMPLE_PAIRS = 48  # of neighbouring pixels; the odds that another exposure passes are then negligible
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MAX_REQUANTISING_ERROR = 0.3  # in standard deviations of the noise; fpack's coarse default gives 0.125
_MIN_AGREEING_FRACTION = 0.9  # not all, as tiles that hold bright objects are quantised more coarsely
# Format 1 left these extensions out of the digest of a file, so the list must never change.
_FORMAT_1_NAMES = ("MASK", "DQ", "TRAILMASK", "TRAILS", "PREMASK", "PREDQ")


class FrameDigests:
    """The digests of an open frame, each computed when it is first needed.

    Parameters
    ----------
    path : `~pathlib.Path`
        The frame's file.
    hdus : `~astropy.io.fits.HDUList`
        Its HDUs, before any pixel has been read.
    stored : `FitsFile` or None
        The bytes behind them, or None if the file is not FITS.
    """

    def __init__(self, path: Path, hdus: fits.HDUList, stored: FitsFile | None) -> None:
        self._path = path
        self._hdus = hdus
        self._stored = stored
        self._pixel_digests: dict[int, str] = {}
        # Noted now, because astropy changes BITPIX when it scales the pixels.
        self._data_sizes = [hdu.size for hdu in hdus]

    def digest_pixels(self, index: int) -> str:
        """Return the digest of one HDU's shape and data, which no edit of a header changes."""
        if index not in self._pixel_digests:
            hdu = self._hdus[index]
            digest = hashlib.sha256(repr(tuple(getattr(hdu, "shape", ()))).encode())
            if self._stored is None:
                digest.update(_to_little_endian(hdu.data))
            else:
                location = hdu.fileinfo()
                # The size of a compressed image is that of its pixels, not of the table that holds them.
                size = location["datSpan"] if isinstance(hdu, fits.CompImageHDU) else self._data_sizes[index]
                for chunk in _read_bytes(self._stored, start=location["datLoc"], size=size):
                    digest.update(chunk)
            self._pixel_digests[index] = digest.hexdigest()[:_DIGITS]
        return self._pixel_digests[index]

    @cached_property
    def content(self) -> str:
        """The digest of all headers and data, apart from the extensions that masking changes."""
        if self._stored is None:
            return self.file
        digest = hashlib.sha256()
        for index, hdu in enumerate(self._hdus):
            if hdu.name.upper() in REWRITTEN_NAMES:
                continue
            location = hdu.fileinfo()
            header_size = location["datLoc"] - location["hdrLoc"]
            for chunk in _read_bytes(self._stored, start=location["hdrLoc"], size=header_size):
                digest.update(chunk)
            digest.update(self.digest_pixels(index).encode())
        return digest.hexdigest()[:_DIGITS]

    @cached_property
    def file(self) -> str:
        """The digest of the file's bytes, as format 1 defined it for ``SRCHASH``."""
        if self._stored is None:
            with self._path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()[:_DIGITS]
        digest = hashlib.sha256()
        for index, hdu in enumerate(self._hdus):
            if hdu.name.upper() not in _FORMAT_1_NAMES:
                for chunk in self._stored.chunks(index):
                    digest.update(chunk)
        return digest.hexdigest()[:_DIGITS]


def digest_user_planes(hdus: fits.HDUList, index: int) -> str:
    """Return the digest of what an image's MASK and DQ planes hold apart from our trails.

    It depends on their values alone, so a missing plane and one of zeros give the same.
    """
    digest = hashlib.sha256()
    for name in USER_PLANES:
        plane = users_plane(hdus, name, index)
        if plane is not None and plane.any():
            is_set = plane != 0
            digest.update(name.encode())
            digest.update(np.packbits(is_set).data)
            digest.update(_to_little_endian(plane[is_set].astype(float)))
    return digest.hexdigest()[:_DIGITS]


def sample_quantised_pixels(hdu: Any) -> str:
    """Return some pixel values of a tile-compressed float image, in base64. Other images give "".

    astropy quantises such an image again whenever its header is edited, so no digest of it lasts.
    """
    if not isinstance(hdu, fits.CompImageHDU) or hdu.header["BITPIX"] > 0:
        return ""
    return base64.b64encode(_take_pairs(hdu.data).tobytes()).decode()


def matches_sample(hdu: Any, sample: str) -> bool:
    """Return whether an image has the values in a sample, to well within its noise."""
    if not sample:
        return False
    then = np.frombuffer(base64.b64decode(sample), "<f4").reshape(-1, 2)
    now = _take_pairs(hdu.data)
    is_finite = np.isfinite(then).all(axis=1)
    if not is_finite.any():
        return False
    steps = np.abs(np.diff(then[is_finite]))
    noise = np.median(steps)  # for Gaussian noise, 0.95 standard deviations
    agrees = np.abs(now[is_finite] - then[is_finite]) < _MAX_REQUANTISING_ERROR * noise
    return bool(agrees.mean() >= _MIN_AGREEING_FRACTION)


def _take_pairs(pixels: np.ndarray) -> np.ndarray:
    """Pairs two columns apart, which have one colour in a Bayer frame, evenly spread through the image."""
    # Equal steps could all fall in one column.
    fractions = np.arange(1, _SAMPLE_PAIRS + 1) * _GOLDEN_RATIO % 1
    starts = (fractions * pixels.size).astype(np.int64)
    return pixels.take(np.column_stack([starts, starts + 2]), mode="clip").astype("<f4")


def _to_little_endian(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data


def _read_bytes(file: FitsFile, *, start: int, size: int) -> Iterable[bytes]:
    """A range of the file in chunks, with the padding that some writers leave off."""
    for offset in range(0, size, _CHUNK_BYTES):
        chunk_size = min(_CHUNK_BYTES, size - offset)
        file.stream.seek(start + offset)
        yield file.stream.read(chunk_size).ljust(chunk_size, b"\0")
