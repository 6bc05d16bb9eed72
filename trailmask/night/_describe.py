"""Put a night's plan into words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from trailmask.night._plan import NightPlan, StackPlan
from trailmask.night.calibration import FrameSet, Match, needs_hot_pixel_search
from trailmask.night.frames import Frame

_DARK_USES = {"subtract": "", "scale": ", scaled", "level": ", for their bias level only"}


def describe_plan(plan: NightPlan) -> Iterator[str]:
    """Yield the lines that say what each stack will be made of, and which files are passed over."""
    for stack in plan.stacks:
        yield from _describe_stack(stack)
    for description, count in Counter(plan.inventory.skipped.values()).items():
        yield f"Skipped {_count(count, 'file')}: {description}."
    used = {
        frame.path
        for stack in plan.stacks
        for match in set(stack.lights.values())
        for own in (match, *match.flat_matches)
        for frame in (*own.bias, *own.dark, *own.flat)
    }
    if unused := {frame.path for frame in plan.inventory.calibration} - used:
        yield f"Skipped {_count(len(unused), 'file')}: calibration frames that no light takes."


def _describe_stack(stack: StackPlan) -> Iterator[str]:
    yield f"{stack.paths.stack}:"
    if stack.refusal:
        yield f"  refused   {stack.refusal}"
        return
    first = next(iter(stack.lights))
    lights = [light for light in stack.lights if light.detector == first.detector]
    details = [_describe_exposures(lights)]
    if first.filter:
        details.append(f"filter {first.filter}")
    if first.n_detectors > 1:
        details.append(f"{first.n_detectors} detectors")
    rows = [("lights", ", ".join(details))]
    if first.readout:
        rows.append(("overscan", "subtracted and trimmed" if first.readout.amplifiers else "trimmed"))
    for match in dict.fromkeys(stack.lights[light] for light in lights):
        rows += _describe_match(match)
        if needs_hot_pixel_search([light for light in lights if stack.lights[light] == match], match):
            rows.append(("hot pixels", "found in the lights"))
    if stack.left_out:
        rows.append(("left out", _count(len({light.path for light in stack.left_out}), "light")))
    for label, text in dict.fromkeys(rows):
        yield f"  {label:<11} {text}"


def _describe_match(match: Match) -> Iterator[tuple[str, str]]:
    if _uses_bias(match):
        yield "bias", _describe_set(match.bias)
    if match.dark:
        yield "dark", _describe_set(match.dark) + _DARK_USES[match.dark_use]
    if match.flat:
        yield "flat", _describe_set(match.flat)
    for own in match.flat_matches:
        if _uses_bias(own):
            yield "flat's bias", _describe_set(own.bias)
        if own.dark:
            yield "flat's dark", _describe_set(own.dark) + _DARK_USES[own.dark_use]
    for note in match.notes:
        yield "note", note


def _uses_bias(match: Match) -> bool:
    """A raw dark of the right exposure holds the bias already."""
    is_dark_enough = match.dark and match.dark_use == "subtract" and not match.dark[0].is_processed
    return bool(match.bias) and not is_dark_enough


def _describe_set(frames: FrameSet) -> str:
    first = frames[0]
    if len(frames) == 1:
        details = [first.path.name]
    else:
        details = [
            _count(len(frames), "frame") if first.frame_type == "bias" else _describe_exposures(frames)
        ]
    if first.frame_type == "dark" and first.temperature is not None:
        details.append(f"{first.temperature:.0f} °C")
    if first.frame_type == "flat" and first.filter:
        details.append(f"filter {first.filter}")
    if first.frame_type == "flat" and first.start:
        details.append(f"of {first.start.date()}")
    return ", ".join(details)


def _describe_exposures(frames: Iterable[Frame]) -> str:
    exposures = [frame.exposure for frame in frames]
    known = sorted(exposure for exposure in exposures if exposure is not None)
    text = _count(len(exposures), "frame")
    if not known:
        return text
    shortest, longest = f"{known[0]:.4g}", f"{known[-1]:.4g}"
    return f"{text} of {shortest} s" if shortest == longest else f"{text} of {shortest} to {longest} s"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
