"""The pixels and header of each kind of FITS export."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from astropy.io import fits

from trailmask.core import FlaggedCCDData, Trails, on_any_plane, on_every_plane, unusable_pixels
from trailmask.io import FORMAT_CARD, get_black_level, get_row_order, get_source_format
from trailmask.masking import fill_with_sky, subtract_trails
from trailmask.utils import require

BAD_FLAG = 1  # in a flag map, on a pixel that is bad whether or not a trail covers it

# The cards of a WCS that place pixels on the sky. The others give the time and the observer's position.
_GEOMETRY_CARDS = re.compile(
    r"WCSAXES|C(TYPE|UNIT|RVAL|RPIX|DELT)\d|P[CVS]\d+_\d+|L(ON|AT)POLE|RADESYS|EQUINOX"
    r"|[AB]P?_\w+|C[PQ]DIS\d|D[PQ]\d.*"
)


def make_map(kind: str, ccd: FlaggedCCDData, mask: np.ndarray, bit: int) -> fits.ImageHDU:
    """Make a weight or flag map, whose header holds only the frame's WCS.

    Parameters
    ----------
    kind : {"weight", "flag"}
    ccd : `~trailmask.FlaggedCCDData`
        The frame, with the mask that it had before any search.
    mask : (rows, columns) ndarray of bool
        True on the trails.
    bit : int
        The flag of a trail.
    """
    bad = on_any_plane(unusable_pixels(ccd))
    if kind == "weight":
        values = (~(bad | mask)).astype(np.float32)
    else:
        dtype = np.int16 if bit <= np.iinfo(np.int16).max else np.int32
        values = bad.astype(dtype) * BAD_FLAG
        values[mask] |= bit
    return _make_image(values, fits.Header(), ccd)


def make_frame(
    kind: str, ccd: FlaggedCCDData, trails: Trails, mask: np.ndarray, *, seed: int, source: Path | None
) -> fits.ImageHDU:
    """Make a copy of a frame without its trails, as Siril would have converted the frame itself.

    Siril can then calibrate it with masters that it made from the same camera's darks and flats.

    Parameters
    ----------
    kind : {"zero", "fill", "subtract"}
    ccd : `~trailmask.FlaggedCCDData`
        The frame, with the mask that it had before any search.
    trails : `~trailmask.Trails`
    mask : (rows, columns) ndarray of bool
        True on the trails.
    seed : int
        For the noise of filled pixels.
    source : `~pathlib.Path` or None
        The frame's file, which has the colour filter of an X-Trans sensor.
    """
    header = ccd.meta.copy()
    header.remove(FORMAT_CARD, ignore_missing=True)
    values = ccd.data if kind == "zero" else _remove_trails(kind, ccd, trails, mask, seed)

    dtype = ccd.dtype
    if get_source_format(ccd.meta) == "RAW":
        values = _restore_sensor_values(values, header, source)
        dtype = np.dtype(np.uint16)
    if dtype.kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    values = values.astype(dtype)
    if kind == "zero":
        values[on_every_plane(mask, values.shape)] = 0
    return _make_image(values, header, ccd)


def _remove_trails(kind: str, ccd: FlaggedCCDData, trails: Trails, mask: np.ndarray, seed: int) -> np.ndarray:
    values = ccd.data
    if kind == "subtract" and trails:
        subtracted = subtract_trails(FlaggedCCDData(values, unit=ccd.unit, mask=ccd.mask), trails=trails)
        values = subtracted.data
        mask = mask & on_any_plane(subtracted.mask)
    return fill_with_sky(values, mask, noise=np.random.default_rng(seed))


def _restore_sensor_values(values: np.ndarray, header: fits.Header, source: Path | None) -> np.ndarray:
    """Undo what reading did to a camera raw frame, and say so in its header."""
    black_level = get_black_level(header)
    del header["BLACK[01][01]*"]
    if values.ndim == 2:
        return values + _tile(black_level, values.shape)
    pattern = None if source is None else _read_colour_filter(source)
    if pattern is None:
        return values + np.float32(black_level.mean())
    # Reading interpolated the missing colours, but kept the one that each pixel measured.
    planes, black_level = pattern
    header["BAYERPAT"] = "".join("RGB"[plane] for plane in planes.flat)
    shape = values.shape[1:]
    return np.choose(_tile(planes, shape).astype(np.uint8), values) + _tile(black_level, shape)


def _read_colour_filter(path: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """Each pixel's colour plane and black level in one period, or None if the file is debayered."""
    with path.open("rb") as stream, require("rawpy", "all").imread(stream) as raw:
        if raw.raw_image_visible.ndim == 3:
            return None
        period = len(raw.raw_pattern)
        channels = raw.raw_colors_visible[:period, :period]
        planes = np.array(["RGB".index(colour) for colour in raw.color_desc.decode()])
        return planes[channels], np.array(raw.black_level_per_channel)[channels]


def _tile(pattern: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = shape
    period = len(pattern)
    repeats = (rows // period + 1, columns // period + 1)
    return np.tile(pattern.astype(np.float32), repeats)[:rows, :columns]


def _make_image(values: np.ndarray, header: fits.Header, ccd: FlaggedCCDData) -> fits.ImageHDU:
    """Add the WCS. Siril and DS9 turn every format but FITS so that its last row comes first, as we do."""
    is_flipped = get_source_format(ccd.meta) != "FITS"
    if ccd.wcs is not None:
        wcs = ccd.wcs if ccd.wcs.naxis == 2 else ccd.wcs.celestial
        cards = wcs.to_header(relax=True).cards
        header.extend([card for card in cards if _GEOMETRY_CARDS.fullmatch(card.keyword)], update=True)
    if is_flipped:
        values = values[..., ::-1, :]
        # BAYERPAT stays: it reads from the top of the picture in either order.
        header["ROWORDER"] = "TOP-DOWN" if get_row_order(ccd.meta) == "BOTTOM-UP" else "BOTTOM-UP"
    if is_flipped and ccd.wcs is not None:
        header["CRPIX2"] = values.shape[-2] + 1 - header["CRPIX2"]
        header["PC1_2"] = -header.get("PC1_2", 0.0)
        header["PC2_2"] = -header.get("PC2_2", 1.0)
    return fits.ImageHDU(np.ascontiguousarray(values), header)
