"""When each frame's exposure was half over."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from astropy import units as u
from astropy.time import Time

from trailmask.io import get_exposure, get_start_time

# Each card, with the share of the exposure that had passed at its time. The likeliest to be right come first.
_CARDS = {
    **dict.fromkeys(["DATE-AVG", "MJD-AVG", "DATE-MID", "MJD-MID", "JD-MID", "MIDTIMJD", "MIDPOINT"], 0.5),
    **dict.fromkeys(["DATE-BEG", "MJD-BEG", "DATE-OBS", "MJD-OBS", "EXPSTART", "JD-OBS", "JD", "MJD"], 0.0),
    **dict.fromkeys(["DATE-END", "MJD-END"], 1.0),
    "DATE-LOC": 0.0,
}
_MOMENTS = {r"\b(start|begin)": 0.0, r"\b(mid|cent(er|re))": 0.5, r"\bend\b": 1.0}
_LEEWAY = 60 * u.s  # read-out, and cards in another time scale


class Moment(NamedTuple):
    time: Time
    card: str

    @property
    def is_local(self) -> bool:
        return self.card == "DATE-LOC"


def mid_exposure(header: Any, wcs: Any = None) -> Moment:
    """The time from the usual cards. A ValueError names the card that leaves it in doubt."""
    cards = _with_wcs_cards(header, wcs)
    exposure, problems = get_exposure(cards), []
    moments: list[Moment] = []
    for card, share in _shares(cards, header):
        try:
            time = _parsed(card, cards)
            if share != 0.5 and exposure is None:
                raise ValueError(f"{card} gives one end of the exposure, but there is no EXPTIME")
            moments.append(Moment(time + (0.5 - share) * (exposure or 0) * u.s, card))
        except ValueError as error:
            problems.append(str(error))
    if not moments:
        raise ValueError(problems[0] if problems else "it has no DATE-OBS, MJD-OBS or other time card")
    for other in moments[1:]:
        if (
            not other.is_local
            and (gap := abs(other.time - moments[0].time)) > (exposure or 0) * u.s + _LEEWAY
        ):
            raise ValueError(
                f"{moments[0].card} and {other.card} are {gap.to_value(u.min):.0f} minutes apart"
            )
    return moments[0]


def _with_wcs_cards(header: Any, wcs: Any) -> dict[str, Any]:
    """`CCDData.read` moves some of the cards into the WCS."""
    names = {"DATE-AVG": "dateavg", "DATE-BEG": "datebeg", "TIMESYS": "timesys"}
    moved = {card: getattr(wcs.wcs, name) for card, name in names.items()} if hasattr(wcs, "wcs") else {}
    cards = moved | {str(card).upper(): value for card, value in header.items()}
    return {card: value for card, value in cards.items() if isinstance(value, str | int | float) and value}


def _shares(cards: dict[str, Any], header: Any) -> Iterator[tuple[str, float]]:
    for card, share in _CARDS.items():
        if card in cards:
            # Some programs write the middle or the end into these, and say so.
            comment = header.comments[card].lower() if hasattr(header, "comments") and card in header else ""
            said = [share for pattern, share in _MOMENTS.items() if re.search(pattern, comment)]
            yield card, said[0] if len(said) == 1 else share


def _parsed(card: str, cards: dict[str, Any]) -> Time:
    value, scale = str(cards[card]).strip(), str(cards.get("TIMESYS", "UTC")).strip().lower()
    scale = "utc" if scale in ("ut", "gmt") else scale
    if scale not in ("utc", "tai", "tt", "tdb"):
        raise ValueError(f"TIMESYS is {cards['TIMESYS']!r}; expected UTC, TAI, TT or TDB")
    # ERFA doubts years beyond its table of leap seconds.
    with warnings.catch_warnings(action="ignore"):
        if re.fullmatch(r"\d{5}(\d\d)?(\.\d*)?", value):
            day = float(value)
            if day % 0.5 == 0 and "-" in str(cards.get("DATE-OBS")) and not get_start_time(cards):
                raise ValueError(f"{card} is {value}: a date with no time of day")
            return Time(day, format="jd" if day > 1e6 else "mjd", scale=scale).utc
        text = get_start_time(cards) if card == "DATE-OBS" else get_start_time({"DATE-OBS": value})
        if text:
            return Time(text.removesuffix("Z"), format="isot", scale=scale).utc
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        raise ValueError(f"{card} is {value!r}: a date with no time of day")
    raise ValueError(f"{card} is {value!r}; expected a time such as '2026-03-14T21:05:30'")
