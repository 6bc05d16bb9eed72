"""The frames and times that users pass."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
from astropy import units as u
from astropy.nddata import CCDData, NDData
from astropy.time import Time, TimeDelta

from trailmask.core import COUNT_CARD, FlaggedCCDData, FrameLike, unpack_frame
from trailmask.io import (
    STACK_CARD,
    expand_inputs,
    get_exposure,
    is_calibration,
    is_usable_wcs,
    overscan_mask,
    read,
)
from trailmask.movers.prepare._times import ObsTime, get_obs_time
from trailmask.series import MIN_FRAMES

SeriesLike: TypeAlias = Iterable[FrameLike | str | os.PathLike] | str | os.PathLike
TimesLike: TypeAlias = Time | TimeDelta | np.ndarray | Sequence
Source: TypeAlias = Path | str  # a file, or the name of a frame in memory

_MAX_FRAMES = 2000
_MIN_DAYTIME = 0.35  # days; a longer gap between frames starts a new night


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The times of all the input frames."""

    times: np.ndarray  # mid-exposure, since the first frame's
    durations: np.ndarray
    unit: u.UnitBase | None  # of both; None for a user's plain numbers
    epoch: Time | None  # the first frame's mid-exposure, if it is known in UTC
    origin: str  # the keyword or argument that gave the times, for messages

    def measure_span(self, indices: np.ndarray | slice = np.s_[:]) -> float:
        """Return the time from the earliest of these frames to the latest, which must not be zero."""
        span = float(np.ptp(self.times[indices]))
        if not span:
            raise ValueError(f"Every frame has the same time in {self.origin}.")
        return span


class Inputs:
    """Files, or frames in memory, each under a name that messages can use.

    Parameters
    ----------
    frames : iterable, path-like or `ccdproc.ImageFileCollection`
        As for `search_movers`.
    load_file : callable, optional
        Reads, and perhaps calibrates, one file.
    """

    def __init__(self, frames: SeriesLike, load_file: Callable[[Path], CCDData] = read) -> None:
        listed = _list_frames(frames)
        self._load_file = load_file
        self._in_memory: dict[Source, FrameLike] = {}
        self.sources: list[Source] = []
        for index, frame in enumerate(listed):
            if isinstance(frame, str | os.PathLike):
                self.sources.append(Path(frame))
            else:
                self.sources.append(f"frame {index}")
                self._in_memory[self.sources[-1]] = frame
        if len(set(self.sources)) < len(listed):
            raise ValueError("A file is named more than once.")
        if not MIN_FRAMES <= len(listed) <= _MAX_FRAMES:
            raise ValueError(f"Got {len(listed)} frames; a search takes {MIN_FRAMES} to {_MAX_FRAMES}.")

    def load(self, source: Source) -> CCDData:
        """Load a frame, with its overscan masked."""
        ccd = self._load_file(source) if isinstance(source, Path) else _to_ccddata(self._in_memory[source])
        # Have it searched for trails even if it was before, since a short one may be a mover.
        ccd.meta.pop(COUNT_CARD, None)
        overscan = overscan_mask(ccd.meta, ccd.shape)
        if overscan is not None:
            ccd.mask = overscan if ccd.mask is None else overscan | ccd.mask
        return ccd

    def read_time_axis(self, times: TimesLike | None, unit: u.UnitBase | None) -> TimeAxis:
        """Express the given times, or else those in the headers, in ``unit``.

        Reading the headers drops calibration frames and stacks from `sources`.
        """
        if times is not None:
            return self._convert_times(times, unit)
        if unit is None:
            raise ValueError("max_rate needs a unit, such as '60 arcsec/h' or '30 pix/h'.")
        obs_times = list(self._read_obs_times().values())
        first = obs_times[0]
        if any(obs_time.is_local != first.is_local for obs_time in obs_times):
            raise ValueError("Some frames have only the local time, DATE-LOC; pass times=.")
        elapsed = Time([obs_time.time for obs_time in obs_times]) - first.time
        durations = [obs_time.exposure for obs_time in obs_times] * u.s
        epoch = None if first.is_local else first.time
        return TimeAxis(elapsed.to_value(unit), durations.to_value(unit), unit, epoch, first.keyword)

    def split_nights(self) -> list[list[Source]]:
        """Sort the light frames by time, and split them wherever a day passes."""
        mjds = {source: obs_time.time.mjd for source, obs_time in self._read_obs_times().items()}
        ordered = sorted(mjds, key=mjds.__getitem__)
        gaps = np.diff(sorted(mjds.values()))
        starts = np.flatnonzero(gaps > _MIN_DAYTIME) + 1
        return [ordered[start:stop] for start, stop in pairwise([0, *starts, len(ordered)])]

    def _read_obs_times(self) -> dict[Source, ObsTime]:
        obs_times: dict[Source, ObsTime | None] = {}
        for source in self.sources:
            try:
                ccd = read(source) if isinstance(source, Path) else self.load(source)
            except ValueError:
                obs_times[source] = None
                continue
            if is_calibration(ccd.meta) or STACK_CARD in ccd.meta:
                continue
            try:
                obs_times[source] = get_obs_time(ccd.meta, ccd.wcs)
            except ValueError as error:
                raise ValueError(f"The time of {source} is unclear: {error}.") from error
        known = [obs_time for obs_time in obs_times.values() if obs_time is not None]
        if len(known) < MIN_FRAMES:
            raise ValueError(
                f"A search needs at least {MIN_FRAMES} light frames, and {len(known)} can be read."
            )
        self.sources = list(obs_times)
        # An unreadable file borrows a time. Alignment then leaves it out, and says why.
        return {source: obs_time or known[0] for source, obs_time in obs_times.items()}

    def _convert_times(self, times: TimesLike, unit: u.UnitBase | None) -> TimeAxis:
        is_list = isinstance(times, list | tuple | np.ndarray)
        if is_list and all(isinstance(time, Time | str) for time in times):
            times = Time(list(times))
        epoch = None
        if isinstance(times, Time) and not times.isscalar:
            epoch = times[0].utc
            times = times - times[0]
        values = times.to(u.s) if isinstance(times, TimeDelta) else u.Quantity(times, dtype=float)
        if values.shape != (len(self.sources),) or not np.isfinite(values).all():
            raise ValueError(f"Got times of shape {values.shape}; expected {len(self.sources)} finite ones.")
        if (unit is None) != (values.unit == u.one):
            raise ValueError("Give both times and max_rate with units, or both as plain numbers.")
        durations = np.zeros(len(values))
        if unit is not None:
            headers = [getattr(self._in_memory.get(source), "meta", None) or {} for source in self.sources]
            seconds = [get_exposure(header) or 0 for header in headers] * u.s
            durations = seconds.to_value(unit)
        return TimeAxis((values - values[0]).to_value(unit), durations, unit, epoch, "times")


def _list_frames(frames: SeriesLike) -> list:
    if isinstance(frames, str | os.PathLike):
        return expand_inputs([Path(frames)])
    if hasattr(frames, "files_filtered"):  # a ccdproc.ImageFileCollection
        return list(frames.files_filtered(include_path=True))
    if isinstance(frames, NDData) or not np.iterable(frames):
        raise TypeError(f"Got {type(frames).__name__}; expected a list of frames or paths, or a folder.")
    return list(frames)


def _to_ccddata(frame: FrameLike) -> CCDData:
    """Wrap a frame's pixels with a header and a mask of our own, so that the user's stay as they are."""
    data, mask = unpack_frame(frame)
    container = frame if isinstance(frame, NDData) else None
    wcs = getattr(container, "wcs", None)
    return FlaggedCCDData(
        data,
        unit=getattr(frame, "unit", None) or "adu",
        mask=None if mask is None else mask != 0,
        meta=(getattr(frame, "meta", None) or {}).copy(),
        wcs=wcs if is_usable_wcs(wcs) else None,
        flags=getattr(container, "flags", None),
        premask=getattr(container, "premask", None),
    )
