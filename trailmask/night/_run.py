"""Carry out a night's plan, one stack after another."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from astropy.table import Table

from trailmask.core import FlaggedCCDData
from trailmask.io import STACK_CARD, get_filter, get_row_order
from trailmask.masking import TrailFinder
from trailmask.night._plan import NightPlan, StackPlan
from trailmask.night.calibration import Calibrator
from trailmask.night.frames import Frame
from trailmask.night.output import tabulate_frames, write_stack
from trailmask.series import Aligner
from trailmask.stacking import stack_files
from trailmask.utils import clear_leftovers, is_out_of_memory


@dataclass
class StackOptions:
    """How to stack."""

    finder: TrailFinder = field(default_factory=TrailFinder)
    method: str = "average"
    clip: bool = True
    check: bool = True  # whether to refuse lights that calibration made worse
    progress: Callable[..., Iterable] = lambda items, **_: items


@dataclass
class StackResult:
    """What became of one stack."""

    path: Path
    is_written: bool = False
    n_frames: int = 0
    n_trails: int = 0
    left_out: dict[Frame, str] = field(default_factory=dict)  # lights and calibration frames, with the cause
    errors: list[str] = field(default_factory=list)  # why the stack, or a detector of it, is missing
    lacks_bayer_card: bool = False


def stack_night(plan: NightPlan, options: StackOptions) -> Iterator[StackResult]:
    """Make and write each stack of a plan, replacing any earlier one. A failure doesn't stop the rest."""
    calibrator = Calibrator(threads=options.finder.threads, check=options.check)
    for stack_plan in plan.stacks:
        job = _StackJob(stack_plan, calibrator, options, unreadable=plan.inventory.unreadable)
        try:
            job.run()
        except ValueError as error:
            if is_out_of_memory(error):
                raise
            job.result.errors.append(str(error))
        yield job.result


class _StackJob:
    """The work on one stack, detector by detector."""

    def __init__(
        self, plan: StackPlan, calibrator: Calibrator, options: StackOptions, *, unreadable: dict[Path, str]
    ) -> None:
        self.result = StackResult(plan.paths.stack)
        self._plan = plan
        self._calibrator = calibrator
        self._options = options
        self._matches = plan.references | plan.lights
        self._tables: list[Table] = []
        folders = {light.path.parent for light in plan.lights}
        self._unreadable: dict = {path: cause for path, cause in unreadable.items() if path.parent in folders}

    def run(self) -> None:
        if self._plan.refusal:
            raise ValueError(self._plan.refusal)
        self.result.left_out.update(self._plan.left_out)
        by_detector = defaultdict(list)
        for light in self._plan.lights:
            by_detector[light.detector].append(light)
        paths = self._plan.paths
        paths.stack.parent.mkdir(parents=True, exist_ok=True)
        clear_leftovers(paths.list_all())
        stacks = self._stack_detectors(by_detector)
        write_stack(stacks, paths, n_detectors=len(by_detector), tabulate=self._tabulate)
        self.result.is_written = True

    def _stack_detectors(self, by_detector: dict[int, list[Frame]]) -> Iterator[tuple[int, FlaggedCCDData]]:
        for detector, lights in by_detector.items():
            try:
                yield detector, self._stack(lights)
            except ValueError as error:
                if len(by_detector) == 1 or is_out_of_memory(error):
                    raise
                self.result.errors.append(f"detector {detector + 1}: {error}")
        if len(self.result.errors) == len(by_detector):
            raise ValueError("no detector could be stacked")

    def _stack(self, lights: list[Frame]) -> FlaggedCCDData:
        options = self._options
        references = [frame for frame in self._plan.references if frame.detector == lights[0].detector]
        row_order = Counter(light.row_order for light in references or lights).most_common(1)[0][0]
        aligner = Aligner(
            lambda light: self._load(light, like=lights[0], row_order=row_order),
            finder=options.finder,
            progress=options.progress,
        )
        try:
            self._calibrator.prepare({light: self._matches[light] for light in lights})
            reference = aligner.reference(references or lights)
            scratch = self._plan.paths.stack.parent
            sources: list = lights
            stack = stack_files(
                aligner, sources, reference, scratch, method=options.method, clip=options.clip
            )
        finally:
            self.result.left_out.update(self._calibrator.left_out | aligner.report.left_out)
            self._calibrator.left_out.clear()
            self._tables.append(aligner.report.to_table())
        self.result.n_frames = max(self.result.n_frames, stack.meta["NCOMBINE"])
        self.result.n_trails += sum(aligner.report.trails.values())
        self.result.lacks_bayer_card |= reference.is_bayer and stack.data.ndim == 2
        return stack

    def _load(self, light: Frame, *, like: Frame, row_order: str | None) -> FlaggedCCDData:
        ccd = self._calibrator.load(light, self._matches[light])
        if light in self._plan.references:  # an earlier stack may give the grid
            ccd.meta.remove(STACK_CARD, ignore_missing=True)
        # The filter may be spelled in several ways, or come from a folder's name.
        if like.filter.isascii() and get_filter(ccd.meta) != like.filter:
            ccd.meta["FILTER"] = like.filter
        if ccd.wcs is None and {get_row_order(ccd.meta), row_order} == {"TOP-DOWN", "BOTTOM-UP"}:
            ccd = ccd[..., ::-1, :]  # or else its stars would be a mirror image of the others'
            ccd.data = np.ascontiguousarray(ccd.data)
            ccd.meta["ROWORDER"] = row_order
        return ccd

    def _tabulate(self) -> Table:
        return tabulate_frames(self._tables, self._unreadable | self.result.left_out)
