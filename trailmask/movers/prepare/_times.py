"""The mid-exposure time of a frame."""

from __future__ import annotations

from typing import NamedTuple

from astropy import units as u
from astropy.time import Time
from astropy.wcs import WCS

from trailmask.core import HeaderLike
from trailmask.io import Interval, list_intervals

_TIME_SCALES = {"UT": "utc", "GMT": "utc", "UTC": "utc", "TAI": "tai", "TT": "tt", "TDB": "tdb"}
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
    intervals, problems = list_intervals(header, wcs)
    obs_times = [_convert_to_utc(interval) for interval in intervals if interval.has_middle]
    if not obs_times:
        if intervals:
            raise ValueError(f"{intervals[0].keyword} gives one end of the exposure, but there is no EXPTIME")
        raise ValueError(problems[0] if problems else "it has no DATE-OBS, MJD-OBS or other time card")

    best, *others = obs_times
    for other in others:
        gap = abs(other.time - best.time).to_value(u.s)
        if gap > best.exposure + _TOLERANCE and not other.is_local:
            raise ValueError(f"{best.keyword} and {other.keyword} are {gap / 60:.0f} minutes apart")
    return best


def _convert_to_utc(interval: Interval) -> ObsTime:
    # A camera's local time serves for intervals between frames. `ObsTime.is_local` marks it.
    scale = "UTC" if interval.keyword == "DATE-LOC" else interval.scale
    if scale not in _TIME_SCALES:
        raise ValueError(f"TIMESYS is {scale!r}; expected UTC, TAI, TT or TDB")
    time = Time(interval.middle.isoformat(), format="isot", scale=_TIME_SCALES[scale])
    exposure = (interval.end - interval.start).total_seconds()
    return ObsTime(time.utc, exposure, interval.keyword)
