"""The mid-exposure time of a frame."""

from __future__ import annotations

import re
from datetime import time as time_of_day
from typing import NamedTuple

from astropy import units as u
from astropy.io import fits
from astropy.time import Time
from astropy.wcs import WCS

from trailmask.core import HeaderLike
from trailmask.io import get_datetime, get_exposure, get_text

# The fraction of the exposure that has passed.
_START = 0.0
_MIDDLE = 0.5
_END = 1.0

# The likeliest to be right come first.
_TIME_KEYWORDS = {
    **dict.fromkeys(
        ["DATE-AVG", "MJD-AVG", "DATE-MID", "MJD-MID", "JD-MID", "MIDTIMJD", "MIDPOINT"], _MIDDLE
    ),
    **dict.fromkeys(
        ["DATE-BEG", "MJD-BEG", "DATE-OBS", "MJD-OBS", "EXPSTART", "JD-OBS", "JD", "MJD"], _START
    ),
    **dict.fromkeys(["DATE-END", "MJD-END"], _END),
    "DATE-LOC": _START,
}
_COMMENT_PATTERNS = {r"\b(start|begin)": _START, r"\b(mid|cent(er|re))": _MIDDLE, r"\bend\b": _END}
_TIME_SCALES = {"": "utc", "UT": "utc", "GMT": "utc", "UTC": "utc", "TAI": "tai", "TT": "tt", "TDB": "tdb"}
_WCS_ATTRIBUTES = {"DATE-AVG": "dateavg", "DATE-BEG": "datebeg", "TIMESYS": "timesys"}
_TOLERANCE = 60  # seconds between two cards, beyond the exposure: read-out, or another time scale


class ObsTime(NamedTuple):
    """When a frame was taken."""

    time: Time  # at mid-exposure
    exposure: float  # seconds, or 0 if unknown
    keyword: str  # that gave the time

    @property
    def is_local(self) -> bool:
        return self.keyword == "DATE-LOC"


def get_obs_time(header: HeaderLike, wcs: WCS | None = None) -> ObsTime:
    """Find a frame's mid-exposure time.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
    wcs : `~astropy.wcs.WCS`, optional
        `~astropy.nddata.CCDData.read` moves some of the time cards into it.

    Returns
    -------
    `ObsTime`

    Raises
    ------
    ValueError
        If no card gives the time, or two disagree. The message names them.
    """
    cards = _collect_cards(header, wcs)
    exposure = get_exposure(cards) or 0.0
    obs_times = []
    problems = []
    for keyword in _TIME_KEYWORDS:
        if keyword not in cards:
            continue
        try:
            time = _read_time(cards, keyword)
        except ValueError as error:
            problems.append(str(error))
            continue
        fraction = _get_exposure_fraction(header, keyword)
        if fraction == _MIDDLE or exposure:
            obs_times.append(ObsTime(time + (_MIDDLE - fraction) * exposure * u.s, exposure, keyword))
        else:
            problems.append(f"{keyword} gives one end of the exposure, but there is no EXPTIME")
    if not obs_times:
        raise ValueError(problems[0] if problems else "it has no DATE-OBS, MJD-OBS or other time card")

    best, *others = obs_times
    for other in others:
        gap = abs(other.time - best.time).to_value(u.s)
        if gap > exposure + _TOLERANCE and not other.is_local:
            raise ValueError(f"{best.keyword} and {other.keyword} are {gap / 60:.0f} minutes apart")
    return best


def _collect_cards(header: HeaderLike, wcs: WCS | None) -> dict[str, str | float]:
    """The cards that have a value, with those that were moved into the WCS."""
    cards = {}
    if isinstance(wcs, WCS):
        cards = {keyword: getattr(wcs.wcs, name) for keyword, name in _WCS_ATTRIBUTES.items()}
    cards |= {str(keyword).upper(): value for keyword, value in header.items()}
    return {
        keyword: value for keyword, value in cards.items() if isinstance(value, str | int | float) and value
    }


def _get_exposure_fraction(header: HeaderLike, keyword: str) -> float:
    """Some programs write the middle or the end into a card for the start, and say so in its comment."""
    if isinstance(header, fits.Header) and keyword in header:
        comment = header.comments[keyword].lower()
        stated = [fraction for pattern, fraction in _COMMENT_PATTERNS.items() if re.search(pattern, comment)]
        if len(stated) == 1:
            return stated[0]
    return _TIME_KEYWORDS[keyword]


def _read_time(cards: HeaderLike, keyword: str) -> Time:
    system = get_text(cards, "TIMESYS")
    if system.upper() not in _TIME_SCALES:
        raise ValueError(f"TIMESYS is {system!r}; expected UTC, TAI, TT or TDB")
    text = get_text(cards, keyword)
    instant = get_datetime(cards, keyword)
    if instant is None:
        if _has_bare_date(cards, keyword):
            raise ValueError(f"{keyword} is {text!r}: a date with no time of day")
        raise ValueError(f"{keyword} is {text!r}; expected a time such as '2026-03-14T21:05:30'")
    # wcslib turns a bare DATE-OBS into a whole Julian date, which only looks like a time.
    is_whole_day = "JD" in keyword and instant.time() in (time_of_day(hour=0), time_of_day(hour=12))
    if is_whole_day and _has_bare_date(cards, "DATE-OBS"):
        raise ValueError(f"{keyword} is {text}: a date with no time of day")
    return Time(instant.isoformat(), format="isot", scale=_TIME_SCALES[system.upper()]).utc


def _has_bare_date(cards: HeaderLike, keyword: str) -> bool:
    is_date = re.fullmatch(r"\d{4}\D\d\d?\D\d\d?", get_text(cards, keyword)) is not None
    return is_date and get_datetime(cards, keyword) is None
