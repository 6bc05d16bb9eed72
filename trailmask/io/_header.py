"""The unit, WCS and remaining cards of an image HDU."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS

BAYER_CARDS = ("BAYERPAT", "COLORTYP", "XBAYROFF", "YBAYROFF")
_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")

ORIGIN_CARD = "TRAILSRC"
STACK_CARD = "TRAILSTK"
_TYPE_CARDS = ("IMAGETYP", "IMAGETYPE", "OBSTYPE", "FRAME", "FRAMETYP", "IMGTYPE", "EXPTYPE")
_CALIBRATION = re.compile("bias|zero|offset|dark|flat", re.IGNORECASE)
_UNIT_WORDS = {
    r"adus?|dn|counts?|data ?(value|number)s?": "adu",
    r"electrons?|e-?": "electron",
    r"s|sec|seconds?": "s",
}
_WCS_CARDS = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV|PS)\d+_\d+|[AB]P?_(\d+_\d+|ORDER|DMAX)"
    r"|WCSAXES|L(ON|AT)POLE|(CPDIS|CPERR|D2IMDIS|D2IMERR|DP|D2IM)\d.*|DQ\d.*|CQDIS\d"
    # A plate solution that is left in part crashes wcslib.
    r"|AMD[XY]\d+|PPO\d|CNPIX\d|PLT(RA|DEC)[A-Z]+|[XY]PIXELSZ"
)
_NUMERIC_CARDS = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV|[AB]P?_?)\d+_\d+|EQUINOX")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LATER_AXES = re.compile(r"WCSAXES|C[A-Z]{4}[3-9]|(CD|PC)0*([3-9]_?\d+|\d_?0*[3-9])")
_STORAGE_CARDS = (
    "BSCALE",
    "BZERO",
    "BLANK",
    "CHECKSUM",
    "DATASUM",
    "EXTNAME",
    "EXTVER",
    "NEXTEND",
    "INHERIT",
)


def full_header(hdus: fits.HDUList, index: int) -> fits.Header:
    """An HDU's cards and the primary's, mended so that they can be written, less those about storage."""
    header = hdus[index].header.copy(strip=True)
    if index:
        inherited = hdus[0].header.copy(strip=True)
        # Another image's pixel grid and unit don't apply to this one.
        own = [key for key in inherited if hdus[0].shape and (key == "BUNIT" or _WCS_CARDS.fullmatch(key))]
        header.extend([card for card in inherited.cards if card.keyword not in own], unique=True)
    return fix_header(header)


def fix_header(header: fits.Header) -> fits.Header:
    result = fits.Header()
    for card in header.cards:
        try:
            card.verify("silentfix")
        except (fits.VerifyError, ValueError):
            card = fits.Card("COMMENT", re.sub(r"[^ -~]", "?", str(card._image)).rstrip())  # noqa: SLF001
        if card.keyword not in _STORAGE_CARDS:
            result.append(fits.Card.fromstring(card.image), end=True)
    return result


def get_unit(header: fits.Header) -> u.UnitBase:
    """The unit in BUNIT, in any usual spelling, or else adu."""
    text = str(header.get("BUNIT") or "").strip()
    words = [word.strip() for word in text.lower().split("/")]
    for pattern, name in _UNIT_WORDS.items():
        words = [name if re.fullmatch(pattern, word) else word for word in words]
    for spelling in (text, "/".join(words)) if text else ():
        unit = u.Unit(spelling, parse_strict="silent")
        if not isinstance(unit, u.UnrecognizedUnit):
            return unit
    return u.adu


def take_wcs(header: fits.Header, hdus: fits.HDUList, ndim: int) -> WCS | None:
    """Move the WCS out of a header, as CCDData expects: cards left there would go stale in a slice."""
    if "CTYPE1" not in header and "PLTRAH" not in header:
        return None
    try:
        flat = fits.Header([card for card in header.cards if not _LATER_AXES.fullmatch(card.keyword)])
        for card in flat.cards:
            # wcslib passes over numbers in quotes, which some pipelines write, and puts the frame at (0, 0).
            if (
                _NUMERIC_CARDS.fullmatch(card.keyword)
                and isinstance(card.value, str)
                and _NUMBER.fullmatch(card.value.strip())
            ):
                flat[card.keyword] = float(card.value)
        wcs = WCS(flat, hdus)
        if ndim == 3 and not wcs.has_distortion:
            wcs = wcs.sub([1, 2, 0])
    except (ValueError, KeyError, MemoryError) as error:
        warnings.warn(f"The header's WCS can't be used: {error}", stacklevel=4)
        return None
    if not is_usable_wcs(wcs):
        return None
    for key in {key for key in header if _WCS_CARDS.fullmatch(key)}:
        header.remove(key, remove_all=True)
    return wcs


def is_usable_wcs(wcs: Any) -> bool:
    """Whether a WCS is celestial, and more than wcslib's default of a degree to a pixel."""
    if not getattr(wcs, "has_celestial", False):
        return False
    return not np.array_equal(wcs.celestial.pixel_scale_matrix, np.eye(2))


def is_calibration(header: Any) -> bool:
    """Whether a header says bias, dark or flat."""
    cards = {str(key).upper(): key for key in header}
    return any(_CALIBRATION.search(str(header[cards[card]])) for card in _TYPE_CARDS if card in cards)


def get_exposure(header: Any) -> float | None:
    values = (header.get(card) for card in ("EXPTIME", "EXPOSURE", "EXP_TIME"))
    return next((float(value) for value in values if value not in (None, "")), None)


def overscan_mask(header: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The overscan of a frame that is still untrimmed, or None."""
    section = str(header.get("TRIMSEC") or header.get("DATASEC")).replace(" ", "")
    if not (match := re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", section)) or len(shape) != 2:
        return None
    left, right, top, bottom = map(int, match.groups())
    if not (0 < left < right <= shape[1] and 0 < top < bottom <= shape[0]):
        return None
    beyond = np.ones(shape, bool)
    beyond[top - 1 : bottom, left - 1 : right] = False
    # A much smaller section is one amplifier's.
    return beyond if 0 < beyond.mean() < 0.3 else None


def get_start_time(header: fits.Header) -> str:
    """When the exposure began, in ISO format, or "" if the header doesn't say plainly."""
    date = str(header.get("DATE-OBS") or header.get("DATE-LOC") or "").strip()
    date = re.sub(r"(?<=\d) +(?=\d)", "T", date)
    clocks = (str(header.get(card, "")).strip() for card in ("TIME-OBS", "UTC-OBS", "UT"))
    date = date if "T" in date else f"{date}T{next(filter(None, clocks), '')}"
    return date if re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?Z?", date) else ""


def get_bayer_pattern(header: Any, rows: int) -> np.ndarray | None:
    """The colours of the first 2 × 2 pixels as stored, or None if the header names no pattern."""
    names = (str(header.get(card, "")).strip().upper() for card in BAYER_CARDS[:2])
    if (name := next((name for name in names if name in _PATTERNS), None)) is None:
        return None
    shifts = [int(float(header.get(card) or 0)) for card in ("YBAYROFF", "XBAYROFF")]
    pattern = np.roll(np.array(list(name)).reshape(2, 2), shifts, axis=(0, 1))
    # The card reads from the top of the picture, which is then the last row.
    bottom_up = str(header.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP"
    return pattern[::-1] if bottom_up and rows % 2 == 0 else pattern
