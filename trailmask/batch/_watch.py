"""Mask frames as a camera finishes writing them."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trailmask.batch._options import FileResult, Options
from trailmask.batch._plan import OutputPlan, check_plan
from trailmask.batch._run import run_on_all_cores
from trailmask.io import MASK_SUFFIX
from trailmask.utils import FileState

POLL_SECONDS = 1.0
_QUIET_POLLS = 2  # a file must be unchanged for this many polls
_RETRY_POLLS = 30  # a file that can't be read may still be arriving, and is tried again after this many


@dataclass
class _Progress:
    state: FileState
    quiet_polls: int = 0
    has_output: bool = False  # which then is this frame's own, and may be replaced when the frame changes


def watch(
    make_plan: Callable[[], OutputPlan], options: Options, summaries: Iterable[Path] = ()
) -> Generator[FileResult, None, None]:
    """Yield each file's result when it has stopped changing, and again if it changes later. Never ends.

    A frame is never written to, since nothing tells a finished file from one whose camera has paused:
    whatever the camera wrote after we had replaced it would be lost. Masks that were planned to go into
    a frame go into a mask file beside it.

    Parameters
    ----------
    make_plan : callable
        Lists the frames that are there now, and their outputs.
    options : `Options`
        What to find and write.
    summaries : iterable of `~pathlib.Path`, optional
        The table and the report, which no output may replace.
    """
    summaries = list(summaries)
    files: dict[Path, _Progress] = {}
    accepted: dict[Path, Path] = {}
    while True:
        plan = make_plan()
        due = {}
        for source, output in plan.outputs.items():
            if _poll(source, files):
                due[source] = output.with_name(output.name + MASK_SUFFIX) if output == source else output
        if due.keys() - accepted.keys():
            yield from _drop_clashes(due, replace(plan, outputs=accepted), options, summaries)
            accepted |= due
            options = check_plan(replace(plan, outputs=accepted), options, summaries)
        yield from _mask_due(due, files, options)
        time.sleep(POLL_SECONDS)


def _poll(source: Path, files: dict[Path, _Progress]) -> bool:
    """Note a file's state, and say whether its turn has come."""
    try:
        state = FileState.read(source)
    except OSError:
        return False
    if source not in files:
        files[source] = _Progress(state)
    elif files[source].state != state:
        files[source] = replace(files[source], state=state, quiet_polls=0)
    else:
        files[source].quiet_polls += 1
    return files[source].quiet_polls in (_QUIET_POLLS, _RETRY_POLLS)


def _drop_clashes(
    due: dict[Path, Path], accepted: OutputPlan, options: Options, summaries: list[Path]
) -> Iterator[FileResult]:
    """Take out of `due`, as failures, the frames whose outputs aren't safe. The watch goes on."""

    def find_clash(outputs: dict[Path, Path]) -> str:
        try:
            check_plan(replace(accepted, outputs=accepted.outputs | outputs), options, summaries)
        except ValueError as error:
            return str(error)
        return ""

    if not find_clash(due):
        return
    safe: dict[Path, Path] = {}
    for source, output in list(due.items()):
        if clash := find_clash(safe | {source: output}):
            del due[source]
            yield FileResult(source, output, "failed", clash)
        else:
            safe[source] = output


def _mask_due(due: dict[Path, Path], files: dict[Path, _Progress], options: Options) -> Iterator[FileResult]:
    new = {source: output for source, output in due.items() if not files[source].has_output}
    changed = {source: output for source, output in due.items() if files[source].has_output}
    for outputs, overwrite in [(new, options.overwrite), (changed, True)]:
        for result in run_on_all_cores(outputs, replace(options, overwrite=overwrite)):
            progress = files[result.source]
            if result.status == "failed" and progress.quiet_polls < _RETRY_POLLS:
                continue
            progress.quiet_polls = _RETRY_POLLS
            progress.has_output |= result.status in ("written", "kept")
            yield result
