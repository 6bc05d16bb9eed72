"""Mask frames as a camera finishes writing them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from trailmask.batch._options import FileResult, Options
from trailmask.batch._plan import OutputPlan
from trailmask.batch._run import run_on_all_cores

POLL_SECONDS = 1.0
_QUIET_POLLS = 2  # a file must be unchanged for this many polls
_PATIENT_POLLS = 30  # a file that can't be read may still be arriving, and is tried again after this many


def watch(plan: Callable[[], OutputPlan], options: Options) -> Iterator[FileResult]:
    """Yield each file's result when it has stopped changing, and again if it changes later. Never ends."""
    seen: dict[Path, tuple[tuple[int, int], int]] = {}  # each file's state, and the polls since it changed
    written: set[Path] = set()
    while True:
        due = {}
        for source, output in plan().outputs.items():
            if (state := _state(source)) is None:
                continue
            before, polls = seen.get(source, (None, 0))
            seen[source] = state, polls + 1 if state == before else 0
            if seen[source][1] in (_QUIET_POLLS, _PATIENT_POLLS):
                due[source] = output
        changed = written.intersection(due)  # their outputs are this run's own, and may be replaced
        for again in (False, True):
            part = {source: output for source, output in due.items() if (source in changed) == again}
            for result in run_on_all_cores(part, replace(options, overwrite=options.overwrite or again)):
                state, polls = seen[result.source]
                if result.status == "failed" and polls < _PATIENT_POLLS:
                    continue
                if result.output == result.source:
                    state = _state(result.source) or state
                seen[result.source] = state, _PATIENT_POLLS
                written |= {result.source} if result.status == "written" else set()
                yield result
        time.sleep(POLL_SECONDS)


def _state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
