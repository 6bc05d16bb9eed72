"""Run a batch: here, in worker processes, or on any executor."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from trailmask.batch._exports import export_paths
from trailmask.batch._one_file import try_file
from trailmask.batch._options import FileResult, Options
from trailmask.batch._plan import plan_outputs
from trailmask.core import KINDS
from trailmask.io import DEFAULT_FOLDER
from trailmask.utils import available_cores, clear_leftovers

_WORTH_PROCESSES = 100e6  # bytes of input; starting the workers takes about as long as that does
_MOST_FILES_ALONE = 12
_WAITING = 2000  # files handed to an executor at a time


def mask_files(
    inputs: str | os.PathLike | Iterable[str | os.PathLike],
    output: str | os.PathLike | None = DEFAULT_FOLDER,
    *,
    executor: Executor | None = None,
    recursive: bool = False,
    hdus: list[Any] | None = None,
    kinds: str | Iterable[str] = KINDS,
    bit: int | None = None,
    dq_bit: int | None = None,
    masks_only: bool = False,
    exports: str | Iterable[str] = (),
    corrections: str | None = None,
    overwrite: bool = False,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
) -> list[FileResult]:
    """Mask files and folders, as ``trailmask mask`` does.

    Parameters
    ----------
    inputs : path-like or iterable of path-like
        Files, and folders of files.
    output : path-like or None, optional
        The output folder. With `None` the masks go into the inputs, as with ``--in-place``.
    executor : `concurrent.futures.Executor`, optional
        Where to run, such as a ``ProcessPoolExecutor`` or Dask's ``client.get_executor()``. Its workers
        must see the same files. By default the files are masked here, one after another.
    recursive, hdus, kinds, bit, dq_bit, masks_only, exports, corrections, overwrite : optional
        As the options of these names in :doc:`/command_line`.
    model, provider : optional
        As for `find_trails`.
    threads : int, optional
        For each file. The default is one on an executor, and otherwise one for each core.

    Returns
    -------
    list of `FileResult`
        One for each file. A bad file raises no error, so check each ``status``.
    """
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    kinds, exports = ((names,) if isinstance(names, str) else tuple(names) for names in (kinds, exports))
    model = None if model is None else Path(model)
    options = Options(
        hdus, kinds, bit, dq_bit, masks_only, exports, corrections, overwrite, model, provider, threads
    )
    options.check()
    folder = None if output is None else Path(output)
    plan = plan_outputs([*map(Path, inputs)], folder, recursive=recursive, masks_only=masks_only)
    return list(run_batch(plan.outputs, options, executor))


def run_batch(outputs: dict[Path, Path], options: Options, executor: Executor | None) -> Iterator[FileResult]:
    """Yield each file's result, in order."""
    _clear(outputs, options)
    if executor is None:
        yield from (try_file(source, output, options) for source, output in outputs.items())
    else:
        yield from _on_executor(outputs, options, executor, _WAITING)


def run_on_all_cores(outputs: dict[Path, Path], options: Options) -> Iterator[FileResult]:
    """One file on each core, which is faster than all cores on each file, unless the batch is small."""
    workers = min(options.threads or available_cores(), len(outputs))
    small = len(outputs) <= _MOST_FILES_ALONE and (
        len(outputs) < 2 * workers
        or sum(path.stat().st_size for path in outputs if path.exists()) < _WORTH_PROCESSES
    )
    if workers < 2 or small:
        yield from run_batch(outputs, options, None)
        return
    options, waiting = replace(options, threads=1), dict(outputs)
    while waiting:
        _clear(waiting, options)
        with _workers(workers) as pool:
            try:
                for result in _on_executor(dict(waiting), options, pool, 2 * workers, raise_broken=True):
                    del waiting[result.source]
                    yield result
            except BrokenExecutor:
                pass
        if waiting:
            # A worker died. The first unfinished file runs alone, to see whether it was the cause.
            source = next(iter(waiting))
            with _workers(1) as pool:
                yield from run_batch({source: waiting.pop(source)}, options, pool)


def _workers(count: int) -> ProcessPoolExecutor:
    """Workers that leave Ctrl-C to this process, from their very start, by inheriting that it is ignored."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _end_with_parent)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    for _ in range(count):
        pool.submit(int)
    signal.signal(signal.SIGINT, handler)
    return pool


def _end_with_parent() -> None:
    def follow() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _on_executor(
    outputs: dict[Path, Path],
    options: Options,
    executor: Executor,
    waiting: int,
    *,
    raise_broken: bool = False,
) -> Iterator[FileResult]:
    # Workers elsewhere have another working folder.
    options = replace(options, threads=options.threads or 1, model=options.model and options.model.absolute())
    pending: deque[tuple[Path, Path, Future]] = deque()

    def oldest() -> FileResult:
        source, output, future = pending.popleft()
        try:
            return replace(future.result(), source=source, output=output)
        except Exception as error:
            if raise_broken and isinstance(error, BrokenExecutor):
                raise
            return FileResult(source, output, "failed", f"its worker died, perhaps out of memory: {error}")

    try:
        for source, output in outputs.items():
            pending.append(
                (source, output, executor.submit(try_file, source.absolute(), output.absolute(), options))
            )
            if len(pending) >= waiting:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for *_, future in pending:
            future.cancel()


def _clear(outputs: dict[Path, Path], options: Options) -> None:
    clear_leftovers(
        path
        for output in outputs.values()
        for path in [output.resolve(), *export_paths(output, options.exports)]
    )
