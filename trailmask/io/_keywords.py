"""What a header says of the camera and the exposure, whichever keyword and spelling a program used.

Each function takes a `~astropy.io.fits.Header` or a dict, and gives None or "" if the header doesn't say.
"""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np
from astropy import units as u

from trailmask.core import HeaderLike
from trailmask.io._values import get_number, get_text, parse_quantity

ORIGIN_CARD = "TRAILSRC"
STACK_CARD = "TRAILSTK"
FORMAT_CARD = "SRCFMT"  # PNG, JPEG, TIFF, XISF or RAW; a frame from a FITS file has none
# What was subtracted from a camera raw file's first Bayer cell, row by row, in adu.
BLACK_LEVEL_CARDS = ("BLACK00", "BLACK01", "BLACK10", "BLACK11")
BAYER_CARDS = ("BAYERPAT", "COLORTYP", "XBAYROFF", "YBAYROFF")

_BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
_UNIT_WORDS = {
    r"adus?|dn|counts?|data ?(value|number)s?": "adu",
    r"electrons?|e-?": "electron",
    r"s|sec|seconds?": "s",
}
_EXPOSURE_CARDS = ("EXPTIME", "EXPOSURE", "EXP_TIME", "EXP-TIME", "XPOSURE", "EFFEXPTM", "ITIME")
_SECONDS_PER_UNIT = {
    r'(s|secs?|seconds?|")?\.?': 1.0,
    r"ms(ec)?": 1e-3,
    r"us(ec)?": 1e-6,
    r"min(ute)?s?": 60.0,
}
_FILTER_CARDS = ("FILTER", "FILTNAM", "FILTNAME", "INSFLNAM", "FILTERS", "FILT-NAM", "ESO INS FILT NAME")
_FILTER_WHEEL_CARDS = ("FILTNAM{}", "FILTER{}", "FILTER0{}", "ESO INS FILT{} NAME")
_MAX_FILTER_WHEELS = 4  # as in Hubble's Faint Object Camera
_EMPTY_SLOT = re.compile(r"(clear|open|empty|none|free|blank|air)\w{0,2}|not ?present|n/a", re.IGNORECASE)
_TEMPERATURE_CARDS = (
    *(
        "CCD-TEMP",
        "CCD_TEMP",
        "CCDTEMP",
        "CCDATEMP",
        "SENSTEMP",
        "CHIPTEMP",
        "DETTEMP",
        "DET-TEMP",
        "DET-TMP",
    ),
    *("TEMPDET", "CAM-TEMP", "CAMTEMP", "TEMPERAT", "SET-TEMP"),
)
_MAX_CELSIUS = 70.0  # no sensor runs hotter, so a higher number is in kelvin
_ZERO_CELSIUS = 273.15  # K
_BINNING_CARDS = (
    *(("XBINNING", "YBINNING"), ("CCDXBIN", "CCDYBIN"), ("CCDBIN1", "CCDBIN2"), ("BINX", "BINY")),
    *(("XBIN", "YBIN"), ("COLBIN", "ROWBIN"), ("BIN-FCT1", "BIN-FCT2"), ("BINAXIS1", "BINAXIS2")),
    ("ESO DET WIN1 BINX", "ESO DET WIN1 BINY"),
)
_MAX_OVERSCAN_FRACTION = 0.3  # a section that leaves out more of the frame is one amplifier's


def get_unit(header: HeaderLike) -> u.UnitBase:
    """Find the unit in ``BUNIT``, in any usual spelling, or else give adu."""
    return _parse_unit(get_text(header, "BUNIT") or "adu")


@lru_cache  # astropy searches all its units for a suggestion each time that a spelling fails
def _parse_unit(text: str) -> u.UnitBase:
    words = [word.strip() for word in text.lower().split("/")]
    for pattern, name in _UNIT_WORDS.items():
        words = [name if re.fullmatch(pattern, word) else word for word in words]
    for spelling in (text, "/".join(words)):
        unit = u.Unit(spelling, parse_strict="silent")
        if not isinstance(unit, u.UnrecognizedUnit):
            return unit
    return u.adu


def get_exposure(header: HeaderLike) -> float | None:
    """Find the exposure time, in seconds."""
    for keyword in _EXPOSURE_CARDS:
        number, unit = parse_quantity(get_text(header, keyword))
        if number is None or number < 0:  # some programs write -1 for unknown
            continue
        for pattern, seconds in _SECONDS_PER_UNIT.items():
            if re.fullmatch(pattern, unit):
                return number * seconds
    return None


def get_filter(header: HeaderLike) -> str:
    """Find the filter's name. Those in several wheels are joined by "+", leaving out the empty slots."""
    names = [get_text(header, keyword) for keyword in _FILTER_CARDS]
    for pattern in _FILTER_WHEEL_CARDS:
        slots = [get_text(header, pattern.format(wheel)) for wheel in range(1, _MAX_FILTER_WHEELS + 1)]
        filters = [slot for slot in slots if slot and not _EMPTY_SLOT.fullmatch(slot)]
        names.append("+".join(filters) or slots[0])
    names = [name for name in names if name]
    # A bare number is a position in the wheel, so a name in another card says more.
    return min(names, key=str.isdigit, default="")


def get_object_name(header: HeaderLike) -> str:
    """Find the name of the target."""
    return get_text(header, "OBJECT", "OBJNAME", "OBJCTNAM", "TARGNAME", "TARGET")


def get_gain(header: HeaderLike) -> float | None:
    """Find the gain, for telling whether two frames of one camera were taken alike.

    It is the camera's setting or ISO speed where the header has one, and otherwise electrons per adu.
    """
    return get_number(header, "GAINRAW", "ISOSPEED", "GAIN", "ISO", "CCDGAIN", "EGAIN")


def get_offset(header: HeaderLike) -> float | None:
    """Find the camera's offset setting, in the camera's own steps."""
    return get_number(header, "OFFSET", "BLKLEVEL", "CCDOFFST", "CAMOFFSET")


def get_black_level(header: HeaderLike) -> np.ndarray:
    """Find the black level that was subtracted from a camera raw frame when it was read.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict

    Returns
    -------
    (2, 2) ndarray
        In adu, for the first 2 × 2 pixels as stored; it repeats across the frame. Zero for other frames.
    """
    levels = [get_number(header, keyword) or 0.0 for keyword in BLACK_LEVEL_CARDS]
    return np.reshape(levels, (2, 2))


def get_temperature(header: HeaderLike) -> float | None:
    """Find the sensor's temperature, or else the cooler's set point, in degrees Celsius."""
    for keyword in _TEMPERATURE_CARDS:
        temperature = get_number(header, keyword)
        if temperature is None or temperature <= -_ZERO_CELSIUS + 1:  # -273 and -999 stand for unknown
            continue
        return temperature - _ZERO_CELSIUS if temperature > _MAX_CELSIUS else temperature
    return None


def get_binning(header: HeaderLike) -> tuple[int, int] | None:
    """Find the binning, as (x, y)."""
    for x_card, y_card in _BINNING_CARDS:
        if x := get_number(header, x_card):
            return int(x), int(get_number(header, y_card) or x)
    factors = re.findall(r"\d+", get_text(header, "CCDSUM", "BINNING"))  # '2 2', '2x2' or 2
    if not factors:
        return None
    x_factor, y_factor = (factors * 2)[:2]
    return int(x_factor), int(y_factor)


def get_row_order(header: HeaderLike) -> str | None:
    """Find whether the first row is the top of the picture, "TOP-DOWN", or its bottom, "BOTTOM-UP"."""
    letters = re.sub("[^A-Z]", "", get_text(header, "ROWORDER").upper())
    return {"TOPDOWN": "TOP-DOWN", "BOTTOMUP": "BOTTOM-UP"}.get(letters)


def get_source_format(header: HeaderLike) -> str:
    """Find the format that a frame was read from: FITS, PNG, JPEG, TIFF, XISF or RAW."""
    return get_text(header, FORMAT_CARD) or "FITS"


def get_bayer_pattern(header: HeaderLike, rows: int) -> np.ndarray | None:
    """Find the colours of a frame's first pixels, as they are stored.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
    rows : int
        The frame's height, on which the pattern of a bottom-up frame depends.

    Returns
    -------
    (2, 2) ndarray of str, or None
        "R", "G" or "B" for each pixel. None if the header names no Bayer pattern.
    """
    names = [get_text(header, keyword).upper() for keyword in ("BAYERPAT", "COLORTYP")]
    names = [name for name in names if name in _BAYER_PATTERNS]
    if not names:
        return None
    shifts = [int(get_number(header, keyword) or 0) for keyword in ("YBAYROFF", "XBAYROFF")]
    pattern = np.roll(np.array(list(names[0])).reshape(2, 2), shifts, axis=(0, 1))
    # The card reads from the top of the picture, which is then the last row.
    if get_row_order(header) == "BOTTOM-UP" and rows % 2 == 0:
        return pattern[::-1]
    return pattern


def overscan_mask(header: HeaderLike, shape: tuple[int, ...]) -> np.ndarray | None:
    """Mark the overscan of a frame that is still untrimmed.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
    shape : tuple of int
        The frame's shape.

    Returns
    -------
    (rows, columns) ndarray of bool, or None
        True outside ``TRIMSEC`` or ``DATASEC``. None if there is no overscan.
    """
    section = get_text(header, "TRIMSEC", "DATASEC").replace(" ", "")
    match = re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", section)
    if match is None or len(shape) != 2:
        return None
    x_min, x_max, y_min, y_max = map(int, match.groups())  # counted from 1, both ends included
    if not (0 < x_min < x_max <= shape[1] and 0 < y_min < y_max <= shape[0]):
        return None
    overscan = np.ones(shape, bool)
    overscan[y_min - 1 : y_max, x_min - 1 : x_max] = False
    return overscan if 0 < overscan.mean() < _MAX_OVERSCAN_FRACTION else None
