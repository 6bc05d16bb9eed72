"""Read a frame, with the masks that were written for it."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from astropy import nddata
from astropy import units as u
from astropy.io import fits
from astropy.table import Table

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
from trailmask.io._errors import decoding, prefix_errors
from trailmask.io._extensions import own_extension, table_to_trails, users_plane
from trailmask.io._frame_file import open_frame
from trailmask.io._hdus import HduKey, companion, select_hdus, squeezed
from trailmask.io._header import full_header
from trailmask.io._keywords import get_source_format, get_unit
from trailmask.io._layout import Hdu
from trailmask.io._quality import find_bad_pixels
from trailmask.io._wcs import take_wcs

# By the UTYPE card that CCDData writes. Without one, a plane holds standard deviations.
_UNCERTAINTIES = {
    "VarianceUncertainty": nddata.VarianceUncertainty,
    "InverseVariance": nddata.InverseVariance,
}


def read(
    path: str | os.PathLike, hdu: HduKey | None = None, *, unit: str | u.UnitBase | None = None
) -> FlaggedCCDData:
    """Read a frame, with its mask, flags, uncertainty and WCS.

    Unlike `astropy.nddata.CCDData.read`, it finds the image in any HDU, takes the usual spellings of
    ``BUNIT`` (falling back to adu), pairs each image of a mosaic with its own mask, and honours a
    pipeline's quality planes. :doc:`/reading` has the details.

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
        Colour planes come first. No frame is ever flipped. The mask is True on unusable pixels and on the
        trails that were masked, and is None if the file says nothing of either.

    Raises
    ------
    ValueError
        If the file is damaged, is too large or has no such image. The message names the file and the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> import trailmask
    >>> from astropy.io import fits
    >>> science = fits.ImageHDU(np.ones((4, 4)), fits.Header({"BUNIT": "e-"}), name="SCI")
    >>> quality = fits.ImageHDU(np.eye(4, dtype=np.int16), name="DQ")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "frame.fits")
    ...     fits.HDUList([fits.PrimaryHDU(), science, quality]).writeto(path)
    ...     ccd = trailmask.read(path)
    >>> ccd.unit, int(ccd.mask.sum())
    (Unit("electron"), 4)
    """
    with prefix_errors(path), open_frame(Path(path)) as file, decoding():
        index = _select_image(file.hdus, hdu)
        ccd = read_image(file.hdus, index, users_plane(file.hdus, "MASK", index), unit)
        _add_uncertainty(ccd, file.hdus, index)
        _add_saved_extensions(ccd, file.hdus, index)
        _add_trails(ccd, file.hdus, index)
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

    Raises
    ------
    ValueError
        If the image has not been searched, or as for `read`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> with tempfile.TemporaryDirectory() as name:
    ...     folder = pathlib.Path(name)
    ...     make_frame(trails=1).write(folder / "frame.fits")
    ...     results = trailmask.mask_files(folder / "frame.fits", folder / "masked")
    ...     trails = trailmask.read_trails(folder / "masked" / "frame.fits")
    >>> len(trails)
    1
    """
    with prefix_errors(path), open_frame(Path(path)) as file, decoding():
        index = _select_image(file.hdus, hdu)
        table = own_extension(file.hdus, "TRAILS", index)
        if table is None:
            raise ValueError("it has no TRAILS extension; run 'trailmask mask' on it first")
        header = full_header(file.hdus, index)
        trails = table_to_trails(table, take_wcs(header, file.hdus, ndim=2))
        trails.source_format = get_source_format(header)
        return trails


def read_image(
    hdus: fits.HDUList, index: int, mask: np.ndarray | None, unit: str | u.UnitBase | None = None
) -> FlaggedCCDData:
    """Read one image HDU as it was before any trail was masked.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
    index : int
        The image's HDU.
    mask : ndarray or None
        The values of its ``MASK`` extension without trails, in the HDU's shape.
    unit : str or `~astropy.units.Unit`, optional
        The unit of the pixels, in place of the header's.

    Returns
    -------
    `FlaggedCCDData`
        Its mask is boolean: the pixels that ``MASK`` or any other quality plane calls unusable.
    """
    with decoding():
        data = _read_pixels(hdus[index], index)
        header = full_header(hdus, index)
        wcs = take_wcs(header, hdus, ndim=data.ndim)
        if wcs is not None:  # a slice counted from the end needs the shape
            wcs.array_shape = data.shape[-wcs.naxis :]
        bad_pixels = find_bad_pixels(hdus, index, header, mask)
        flags = _find_plane(hdus, "FLAGS", index)
        return FlaggedCCDData(
            data,
            unit=unit or get_unit(header),
            wcs=wcs,
            meta=header,
            mask=bad_pixels,
            flags=None if flags is None else flags.data.reshape(data.shape),
        )


def _select_image(hdus: fits.HDUList, key: HduKey | None) -> int:
    return select_hdus(hdus, None if key is None else [key])[0]


def _read_pixels(hdu: Hdu, index: int) -> np.ndarray:
    # astropy removes these cards when it scales the pixels.
    blank = hdu.header.get("BLANK")
    zero = hdu.header.get("BZERO", 0)
    try:
        data = hdu.data.reshape(squeezed(hdu.shape))
    except MemoryError:
        raise
    except Exception as error:  # astropy's decompression errors have no public class
        raise ValueError(f"the pixels of HDU {index} are truncated or corrupt: {error}") from error
    if isinstance(blank, int) and data.dtype.kind in "iu":  # astropy 8.0.0 leaves unsigned blanks as they are
        return np.where(data == blank + int(zero), np.float32("nan"), data)
    return data


def _find_plane(hdus: fits.HDUList, name: str, index: int) -> Hdu | None:
    """An image's extension of this name, if it has the image's shape."""
    hdu = companion(hdus, name, index)
    if hdu is None or not hdu.is_image or hdu.shape != hdus[index].shape:
        return None
    return hdu


def _add_uncertainty(ccd: FlaggedCCDData, hdus: fits.HDUList, index: int) -> None:
    for name in ("UNCERT", "ERR"):
        hdu = _find_plane(hdus, name, index)
        if hdu is not None:
            uncertainty_class = _UNCERTAINTIES.get(hdu.header.get("UTYPE"), nddata.StdDevUncertainty)
            ccd.uncertainty = uncertainty_class(hdu.data.reshape(ccd.shape), copy=False)
            return


def _add_saved_extensions(ccd: FlaggedCCDData, hdus: fits.HDUList, index: int) -> None:
    """Restore the extensions that `FlaggedCCDData.write` saves beside astropy's."""
    for attribute, name in PLANES.items():
        hdu = _find_plane(hdus, name, index)
        if hdu is not None and "TRAILFMT" in hdu.header:
            dtype = bool if attribute == "premask" else np.uint16
            setattr(ccd, attribute, hdu.data.reshape(ccd.shape).astype(dtype))
    rejected = companion(hdus, "REJECTED", index)
    if rejected is not None and "TRAILFMT" in rejected.header:
        ccd.rejected = Table.read(rejected, mask_invalid=False, character_as_bytes=False)


def _add_trails(ccd: FlaggedCCDData, hdus: fits.HDUList, index: int) -> None:
    """Mask and flag the trails that ``trailmask mask`` found, whichever bit it set in the file's planes."""
    table = own_extension(hdus, "TRAILS", index)
    if table is not None:
        ccd.meta[COUNT_CARD] = table.header["NAXIS2"]
    trail_hdu = own_extension(hdus, "TRAILMASK", index)
    if trail_hdu is None:
        return
    on_trail = on_every_plane(trail_hdu.data != 0, ccd.shape)
    has_bad_pixels = ccd.mask is not None and ccd.mask.any()
    ccd.premask = ccd.mask if has_bad_pixels else None
    ccd.mask = ccd.mask | on_trail if has_bad_pixels else on_trail.copy()

    bit = ccd.meta.get(BIT_CARD) or trail_hdu.header.get(BIT_CARD)
    if ccd.flags is None:
        bit = bit or DEFAULT_BIT
        ccd.flags = new_flags(ccd.shape, bit)
    if bit and is_bitmask(ccd.flags):
        ccd.flags[on_trail] |= check_bit(bit, ccd.flags.dtype)
        ccd.meta[BIT_CARD] = bit
