"""The frames and times that users pass."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import CCDData, NDData
from astropy.time import Time

from trailmask.core import COUNT_CARD, FlaggedCCDData, unpack_frame
from trailmask.io import (
    STACK_CARD,
    expand_inputs,
    get_exposure,
    is_calibration,
    is_usable_wcs,
    overscan_mask,
    read,
)
from trailmask.movers._times import Moment, mid_exposure
from trailmask.series import MIN_FRAMES

MOST_FRAMES = 2000
_DAYTIME = 0.35  # days


@dataclass(frozen=True, eq=False)
class Clock:
    """Mid-exposure times since the first frame's, and exposure lengths, in `unit` or the user's own.

    `epoch` is the first frame's time, if it is known in UTC. `card` says where the times came from.
    """

    times: np.ndarray
    durations: np.ndarray
    unit: u.UnitBase | None
    epoch: Time | None
    card: str


class Inputs:
    """Files, or frames in memory, each under a name that messages can use."""

    def __init__(self, frames: Any, load_file: Callable[[Path], CCDData] = read) -> None:
        if isinstance(frames, str | os.PathLike):
            frames = expand_inputs([Path(frames)])
        elif hasattr(frames, "files_filtered"):
            frames = frames.files_filtered(include_path=True)
        elif isinstance(frames, NDData) or not np.iterable(frames):
            raise TypeError(f"Got {type(frames).__name__}; expected a list of frames or paths, or a folder.")
        frames = list(frames)
        self._frames = {
            Path(frame) if isinstance(frame, str | os.PathLike) else f"frame {index}": frame
            for index, frame in enumerate(frames)
        }
        if len(self._frames) < len(frames):
            raise ValueError("A file is named more than once.")
        if not MIN_FRAMES <= len(frames) <= MOST_FRAMES:
            raise ValueError(f"Got {len(frames)} frames; a search takes {MIN_FRAMES} to {MOST_FRAMES}.")
        self._load_file, self.sources = load_file, list(self._frames)

    def load(self, source: Any) -> CCDData:
        """A frame to be searched for trails even if it was before, since a short one may be a mover."""
        if isinstance(source, Path):
            ccd = self._load_file(source)
        else:
            frame = self._frames[source]
            values, mask = unpack_frame(frame)
            container = frame if isinstance(frame, NDData) else None
            parts = {name: getattr(container, name, None) for name in ("wcs", "flags", "premask")}
            parts["wcs"] = parts["wcs"] if is_usable_wcs(parts["wcs"]) else None
            meta = (getattr(frame, "meta", None) or {}).copy()
            mask = None if mask is None else mask != 0
            ccd = FlaggedCCDData(
                values, unit=getattr(frame, "unit", None) or "adu", mask=mask, meta=meta, **parts
            )
        ccd.meta.pop(COUNT_CARD, None)
        if (overscan := overscan_mask(ccd.meta, ccd.shape)) is not None:
            ccd.mask = overscan if ccd.mask is None else overscan | ccd.mask
        return ccd

    def clock(self, times: Any, unit: u.UnitBase | None) -> Clock:
        """Read the times, and drop what is no light frame from `sources` unless `times` lists it."""
        if times is not None:
            return self._given_clock(times, unit)
        if unit is None:
            raise ValueError("max_rate needs a unit, such as '60 arcsec/h' or '30 pix/h'.")
        moments, exposures = zip(*self.moments().values())
        local = [moment.is_local for moment in moments]
        if any(local) and not all(local):
            raise ValueError("Some frames have only the local time, DATE-LOC; pass times=.")
        elapsed = (Time([moment.time for moment in moments]) - moments[0].time).to_value(unit)
        epoch = None if any(local) else moments[0].time
        return Clock(elapsed, (np.array(exposures) * u.s).to_value(unit), unit, epoch, moments[0].card)

    def moments(self) -> dict[Any, tuple[Moment, float]]:
        """The time and exposure of each light frame. Unreadable files take another's, and drop out later."""
        found: dict[Any, Any] = {}
        for source in self.sources:
            try:
                ccd = read(source) if isinstance(source, Path) else self.load(source)
            except ValueError:
                found[source] = None
                continue
            if not is_calibration(ccd.meta) and STACK_CARD not in ccd.meta:
                try:
                    found[source] = mid_exposure(ccd.meta, ccd.wcs), get_exposure(ccd.meta) or 0.0
                except ValueError as error:
                    raise ValueError(f"The time of {source} is unclear: {error}.") from error
        known = [one for one in found.values() if one]
        if len(known) < MIN_FRAMES:
            raise ValueError(
                f"A search needs at least {MIN_FRAMES} light frames, and {len(known)} can be read."
            )
        self.sources = list(found)
        return {source: one or known[0] for source, one in found.items()}

    def nights(self) -> list[list[Any]]:
        """The light frames in order of time, split wherever a day passes without one."""
        days = {source: moment.time.mjd for source, (moment, _) in self.moments().items()}
        ordered = sorted(days, key=days.__getitem__)
        starts = [0, *np.flatnonzero(np.diff([days[source] for source in ordered]) > _DAYTIME) + 1, len(days)]
        return [ordered[start:stop] for start, stop in pairwise(starts)]

    def _given_clock(self, times: Any, unit: u.UnitBase | None) -> Clock:
        epoch = None
        if isinstance(times, list | tuple | np.ndarray) and all(isinstance(one, Time | str) for one in times):
            times = Time(list(times))
        if isinstance(times, Time) and not times.isscalar:
            epoch, times = times[0].utc, (times - times[0]).to(u.s)
        times = (
            times.to(u.s) if hasattr(times, "jd") and hasattr(times, "to") else u.Quantity(times, dtype=float)
        )
        if times.shape != (len(self.sources),) or not np.isfinite(times).all():
            raise ValueError(f"Got times of shape {times.shape}; expected {len(self.sources)} finite ones.")
        if (unit is None) != (times.unit == u.one):
            raise ValueError("Give both times and max_rate with units, or both as plain numbers.")
        exposures = [
            get_exposure(getattr(self._frames[one], "meta", None) or {}) or 0 for one in self.sources
        ]
        durations = np.zeros(len(times)) if unit is None else (np.array(exposures) * u.s).to_value(unit)
        return Clock((times - times[0]).to_value(unit), durations, unit, epoch, "times")
