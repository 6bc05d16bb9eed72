"""Search many scenes in other processes, with the same result whatever their number."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from trailmask.training.trails._scenes import SceneSource

Result = TypeVar("Result")
Seeds = list[list[int]]

_SCENES_PER_JOB = 250
_sources: list[SceneSource] = []  # in a worker, its one source, which is too large to send with each job


def split_into_jobs(scenes: int, seed: list[int]) -> list[Seeds]:
    """Give each scene a seed of its own, and group them."""
    seeds = [[*seed, index] for index in range(scenes)]
    return [seeds[start : start + _SCENES_PER_JOB] for start in range(0, scenes, _SCENES_PER_JOB)]


def map_jobs(
    function: Callable[[SceneSource, Path, Seeds], Result],
    source: SceneSource,
    model: Path,
    jobs: list[Seeds],
    processes: int,
) -> Iterator[Result]:
    """Yield ``function(source, model, job)`` for each job, in order."""
    processes = min(processes, len(jobs))
    if processes <= 1:
        yield from (function(source, model, job) for job in jobs)
        return
    with ProcessPoolExecutor(processes, get_context("spawn"), _keep_source, (source,)) as pool:
        yield from pool.map(_run_job, [(function, model, job) for job in jobs])


def _keep_source(source: SceneSource) -> None:
    _sources.append(source)


def _run_job(task: tuple[Callable[[SceneSource, Path, Seeds], Result], Path, Seeds]) -> Result:
    function, model, job = task
    return function(_sources[0], model, job)
