"""Read a frame, with the masks that were written for it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy import nddata
from astropy.io import fits

from trailmask.core import (
    BIT_CARD,
    COUNT_CARD,
    DEFAULT_BIT,
    PLANES,
    FlaggedCCDData,
    Trails,
    check_bit,
    is_bitmask,
    new_flags,
    on_every_plane,
)
from trailmask.io._extensions import own_extension, stored_plane, table_to_trails
from trailmask.io._fits_file import decoding
from trailmask.io._frame_file import open_frame
from trailmask.io._hdus import HduKey, companion, select_hdus, squeezed
from trailmask.io._header import full_header
from trailmask.io._keywords import get_unit
from trailmask.io._wcs import take_wcs

_UNCERTAINTIES = {kind.__name__: kind for kind in (nddata.VarianceUncertainty, nddata.InverseVariance)}


def read(path: str | os.PathLike, hdu: HduKey | None = None, *, unit: Any = None) -> FlaggedCCDData:
    """Read a frame, with its mask, flags, uncertainty and WCS.

    Unlike `astropy.nddata.CCDData.read`, it finds the image in any HDU, takes the usual spellings of
    ``BUNIT`` (falling back to adu), and pairs each image of a mosaic with its own mask.

    Parameters
    ----------
    path : path-like
        A FITS file (also ``.fz``, ``.gz`` or ``.bz2``), or an XISF, TIFF, PNG, JPEG or camera raw
        file. Its mask file is found too, and may be named in its place.
    hdu : int, str or tuple, optional
        The image's index, name, or name and version. The default is the first science image.
    unit : str or `~astropy.units.Unit`, optional
        The unit of the pixels, in place of the file's.

    Returns
    -------
    `FlaggedCCDData`
        Colour planes come first. No frame is ever flipped.

    Raises
    ------
    ValueError
        If the file is damaged or has no such image. The message names the file and the cause.
    """
    with _naming(path), open_frame(Path(path)) as file, decoding():
        index = select_hdus(file.hdus, None if hdu is None else [hdu])[0]
        ccd = read_image(file.hdus, index, stored_plane(file.hdus, "MASK", index), unit)
        _add_uncertainty(ccd, file.hdus, index)
        _add_trail_bit(ccd, file.hdus, index)
        for name, extension in PLANES.items():
            plane = companion(file.hdus, extension, index)
            if plane is not None and "TRAILFMT" in plane.header:
                setattr(
                    ccd, name, plane.data.reshape(ccd.shape).astype(bool if name == "premask" else np.uint16)
                )
        return ccd


def read_trails(path: str | os.PathLike, hdu: HduKey | None = None) -> Trails:
    """Read the trails that ``trailmask mask`` stored in a file.

    Parameters
    ----------
    path : path-like
        A file written by ``trailmask mask``.
    hdu : int, str or tuple, optional
        The image whose trails to read, as for `read`.

    Returns
    -------
    `Trails`
    """
    with _naming(path), open_frame(Path(path)) as file, decoding():
        index = select_hdus(file.hdus, None if hdu is None else [hdu])[0]
        if (table := own_extension(file.hdus, "TRAILS", index)) is None:
            raise ValueError("it has no TRAILS extension; run 'trailmask mask' on it first")
        return table_to_trails(table, take_wcs(full_header(file.hdus, index), file.hdus, 2))


def read_image(hdus: fits.HDUList, index: int, mask: np.ndarray | None, unit: Any = None) -> FlaggedCCDData:
    """One image HDU with its own flags and the given mask."""
    hdu = hdus[index]
    shape = squeezed(hdu.shape)
    blank, zero = hdu.header.get("BLANK"), hdu.header.get("BZERO", 0)
    try:
        data = hdu.data.reshape(shape)
    except Exception as error:  # astropy's decompression errors have no public class
        raise ValueError(f"the pixels of HDU {index} are truncated or corrupt: {error}") from error
    if isinstance(blank, int) and data.dtype.kind in "iu":  # astropy 8.0.0 leaves unsigned blanks as they are
        data = np.where(data == blank + int(zero), np.float32("nan"), data)
    if mask is not None:
        mask = mask.reshape(shape) != 0
    header, flags = full_header(hdus, index), companion(hdus, "FLAGS", index)
    return FlaggedCCDData(
        data,
        unit=unit or get_unit(header),
        wcs=take_wcs(header, hdus, data.ndim),
        meta=header,
        mask=mask,
        flags=flags.data.reshape(shape)
        if flags is not None and flags.is_image and flags.shape == hdu.shape
        else None,
    )


def _add_uncertainty(ccd: FlaggedCCDData, hdus: fits.HDUList, index: int) -> None:
    for name in ("UNCERT", "ERR"):
        hdu = companion(hdus, name, index)
        if hdu is not None and hdu.is_image and hdu.shape == hdus[index].shape:
            kind = _UNCERTAINTIES.get(hdu.header.get("UTYPE"), nddata.StdDevUncertainty)
            ccd.uncertainty = kind(hdu.data.reshape(ccd.shape), copy=False)
            return


def _add_trail_bit(ccd: FlaggedCCDData, hdus: fits.HDUList, index: int) -> None:
    trail, table = (own_extension(hdus, name, index) for name in ("TRAILMASK", "TRAILS"))
    if table is not None:
        ccd.meta[COUNT_CARD] = table.header["NAXIS2"]
    if trail is None:
        return
    bit = ccd.meta.get(BIT_CARD) or trail.header.get(BIT_CARD)
    if ccd.flags is None:
        bit = bit or DEFAULT_BIT
        ccd.flags = new_flags(ccd.shape, bit)
    if bit and is_bitmask(ccd.flags):
        ccd.flags[on_every_plane(trail.data != 0, ccd.shape)] |= check_bit(bit, ccd.flags.dtype)
        ccd.meta[BIT_CARD] = bit


@contextmanager
def _naming(path: str | os.PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
