"""Choose the bias, dark and flat frames that fit a light, from the headers alone."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from trailmask.night.calibration._sets import (
    FrameSet,
    choose_set,
    compare_dark,
    compare_geometry,
    compare_readout,
    has_same_exposure,
    make_sets,
)
from trailmask.night.frames import Frame, normalise_filter

_MAX_DARK_SCALE = 10.0  # beyond this, a dark adds more noise than it takes away
_MAX_BIAS_EXPOSURE = 10.0  # s: a dark this short may stand in for a bias


@dataclass(frozen=True)
class Match:
    """The calibration frames for one frame.

    Attributes
    ----------
    bias, dark, flat : tuple of Frame
        Empty if there is none.
    dark_use : str
        "subtract" for a dark of the frame's exposure, "scale" for another, or "level" if the dark only
        tells the bias level.
    flat_matches : tuple of Match
        For each flat in turn.
    notes : tuple of str
        Why frames that the night has were passed over.
    """

    bias: FrameSet = ()
    dark: FrameSet = ()
    dark_use: str = "subtract"
    flat: FrameSet = ()
    flat_matches: tuple[Match, ...] = field(default=(), compare=False)
    notes: tuple[str, ...] = ()


class Library:
    """A night's calibration frames, in sets that were taken alike.

    Parameters
    ----------
    frames : sequence of Frame
    required : collection of str
        Of "bias", "dark" and "flat", those that the user named, and that therefore must fit.
    is_strict : bool
        Whether to refuse lights whose bias level would stay in, because no bias or dark fits them.
    n_filters : int
        How many filters the lights were taken through.
    """

    def __init__(
        self, frames: Sequence[Frame], *, required: Collection[str], is_strict: bool, n_filters: int = 1
    ) -> None:
        self._takes_unnamed_flats = n_filters == 1 or "flat" in required
        self._required = required
        self._is_strict = is_strict
        self._sets: dict[tuple[str | None, int], list[FrameSet]] = defaultdict(list)
        for frame_set in make_sets(frames):
            self._sets[frame_set[0].frame_type, frame_set[0].detector].append(frame_set)
        self._flat_matches: dict[FrameSet, tuple[Match, ...]] = {}

    def match(self, light: Frame) -> Match:
        """Return the calibration frames for a light.

        Raises
        ------
        ValueError
            If it can't be calibrated rightly. The message names the cause.
        """
        offset = self._match_offset(light)
        notes = list(offset.notes)
        flat: FrameSet = ()
        if "flat" not in light.applied:
            flat, cause = self._choose_flat(light)
            if cause and "flat" in self._required:
                raise ValueError(cause)
            if cause:
                notes.append(f"no flat: {cause}")
        if light.applied & {"bias", "dark", "flat"} and self._sets:
            steps = " and ".join(sorted(light.applied & {"bias", "dark", "flat"}))
            notes.append(f"already corrected for {steps}")
        if flat and flat not in self._flat_matches:
            self._flat_matches[flat] = tuple(map(self._match_flat_offset, flat))
        flat_matches = self._flat_matches.get(flat, ())
        return Match(offset.bias, offset.dark, offset.dark_use, flat, flat_matches, tuple(notes))

    def _match_offset(self, light: Frame) -> Match:
        if light.applied & {"dark", "flat"}:
            return Match()
        bias, bias_cause = self._choose_bias(light)
        dark, dark_cause = choose_set(light, self._list_sets("dark", light), "darks", compare_dark)
        if not dark and light.exposure is not None:
            dark = self._choose_flat_dark(light)
        if dark and has_same_exposure(light, dark[0]):
            return Match(bias, dark)
        can_scale = bool(bias) or light.has_zero_level or bool(dark and "bias" in dark[0].applied)
        if dark and can_scale and _is_long_enough(dark[0], light):
            return Match(bias, dark, dark_use="scale")
        if dark:
            dark_cause = f"its exposure is {light.exposure:g} s and the darks' {dark[0].exposure:g} s"
            if not can_scale:
                dark_cause += "; give bias frames too, so that the darks can be scaled"

        keeps_offset = not (bias or light.has_zero_level or "bias" in light.applied)
        causes = {"dark": dark_cause, "bias": "" if bias else bias_cause}
        for step, cause in causes.items():
            if cause and (step in self._required or (keeps_offset and self._is_strict)):
                raise ValueError(cause)
        return Match(bias, notes=tuple(f"no {step}: {cause}" for step, cause in causes.items() if cause))

    def _match_flat_offset(self, flat: Frame) -> Match:
        if flat.applied & {"bias", "dark"}:
            return Match()
        bias, bias_cause = self._choose_bias(flat)
        if flat_dark := self._choose_flat_dark(flat):
            return Match(bias, flat_dark)
        dark, dark_cause = choose_set(flat, self._list_sets("dark", flat), "darks", compare_dark)
        if bias and dark and flat.exposure and _is_long_enough(dark[0], flat):
            return Match(bias, dark, dark_use="scale")
        if bias or flat.has_zero_level:
            return Match(bias)
        if dark:
            return Match(dark=dark, dark_use="level")
        cause = bias_cause or dark_cause
        if cause and not flat.is_combined:
            raise ValueError(f"nothing takes the bias level off the flat {flat.path.name}: {cause}")
        return Match()

    def _choose_bias(self, frame: Frame) -> tuple[FrameSet, str]:
        bias, cause = choose_set(frame, self._list_sets("bias", frame), "bias frames", compare_readout)
        if bias:
            return bias, ""
        short_darks = [
            darks
            for darks in self._list_all_darks(frame)
            if darks[0].frame_type == "flat dark" or (darks[0].exposure or math.inf) <= _MAX_BIAS_EXPOSURE
            if not compare_readout(frame, darks[0], "")
            if frame.frame_type == "flat"
            or (darks[0].exposure or 0) * _MAX_DARK_SCALE <= (frame.exposure or 0)
        ]
        return min(short_darks, key=lambda darks: darks[0].exposure or 0, default=()), cause

    def _choose_flat_dark(self, frame: Frame) -> FrameSet:
        """Darks of the frame's own exposure, whichever name they go by."""
        candidates = [
            darks
            for darks in self._list_all_darks(frame)
            if has_same_exposure(frame, darks[0])
            # An unknown exposure is that of the frames that the darks are named for.
            if None not in (frame.exposure, darks[0].exposure) or darks[0].frame_type == "flat dark"
        ]
        if frame.frame_type == "flat":
            return choose_set(frame, candidates, "flat darks", compare_readout)[0]
        candidates = [darks for darks in candidates if darks[0].exposure is not None]
        return choose_set(frame, candidates, "darks", compare_dark)[0]

    def _list_sets(self, frame_type: str, frame: Frame) -> list[FrameSet]:
        """Files that lack the frame's detector stand in with their first, to be refused for it."""
        return self._sets.get((frame_type, frame.detector)) or self._sets.get((frame_type, 0), [])

    def _list_all_darks(self, frame: Frame) -> list[FrameSet]:
        return self._list_sets("flat dark", frame) + self._list_sets("dark", frame)

    def _choose_flat(self, light: Frame) -> tuple[FrameSet, str]:
        sets = self._list_sets("flat", light)
        names = sorted({normalise_filter(flats[0].filter): flats[0].filter for flats in sets}.values())
        wanted = normalise_filter(light.filter)
        fitting = [flats for flats in sets if normalise_filter(flats[0].filter) == wanted]
        # Where only one side names a filter, there must be no choice.
        if not fitting and len(names) == 1 and "" in (wanted, names[0]) and self._takes_unnamed_flats:
            fitting = sets
        if sets and not fitting:
            own = f"its filter is {light.filter}" if light.filter else "it names no filter"
            return (), f"{own}, and the flats are for {', '.join(name or 'an unnamed one' for name in names)}"
        return choose_set(light, fitting, "flats", compare_geometry)


def _is_long_enough(dark: Frame, frame: Frame) -> bool:
    return bool(dark.exposure) and (frame.exposure or 0) <= _MAX_DARK_SCALE * (dark.exposure or 0)
