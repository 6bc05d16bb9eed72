"""When a frame's exposure began and ended, by each of its time cards."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from datetime import time as time_of_day
from typing import NamedTuple

from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS

from trailmask.core import HeaderLike
from trailmask.io._dates import get_datetime
from trailmask.io._keywords import get_exposure
from trailmask.io._values import get_text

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
_WCS_ATTRIBUTES = {"DATE-AVG": "dateavg", "DATE-BEG": "datebeg", "DATE-END": "dateend", "TIMESYS": "timesys"}


class Interval(NamedTuple):
    """The times of an exposure, as one card gives them. With no exposure time, all three are the card's."""

    start: datetime
    middle: datetime
    end: datetime
    scale: str  # as TIMESYS names it, or "LOCAL"
    keyword: str
    has_middle: bool  # false if the card gives one end of an exposure of unknown length


def get_interval(ccd: CCDData) -> Interval | None:
    """Find the times of a frame's exposure by its best card, or None if its header doesn't say plainly."""
    intervals, _ = list_intervals(ccd.meta, ccd.wcs)
    return intervals[0] if intervals else None


def list_intervals(header: HeaderLike, wcs: WCS | None) -> tuple[list[Interval], list[str]]:
    """Read every time card of a frame.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
    wcs : `~astropy.wcs.WCS` or None
        `~astropy.nddata.CCDData.read` moves some of the time cards into it.

    Returns
    -------
    intervals : list of `Interval`
        The likeliest to be right come first.
    problems : list of str
        Why each of the other time cards can't be read.
    """
    cards = _collect_cards(header, wcs)
    exposure = timedelta(seconds=get_exposure(cards) or 0)
    intervals = []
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
        start = time - fraction * exposure
        scale = "LOCAL" if keyword == "DATE-LOC" else get_text(cards, "TIMESYS").upper() or "UTC"
        has_middle = fraction == _MIDDLE or bool(exposure)
        intervals.append(Interval(start, start + exposure / 2, start + exposure, scale, keyword, has_middle))
    return intervals, problems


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


def _read_time(cards: HeaderLike, keyword: str) -> datetime:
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
    return instant


def _has_bare_date(cards: HeaderLike, keyword: str) -> bool:
    is_date = re.fullmatch(r"\d{4}\D\d\d?\D\d\d?", get_text(cards, keyword)) is not None
    return is_date and get_datetime(cards, keyword) is None
