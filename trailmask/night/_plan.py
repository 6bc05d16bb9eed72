"""Decide from the headers alone what a night will be stacked into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trailmask.io import is_fits, is_frame
from trailmask.night.calibration import Library, Match
from trailmask.night.frames import Frame, describe_file, normalise_filter
from trailmask.night.output import StackPaths, is_tiff
from trailmask.night.sorting import STEP_BY_TYPE, Inventory, group_lights, sort_night
from trailmask.utils import check_outputs, identify_file

_MIN_SET_SIZE = 3  # frames


@dataclass
class StackPlan:
    """One stack, with all its detectors."""

    paths: StackPaths
    lights: dict[Frame, Match] = field(default_factory=dict)  # each with its calibration frames
    references: dict[Frame, Match] = field(default_factory=dict)  # the user's choice, for each detector
    left_out: dict[Frame, str] = field(default_factory=dict)  # each with the cause

    @property
    def refusal(self) -> str:
        """Why there can be no stack, or ""."""
        if self.lights:
            return ""
        cause = Counter(self.left_out.values()).most_common(1)[0][0]
        light = next(light for light, own in self.left_out.items() if own == cause)
        return f"{light}: {cause}"


@dataclass
class NightPlan:
    """The stacks to make, and the files that they come from."""

    stacks: list[StackPlan]
    inventory: Inventory

    def check_overwrite(self) -> None:
        """Raise `FileExistsError` if an output exists."""
        for stack in self.stacks:
            for path in stack.paths.list_all():
                if stack.lights and path.exists():
                    raise FileExistsError(f"{path} exists; use --overwrite to replace it")


def plan_night(
    inputs: Sequence[Path],
    output: Path,
    *,
    bias: Sequence[Path] = (),
    darks: Sequence[Path] = (),
    flats: Sequence[Path] = (),
    without: Sequence[str] = (),
    reference: Path | None = None,
    threads: int | None = None,
) -> NightPlan:
    """Sort a night's files, and match the calibration frames to the lights. Nothing is written.

    Parameters
    ----------
    inputs : sequence of `~pathlib.Path`
        Files, wildcards and folders.
    output : `~pathlib.Path`
        A FITS or TIFF file for one stack, or a folder for one of each target and filter.
    bias, darks, flats : sequence of `~pathlib.Path`, optional
        Files or folders to use in place of the frames of that kind among the inputs.
    without : sequence of str, optional
        Which of "bias", "dark" and "flat" not to use.
    reference : `~pathlib.Path`, optional
        The frame whose grid a stack takes.
    threads : int, optional

    Raises
    ------
    ValueError
        If there is no light, or an output would replace an input.
    """
    one_stack = _is_stack_file(output)
    named = {"bias": bias, "dark": darks, "flat": flats}
    inventory = sort_night(inputs, named, one_stack=one_stack, threads=threads)
    if not inventory.lights:
        causes = [f"{path}: {cause}" for path, cause in inventory.unreadable.items()]
        raise ValueError("\n".join([*causes, "there are no light frames"]))
    wanted = [frame for frame in inventory.calibration if STEP_BY_TYPE[frame.frame_type or ""] not in without]
    if one_stack:
        wanted = _drop_strays(wanted, inventory)
    n_filters = len({normalise_filter(light.filter) for light in inventory.lights})
    library = Library(wanted, required=inventory.named_steps, is_strict=not one_stack, n_filters=n_filters)
    references = _describe_reference(reference)

    if one_stack:
        stacks = [_plan_one_stack(inventory.lights, references, StackPaths(output), library)]
    else:
        groups = group_lights(inventory.lights)
        stacks = [
            _plan_stack(lights, StackPaths.in_folder(output, name), library)
            for name, lights in groups.items()
        ]
    _assign_references(stacks, references, library)
    outputs = [path for stack in stacks for path in stack.paths.list_all()]
    check_outputs(outputs, inputs=[*inventory.files, *(frame.path for frame in references)])
    return NightPlan(stacks, inventory)


def _is_stack_file(output: Path) -> bool:
    if output.is_dir():
        return False
    if is_tiff(output) or (is_fits(output) and output.suffix.lower() != ".fz"):
        return True
    if is_frame(output) or output.exists():
        raise ValueError(
            f"the output must be a folder, or a FITS or TIFF file such as stack.fits, not {output}"
        )
    return False


def _drop_strays(calibration: list[Frame], inventory: Inventory) -> list[Frame]:
    """A dark or two among the lights are there by chance, and would add more noise than they take away."""
    folders = {light.path.parent for light in inventory.lights}
    counts = Counter((frame.frame_type, frame.detector) for frame in calibration)
    return [
        frame
        for frame in calibration
        if STEP_BY_TYPE[frame.frame_type or ""] in inventory.named_steps
        or frame.is_combined
        or frame.path.parent not in folders
        or counts[frame.frame_type, frame.detector] >= _MIN_SET_SIZE
    ]


def _describe_reference(path: Path | None) -> list[Frame]:
    try:
        return describe_file(path) if path else []
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _plan_stack(lights: list[Frame], paths: StackPaths, library: Library) -> StackPlan:
    plan = StackPlan(paths)
    for light in lights:
        try:
            plan.lights[light] = library.match(light)
        except ValueError as error:
            plan.left_out[light] = str(error)
    if plan.left_out and len({light.path for light in plan.lights}) == 1:  # one of several makes no stack
        plan.lights.clear()
    return plan


def _plan_one_stack(
    lights: list[Frame], references: list[Frame], paths: StackPaths, library: Library
) -> StackPlan:
    """Take the lights of the reference's filter, or else of the commonest."""
    counts = Counter(normalise_filter(light.filter) for light in lights)
    chosen = counts.most_common(1)[0][0]
    if references and normalise_filter(references[0].filter) in counts:
        chosen = normalise_filter(references[0].filter)
    members = [light for light in lights if normalise_filter(light.filter) == chosen]
    if members[0].n_detectors > 1 and paths.stack.suffix.lower() in (".tif", ".tiff", ".gz", ".bz2"):
        raise ValueError(
            f"{members[0].path} holds {members[0].n_detectors} detectors, which need a plain FITS file or a "
            f"folder as the output, not {paths.stack}"
        )
    plan = _plan_stack(members, paths, library)
    for light in lights:
        if plan.lights and normalise_filter(light.filter) != chosen:
            plan.left_out[light] = (
                f"its filter is {light.filter!r}, and the stack's {members[0].filter!r}; "
                "name a folder as the output for a stack of each"
            )
    return plan


def _assign_references(stacks: list[StackPlan], references: list[Frame], library: Library) -> None:
    """Give the user's reference to the stacks of its target, so that all its filters share one grid."""
    if not references:
        return
    first = references[0]
    identity = identify_file(first.path)
    owners = [light for stack in stacks for light in stack.lights if identify_file(light.path) == identity]
    target = owners[0].target if owners else first.target
    chosen = [stack for stack in stacks if any(light.target == target for light in stack.lights)]
    for stack in chosen or stacks:
        for reference in owners or references:
            try:
                match = Match() if reference.is_combined else library.match(reference)
            except ValueError:  # only its stars' positions are needed
                match = Match()
            stack.references[reference] = match
