"""When a frame's exposure began and ended."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from astropy.nddata import CCDData

from trailmask.io import get_datetime, get_exposure, get_start_time, get_text

_MIDDLE_CARDS = ("DATE-AVG", "MJD-AVG", "DATE-MID", "MJD-MID", "JD-MID", "MIDPOINT")
_WCS_ATTRIBUTES = {"DATE-AVG": "dateavg", "DATE-BEG": "datebeg", "DATE-END": "dateend", "TIMESYS": "timesys"}


class Interval(NamedTuple):
    """The times of an exposure, as the header gives them."""

    start: datetime
    middle: datetime
    end: datetime
    scale: str  # as TIMESYS names it, or "LOCAL"


def get_interval(ccd: CCDData) -> Interval | None:
    """Find the times of a frame's exposure, or None if its header doesn't say plainly."""
    # CCDData.read moves some of the cards into the WCS.
    cards = {}
    if ccd.wcs is not None and hasattr(ccd.wcs, "wcs"):
        cards = {keyword: getattr(ccd.wcs.wcs, name) for keyword, name in _WCS_ATTRIBUTES.items()}
    cards |= dict(ccd.meta.items())
    local_time = cards.pop("DATE-LOC", "")
    half = timedelta(seconds=(get_exposure(cards) or 0) / 2)
    scale = get_text(cards, "TIMESYS").upper() or "UTC"

    start = get_start_time(cards)
    middle = next(filter(None, (get_datetime(cards, keyword) for keyword in _MIDDLE_CARDS)), None)
    end = get_datetime(cards, "DATE-END")
    if not (start or middle or end):
        start = get_start_time({"DATE-LOC": local_time})
        scale = "LOCAL"
    if start and middle is None:
        middle = datetime.fromisoformat(start) + half
    elif end and middle is None:
        middle = end - half
    if middle is None:
        return None
    return Interval(middle - half, middle, middle + half, scale)
