"""The header cards that describe a stack, in place of those of its reference frame."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
from astropy.nddata import CCDData
from astropy.time import Time
from astropy.wcs import WCS

from trailmask.io import BAYER_CARDS, get_interval
from trailmask.series import AlignedFrame, grows_with_exposure

# Every card for an instant or a duration of one frame. DATE, the file's own, is not among them.
_ONE_FRAME_CARDS = re.compile(
    r"(DATE|TIME|UTC?)[-_].+|[BHM]?JD([-_].+)?|UT|UTC(START|END)?|UT(START|END|STOP|MIDDLE)|L?ST|TAIHMS"
    r"|EXP(START|MID|END|OSURE|[-_]TIME)|XPOSURE|EFFEXPTM|ITIME|DARKTIME|LIVETIME|TELAPSE|MIDPOINT|MIDTIMJD"
)
_WCS_DATES = ("dateobs", "datebeg", "dateavg", "dateend")
_WCS_TIMES = (*_WCS_DATES, "mjdobs", "mjdbeg", "mjdavg", "mjdend", "xposure", "telapse")


def remove_bayer_cards(ccd: CCDData) -> None:
    """Remove the cards that would make another program debayer a frame again."""
    for card in BAYER_CARDS:
        ccd.meta.pop(card, None)


def copy_wcs_times(source: WCS | None, target: WCS) -> None:
    """Give a WCS the times that another holds, or none. Writing it would put them in the header."""
    blank = WCS()
    for name in _WCS_TIMES:
        setattr(target.wcs, name, getattr((source or blank).wcs, name))


def describe_stack(
    stack: CCDData, frames: Sequence[AlignedFrame], weights: np.ndarray, *, exposure: float | None
) -> None:
    """Set a stack's cards of time and exposure.

    Parameters
    ----------
    stack : `~astropy.nddata.CCDData`
        With its own copy of the reference frame's header and WCS.
    frames, weights
        What it was made of.
    exposure : float or None
        The seconds that its counts stand for.
    """
    for card in set(filter(_ONE_FRAME_CARDS.fullmatch, stack.meta)):
        del stack.meta[card]
    if stack.wcs is not None:
        copy_wcs_times(None, stack.wcs)

    total = sum(frame.exposure or np.nan for frame in frames)
    if total > 0:
        stack.meta["LIVETIME"] = total, "[s] total exposure of the stacked frames"
    if not grows_with_exposure(stack.unit) and total > 0:
        stack.meta["EXPTIME"] = total, "[s] total exposure of the stacked frames"
    elif exposure:
        stack.meta["EXPTIME"] = exposure, "[s] exposure that the values are scaled to"
    _describe_times(stack, frames, weights)


def _describe_times(stack: CCDData, frames: Sequence[AlignedFrame], weights: np.ndarray) -> None:
    intervals = [get_interval(frame.header) for frame in frames]
    known = [interval for interval in intervals if interval is not None]
    if len({interval.scale for interval in known}) != 1:
        return
    start = min(interval.start for interval in known)
    if known[0].scale == "LOCAL":
        stack.meta["DATE-LOC"] = start.isoformat(timespec="milliseconds"), "start of the first exposure"
        return
    elapsed = [(interval.middle - start).total_seconds() for interval in known]
    mean = np.average(elapsed, weights=weights[[interval is not None for interval in intervals]])
    times = {
        "OBS": (start, "start of the first exposure"),
        "AVG": (start + timedelta(seconds=mean), "weighted mean of the mid-exposure times"),
        "END": (max(interval.end for interval in known), "end of the last exposure"),
    }
    for suffix, (time, comment) in times.items():
        stack.meta[f"DATE-{suffix}"] = time.isoformat(timespec="milliseconds"), comment
        # TAI has no leap seconds, so the number is the date's in any time scale.
        stack.meta[f"MJD-{suffix}"] = Time(time, scale="tai").mjd, comment
