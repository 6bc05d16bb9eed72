"""The dates and times in a header, however a program wrote them."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from trailmask.core import HeaderLike
from trailmask.io._values import get_text, parse_quantity

_DATE = r"(?P<year>\d{4})[-/:._]?(?P<month>\d\d?)[-/:._]?(?P<day>\d\d?)"
# FITS wrote dates as DD/MM/YY until 1999. Earlier years than 50 were also written for 20YY, or as YY/MM/DD.
_OLD_DATE = re.compile(r"(\d\d)/(\d\d)/([5-9]\d)(?!\d)")
_CLOCK = (
    r"(?P<hour>\d\d?)[:.h_ -]\s*(?P<minute>\d\d?)"
    r"(?:[:.m_ -]\s*(?P<second>\d\d?)(?:[.,:](?P<fraction>\d*))?s?)?"
)
_ZONE = r"\s*(?:Z|UTC?|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?"
_DATE_AND_CLOCK = re.compile(rf"{_DATE}(?:\s*T\s*|[\s_]+){_CLOCK}{_ZONE}", re.IGNORECASE)
_BARE_DATE = re.compile(r"(\d{4}[-/:._]\d\d?[-/:._]\d\d?|\d{8})(?:[T ]00:00(?::00(?:\.0*)?)?Z?)?")
_COMPACT_CLOCK = re.compile(r"(?<=\d[T_ ])(\d\d)(\d\d)(\d\d)(?!\d)")

# Where the time of day is kept when a date card has none.
_START_CLOCKS = (
    *("TIME-OBS", "TIME_OBS", "TIME-BEG", "UTC-OBS", "UTSTART", "UT-START", "UT-STR", "UTCSTART"),
    *("UT", "UTC", "TAIHMS"),
)
_CLOCK_CARDS = {
    "DATE-OBS": _START_CLOCKS,
    "DATE_OBS": _START_CLOCKS,
    "DATE-BEG": _START_CLOCKS,
    "DATE-END": ("TIME-END", "UT-END", "UTEND", "UTCEND", "UTSTOP"),
    "DATE-LOC": ("TIME-LOC",),
}
_START_DATE_CARDS = ("DATE-OBS", "DATE-BEG", "DATE_OBS")
_START_DAY_CARDS = ("MJD-OBS", "MJD-BEG", "EXPSTART", "JD-OBS", "MJD", "JD")

_MJD_ZERO = datetime(1858, 11, 17)
_JD_AT_MJD_ZERO = 2400000.5  # days
_MJD_RANGE = (10_000, 100_000)  # days: the years 1886 to 2132. Any other number is not a date.


def get_datetime(header: HeaderLike, keyword: str) -> datetime | None:
    """Read the instant that one card gives.

    The card may hold a date and time with any usual separators, a Julian date or a modified Julian date.
    A date that is bare, or at midnight, takes its time of day from a card such as ``TIME-OBS``.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
    keyword : str
        Such as ``"DATE-OBS"`` or ``"MJD-AVG"``.

    Returns
    -------
    `~datetime.datetime` or None
        Naive, in the card's own time scale, less any offset from UTC that it states. None if the card is
        missing, can't be read, or has a date and no time of day.
    """
    text = _read_iso_time(header, keyword)
    return datetime.fromisoformat(text) if text else None


def get_start_time(header: HeaderLike) -> str:
    """Find when the exposure began.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict

    Returns
    -------
    str
        In ISO format, or "" if the header doesn't say plainly. It is local time if only ``DATE-LOC`` says.
    """
    for keyword in (*_START_DATE_CARDS, *_START_DAY_CARDS, "DATE-LOC"):
        text = _read_iso_time(header, keyword)
        is_whole_day = keyword in _START_DAY_CARDS and text.endswith("T00:00:00")
        if text and not is_whole_day:
            return text
    return ""


def parse_time(text: str) -> str:
    """Rewrite a date and time of day in ISO format, less any offset from UTC, or give ""."""
    match = _DATE_AND_CLOCK.fullmatch(_COMPACT_CLOCK.sub(r"\1:\2:\3", text.strip()))
    if match is None:
        return ""
    fields = {name: int(match[name]) for name in ("year", "month", "day", "hour", "minute")}
    second = int(match["second"] or 0)
    if second > 60:  # 60 itself is a leap second, or 59.99 rounded up
        return ""
    offset = timedelta(hours=int(match["zone_hour"] or 0), minutes=int(match["zone_minute"] or 0))
    if match["sign"] == "-":
        offset = -offset
    try:
        time = datetime(**fields, tzinfo=None) + timedelta(seconds=second) - offset
    except (ValueError, OverflowError):
        return ""
    return time.isoformat() + (f".{match['fraction']}" if match["fraction"] else "")


def _read_iso_time(header: HeaderLike, keyword: str) -> str:
    text = _OLD_DATE.sub(r"19\3-\2-\1", get_text(header, keyword))
    if bare_date := _BARE_DATE.fullmatch(text):
        for clock_card in _CLOCK_CARDS.get(keyword, ()):
            clock = get_text(header, clock_card)
            if time := parse_time(clock) or parse_time(f"{bare_date[1]}T{clock}"):
                return time
    return parse_time(text) or _parse_julian_date(text)


def _parse_julian_date(text: str) -> str:
    days, _ = parse_quantity(text)
    if days is None:
        return ""
    mjd = days - _JD_AT_MJD_ZERO if days > _JD_AT_MJD_ZERO else days
    if not _MJD_RANGE[0] < mjd < _MJD_RANGE[1]:
        return ""
    return (_MJD_ZERO + timedelta(days=mjd)).isoformat()
