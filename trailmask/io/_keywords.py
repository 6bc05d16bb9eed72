"""What a header says, whichever keyword and spelling a program used."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from astropy import units as u
from astropy.io import fits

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


def is_calibration(header: Any) -> bool:
    """Whether a header says bias, dark or flat."""
    cards = {str(key).upper(): key for key in header}
    return any(_CALIBRATION.search(str(header[cards[card]])) for card in _TYPE_CARDS if card in cards)


def get_number(header: Any, *keywords: str) -> float | None:
    """The value of the first of these keywords that a header has."""
    values = (header.get(keyword) for keyword in keywords)
    return next((float(value) for value in values if value not in (None, "")), None)


def get_exposure(header: Any) -> float | None:
    return get_number(header, "EXPTIME", "EXPOSURE", "EXP_TIME")


def get_filter(header: Any) -> str:
    return str(header.get("FILTER") or "").strip()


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
