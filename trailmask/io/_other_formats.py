"""Read a frame that is not FITS as the HDU that it would be: colour planes first, rows as stored."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from trailmask.io._errors import decoding
from trailmask.io._keywords import FORMAT_CARD
from trailmask.io._pictures import read_jpeg, read_png
from trailmask.io._quiet import ignore_warnings
from trailmask.io._raw import read_raw
from trailmask.io._tiff import read_tiff
from trailmask.io._xisf import read_xisf

# Each checks the declared size before it decodes anything, and gives (planes, rows, columns) or
# (rows, columns), with the cards that the file supports.
_READERS: dict[str, Callable[[Path], tuple[np.ndarray, fits.Header]]] = {
    "PNG": read_png,
    "JPEG": read_jpeg,
    "TIFF": read_tiff,
    "XISF": read_xisf,
    "RAW": read_raw,
}
_SUFFIXES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".xisf": "XISF"}
_SIGNATURES = {b"\x89PNG": "PNG", b"\xff\xd8\xff": "JPEG", b"II*\0": "TIFF", b"MM\0*": "TIFF"}


def read_other_format(path: Path) -> fits.PrimaryHDU:
    """Read a PNG, JPEG, TIFF, XISF or camera raw file.

    Parameters
    ----------
    path : `~pathlib.Path`

    Returns
    -------
    `~astropy.io.fits.PrimaryHDU`
        Its data is (rows, columns) or (3, rows, columns). ``SRCFMT`` in its header names the format.

    Raises
    ------
    ValueError
        If the file is damaged or too large, or holds several frames.
    """
    file_format = _identify_format(path)
    with decoding(), ignore_warnings(AstropyWarning):
        try:
            pixels, header = _READERS[file_format](path)
        except (ModuleNotFoundError, MemoryError):
            raise
        except Exception as error:  # five libraries, with no common error class
            raise ValueError(f"it can't be read as a {path.suffix} file: {_describe(error)}") from error
        header[FORMAT_CARD] = file_format, "format of the source file"
        header.setdefault("ROWORDER", "TOP-DOWN")
        return fits.PrimaryHDU(_to_fits_type(pixels), header)


def _identify_format(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(4)
    named_format = _SUFFIXES.get(path.suffix.lower())
    if named_format is None:  # most raw files begin as TIFF does
        return "RAW"
    # A downloaded picture often has another format's suffix.
    return next(
        (name for signature, name in _SIGNATURES.items() if start.startswith(signature)), named_format
    )


def _describe(error: Exception) -> str:
    if error.args and isinstance(error.args[0], bytes):  # as LibRaw's messages come
        return error.args[0].decode(errors="replace")
    return str(error)


def _to_fits_type(pixels: np.ndarray) -> np.ndarray:
    """FITS has no booleans and no 16-bit floats."""
    if pixels.dtype.kind == "b":
        return np.ascontiguousarray(pixels, np.uint8)
    if pixels.dtype.kind == "f":
        return np.ascontiguousarray(pixels, np.promote_types(pixels.dtype, np.float32))
    if pixels.dtype.kind not in "iu":
        raise ValueError(f"its pixels are of type {pixels.dtype}; expected real numbers")
    return np.ascontiguousarray(pixels)
