"""Combine bias, dark or flat frames into a master."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trailmask.imaging import MAD_TO_STD
from trailmask.io import get_pedestal
from trailmask.night.calibration._exposure import Exposure, measure_level, measure_noise, split_colours
from trailmask.night.calibration._extrema import ExtremaMean
from trailmask.night.frames import Frame
from trailmask.utils import bounded_map

_MAX_REJECTED = 2  # values at each end of a pixel's; each takes two frames of memory
_FRAMES_PER_REJECTED = 4
_READ_AHEAD = 1  # frames; more would cost more in fresh memory than it saves
_OUTLIER_SIGMA = 5.0
_MIN_OUTLIER = 2.0  # times a pixel's noise: a smaller step in a dark's level is the camera's own drift
_MIN_FLAT_SNR = 5.0  # of one pixel
_MIN_FLAT_LEVEL = 0.1  # of the set's median
_MAX_CELL_RATIO = 1.1  # between the four pixels of a cell; a mono sensor has far less


@dataclass
class Master:
    """A master bias or dark, trimmed, and otherwise in the scale and the row order of its files."""

    frame: Frame  # the first of its set
    pixels: np.ndarray
    level: float  # the median
    overscan_level: float
    black_level: np.ndarray
    full_scale: float

    @property
    def zero_level(self) -> float:
        """The level that was subtracted in reading."""
        return self.overscan_level + float(self.black_level.mean())


class _Reading(NamedTuple):
    level: float
    noise: float
    fault: str
    overscan_level: float
    black_level: np.ndarray
    full_scale: float


def make_master(
    frames: Sequence[Frame], load: Callable[[Frame], Exposure], pool: Executor, left_out: dict[Frame, str]
) -> Master:
    """Combine a set of frames. Flats are first normalised, each colour by itself.

    Parameters
    ----------
    frames : sequence of Frame
    load : callable
        Reads a frame, and takes a flat's bias level off.
    pool : `~concurrent.futures.Executor`
    left_out : dict
        Receives the frames that are faulty, each with the cause.

    Raises
    ------
    ValueError
        If no frame is usable.
    """
    is_flat = frames[0].frame_type == "flat"
    while True:
        master, readings = _combine(frames, lambda frame: _read(frame, load), pool)
        faults = {frame: reading.fault for frame, reading in readings.items() if reading.fault}
        faults = faults or _find_odd_levels(readings, is_flat=is_flat)
        if master is not None and not faults:
            return master
        # A fault is rare, so reading the rest again costs less than holding every frame.
        left_out.update(faults)
        usable = [frame for frame in frames if frame not in faults]
        if not usable:
            raise ValueError(f"no {frames[0].frame_type} frame is usable; {frames[0]}: {faults[frames[0]]}")
        frames = usable


def _combine(
    frames: Sequence[Frame], read: Callable[[Frame], tuple[Exposure, _Reading]], pool: Executor
) -> tuple[Master | None, dict[Frame, _Reading]]:
    mean = ExtremaMean(min((len(frames) + 1) // _FRAMES_PER_REJECTED, _MAX_REJECTED), pool)
    readings = {}
    for future in bounded_map(read, frames, pool, max_pending=_READ_AHEAD):
        exposure, reading = future.result()
        readings[exposure.frame] = reading
        if not reading.fault:
            mean.add(exposure.pixels)
        del future, exposure  # before the next frame is read
    if any(reading.fault for reading in readings.values()):
        return None, readings
    pixels = mean.finish()
    first = readings[frames[0]]
    level = measure_level(pixels)
    return Master(
        frames[0], pixels, level, first.overscan_level, first.black_level, first.full_scale
    ), readings


def _read(frame: Frame, load: Callable[[Frame], Exposure]) -> tuple[Exposure, _Reading]:
    exposure = load(frame)
    pixels = exposure.pixels
    if exposure.ccd.mask is not None:
        pixels[exposure.trim(exposure.ccd.mask)] = np.nan
    if "bias" in frame.applied and exposure.full_scale > 1:
        pixels -= get_pedestal(exposure.ccd.meta)
    level = measure_level(pixels)
    noise = measure_noise(pixels)

    is_flat = frame.frame_type == "flat"
    fault = ""
    if np.isnan(level):
        fault = "it has no usable pixel"
    elif exposure.is_saturated:
        fault = "it is saturated"
    elif is_flat and level <= _MIN_FLAT_SNR * noise:
        fault = f"it has too little light for a flat: a level of {level:.3g}, with a noise of {noise:.3g}"
    elif is_flat and not _normalise(pixels, is_bayer=frame.is_bayer):
        fault = "one of its colours has no light"
    reading = _Reading(
        level, noise, fault, exposure.overscan_level, exposure.black_level, exposure.full_scale
    )
    return exposure, reading


def _normalise(flat: np.ndarray, *, is_bayer: bool) -> bool:
    """Bring each colour's median to 1 in place, so that the lamp's colour doesn't tint the lights."""
    channels = split_colours(flat)
    levels = np.array([measure_level(channel) for channel in channels], np.float32)
    if not levels.min() > 0:
        return False
    if flat.ndim == 2 and not is_bayer and levels.max() < _MAX_CELL_RATIO * levels.min():
        flat /= levels.mean()
    elif flat.ndim == 2:
        cells = levels.reshape(2, 2)
        for row, pair in enumerate(cells):
            flat[row::2] /= np.resize(pair, flat.shape[1])
    else:
        flat /= levels[:, None, None]
    return True


def _find_odd_levels(readings: dict[Frame, _Reading], *, is_flat: bool) -> dict[Frame, str]:
    """Darks with a light leak, and flats with the lamp off."""
    levels = np.array([reading.level for reading in readings.values()])
    usual = np.median(levels)
    if is_flat:
        is_odd = levels < _MIN_FLAT_LEVEL * usual
    else:
        noise = np.median([reading.noise for reading in readings.values()])
        scatter = MAD_TO_STD * np.median(np.abs(levels - usual))
        is_odd = np.abs(levels - usual) > max(_OUTLIER_SIGMA * scatter, _MIN_OUTLIER * noise)
    return {
        frame: f"its level is {reading.level:.5g}, and that of the others {usual:.5g}"
        for (frame, reading), odd in zip(readings.items(), is_odd)
        if odd
    }
