"""Store a mask plane so that other programs don't take it for a picture of the sky."""

from __future__ import annotations

import io
from enum import Enum, auto

import numpy as np
from astropy.io import fits

from trailmask.core import is_bitmask

_STALE_CARDS = ("CHECKSUM", "DATASUM", "BLANK", "PIXVALUE", "NPIX1", "NPIX2")
_TILE_ROWS = 256  # tall tiles compress many times faster than astropy's default of single rows
_MAX_RICE_BYTES = 4  # Rice refuses wider integers


class Storage(Enum):
    """How a plane is written."""

    PLAIN = auto()
    """An image extension. SExtractor and SWarp refuse a whole file for one compressed 8-bit plane."""
    RICE = auto()
    """A tile-compressed image."""
    RICE_AS_TABLE = auto()
    """The same for astropy and CFITSIO, but SExtractor and SWarp see a table, and pass over it."""


def make_plane_hdu(
    name: str, plane: np.ndarray, storage: Storage, header: fits.Header | None = None
) -> fits.ImageHDU | fits.BinTableHDU:
    """Make an extension that holds a mask plane without loss.

    Parameters
    ----------
    name : str
        Its ``EXTNAME``.
    plane : ndarray
        The values, of any shape.
    storage : `Storage`
        How to write them. Floats and 64-bit integers are always plain.
    header : `~astropy.io.fits.Header`, optional
        The header of the extension that this one replaces.
    """
    header = fits.Header() if header is None else header.copy(strip=True)
    for keyword in _STALE_CARDS:
        header.remove(keyword, ignore_missing=True)

    # A colour frame's mask is a broadcast view, which astropy would write one byte at a time.
    plane = np.ascontiguousarray(plane)
    if storage is Storage.PLAIN or not is_bitmask(plane) or plane.itemsize > _MAX_RICE_BYTES:
        hdu = fits.ImageHDU(plane, header, name)
        if plane.itemsize == 1:
            # SWarp coadds every extension but the 8-bit ones that have this card.
            hdu.header["TFIELDS"] = 1, "no table: makes SWarp pass over this plane"
        return hdu

    *leading_axes, rows, columns = plane.shape
    tile_shape = (*[1 for _ in leading_axes], min(_TILE_ROWS, rows), columns)
    compressed = fits.CompImageHDU(plane, header, name, "RICE_1", tile_shape)
    return compressed if storage is Storage.RICE else _show_as_table(compressed)


def _show_as_table(compressed: fits.CompImageHDU) -> fits.BinTableHDU:
    """Write ``ZIMAGE`` as a ``HIERARCH`` card, which the AstrOmatic programs don't read."""
    buffer = io.BytesIO()
    compressed.writeto(buffer, output_verify="silentfix+ignore")
    table = fits.HDUList.fromstring(buffer.getvalue(), disable_image_compression=True)[1]
    position = table.header.index("ZIMAGE")
    del table.header[position]
    table.header.insert(position, fits.Card.fromstring("HIERARCH ZIMAGE = T"))
    return table
