"""Group calibration frames into sets that were taken alike, and tell whether a set fits a frame."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from trailmask.night.frames import Frame, normalise_filter

# Frames that were taken alike, and so make one master. The first stands for all.
FrameSet: TypeAlias = tuple[Frame, ...]

_EXPOSURE_TOLERANCE = 0.05  # darks within this fraction of a frame's exposure need no scaling
_MIN_EXPOSURE_DIFFERENCE = 0.1  # s: too short for any dark current
_GAIN_TOLERANCE = 0.05  # for a measured gain; a setting must be equal
_MAX_TEMPERATURE_DIFFERENCE = 5.0  # °C; dark current doubles with every 6 or so
_TEMPERATURE_GAP = 2.0  # °C between two sets of darks
_CRYOGENIC = -60.0  # °C: below this there is no dark current to speak of
_SESSION_GAP = 6 * 3600.0  # s between two sets of flats
_MIN_RAW_FRAMES = 3  # fewer make a worse master than any that the user has


def make_sets(frames: Sequence[Frame]) -> Iterator[FrameSet]:
    """Yield the sets. A master that another program made is a set by itself."""
    alike = defaultdict(list)
    for frame in frames:
        is_flat = frame.frame_type == "flat"
        geometry = (frame.camera, frame.detector, frame.shape, frame.binning, frame.row_order)
        history = (frame.file_format == "RAW", frame.is_float, frame.applied)
        gain = frame.gain if frame.gain is not None and frame.gain.is_integer() else None
        settings = normalise_filter(frame.filter) if is_flat else (gain, frame.offset, frame.unit)
        master = frame.path if frame.is_combined else None
        alike[frame.frame_type, geometry, history, settings, master].append(frame)

    for group in alike.values():
        if group[0].frame_type == "bias":
            yield tuple(group)
        elif group[0].frame_type == "flat":
            yield from _split_at_gaps(group, _get_seconds, gap=_SESSION_GAP)
        else:
            for darks in _split_at_gaps(group, _get_log_exposure, gap=_EXPOSURE_TOLERANCE):
                yield from _split_at_gaps(darks, _get_dark_temperature, gap=_TEMPERATURE_GAP)


def choose_set(
    frame: Frame, sets: list[FrameSet], noun: str, compare: Callable[[Frame, Frame, str], str]
) -> tuple[FrameSet, str]:
    """Return the best set that fits and "", or else no set and the reason why the nearest doesn't fit."""
    # Another camera's name is no cause to refuse, since each driver spells it its own way.
    ranked = sorted(sets, key=lambda frames: (frames[0].camera != frame.camera, _rank(frame, frames)))
    causes = [compare(frame, frame_set[0], noun) for frame_set in ranked]
    if "" in causes:
        return ranked[causes.index("")], ""
    return (), next(iter(causes), "")


def _rank(frame: Frame, frame_set: FrameSet) -> tuple:
    first = frame_set[0]
    kind = (len(frame_set) < _MIN_RAW_FRAMES and not first.is_combined, first.is_processed, -len(frame_set))
    if first.frame_type == "flat":  # dust moves, so the nearest in time is best
        seconds = abs(frame.start - first.start).total_seconds() if frame.start and first.start else 0
        return seconds // _SESSION_GAP, kind
    if first.frame_type == "bias":
        return kind
    warmer = 0.0
    if frame.temperature is not None and first.temperature is not None:
        warmer = frame.temperature - first.temperature
    # A longer dark is scaled down, and its noise with it.
    is_other = not has_same_exposure(frame, first)
    return is_other, abs(warmer) // _TEMPERATURE_GAP, -(first.exposure or 0) * is_other, kind


def compare_geometry(frame: Frame, other: Frame, noun: str) -> str:
    """Return what keeps a flat from fitting a frame, or "". `noun` names the flats in the message."""
    if frame.n_detectors != other.n_detectors:
        return (
            f"its file holds {frame.n_detectors} detectors, and those of the {noun} hold {other.n_detectors}"
        )
    if frame.binning and other.binning and frame.binning != other.binning:
        own, theirs = ("x".join(map(str, binning)) for binning in (frame.binning, other.binning))
        return f"its binning is {own}, and that of the {noun} is {theirs}"
    if frame.shape != other.shape and frame.trimmed_shape != other.trimmed_shape:
        return f"it has the shape {frame.shape}, but the {noun} have {other.shape}"
    return ""


def compare_readout(frame: Frame, other: Frame, noun: str) -> str:
    """Return what keeps a bias from fitting a frame, or ""."""
    if cause := compare_geometry(frame, other, noun):
        return cause
    if frame.gain is not None and other.gain is not None and frame.has_gain_setting == other.has_gain_setting:
        is_setting = frame.gain.is_integer() and other.gain.is_integer()
        if not math.isclose(frame.gain, other.gain, rel_tol=0 if is_setting else _GAIN_TOLERANCE):
            return f"its gain is {frame.gain:g}, and that of the {noun} is {other.gain:g}"
    if frame.offset is not None and other.offset is not None and frame.offset != other.offset:
        return f"its offset is {frame.offset:g}, and that of the {noun} is {other.offset:g}"
    if frame.unit != other.unit:
        return f"it is in {frame.unit}, but the {noun} are in {other.unit}"
    return ""


def compare_dark(frame: Frame, dark: Frame, noun: str) -> str:
    """Return what, besides its exposure, keeps a dark from fitting a frame, or ""."""
    if cause := compare_readout(frame, dark, noun):
        return cause
    if frame.temperature is None or dark.temperature is None:
        return ""
    is_cryogenic = max(frame.temperature, dark.temperature) < _CRYOGENIC
    if abs(frame.temperature - dark.temperature) > _MAX_TEMPERATURE_DIFFERENCE and not is_cryogenic:
        return (
            f"its temperature is {frame.temperature:g} °C, and that of the {noun} is {dark.temperature:g} °C"
        )
    return ""


def has_same_exposure(frame: Frame, dark: Frame) -> bool:
    """Whether a dark needs no scaling, as far as the headers tell."""
    if frame.exposure is None or dark.exposure is None:
        return True
    return math.isclose(
        frame.exposure, dark.exposure, rel_tol=_EXPOSURE_TOLERANCE, abs_tol=_MIN_EXPOSURE_DIFFERENCE
    )


def _split_at_gaps(frames: Sequence[Frame], key: Callable[[Frame], float], *, gap: float) -> list[FrameSet]:
    """Each set starts with its middle frame."""
    runs: list[list[Frame]] = []
    for frame in sorted(frames, key=key):
        if not runs or key(frame) - key(runs[-1][-1]) > gap:
            runs.append([])
        runs[-1].append(frame)
    return [(run.pop(len(run) // 2), *run) for run in runs]


def _get_seconds(frame: Frame) -> float:
    return (frame.start - frame.start.min).total_seconds() if frame.start else 0.0


def _get_log_exposure(frame: Frame) -> float:
    return math.log(max(frame.exposure or 0, _MIN_EXPOSURE_DIFFERENCE))


def _get_dark_temperature(frame: Frame) -> float:
    return _CRYOGENIC if frame.temperature is None else max(frame.temperature, _CRYOGENIC)
