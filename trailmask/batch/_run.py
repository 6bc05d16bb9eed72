"""Run a batch: here, in worker processes, or on any executor."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from trailmask.batch._export_places import list_export_places
from trailmask.batch._neighbours import forget_neighbours
from trailmask.batch._one_file import try_file
from trailmask.batch._options import FileResult, Options
from trailmask.batch._plan import check_plan, plan_outputs
from trailmask.batch._region_files import region_path
from trailmask.core import KINDS
from trailmask.io import DEFAULT_FOLDER, HduKey
from trailmask.utils import available_cores, bounded_map, clear_leftovers

Results = Generator[FileResult, None, None]

_MIN_POOL_BYTES = 100e6  # of input; starting the workers takes about as long as masking that much
_MAX_SERIAL_FILES = 12  # more files than this repay the workers' start, however small they are
_MAX_PENDING_FILES = 2000  # on a user's executor: enough for a large cluster, and little memory


def mask_files(
    inputs: str | os.PathLike | Iterable[str | os.PathLike],
    output: str | os.PathLike | None = DEFAULT_FOLDER,
    *,
    executor: Executor | None = None,
    recursive: bool = False,
    hdus: list[HduKey] | None = None,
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
        Files, folders of files, and wildcards such as ``"night/*.fits"``.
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

    Raises
    ------
    ValueError
        If an option is wrong, or an output would replace an input or another output. Nothing is written.

    Examples
    --------
    >>> import tempfile
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> with tempfile.TemporaryDirectory() as night:
    ...     make_frame((256, 256), trails=1).write(f"{night}/m31.fits")
    ...     (result,) = trailmask.mask_files(night, f"{night}/masked", masks_only=True)
    >>> result.status, result.output.name, len(result.trails[0])
    ('written', 'm31.fits.mask.fits', 1)
    """
    options = Options(
        hdus=hdus,
        kinds=_as_tuple(kinds),
        bit=bit,
        dq_bit=dq_bit,
        masks_only=masks_only,
        exports=_as_tuple(exports),
        corrections=corrections,
        overwrite=overwrite,
        model=None if model is None else Path(model),
        provider=provider,
        threads=threads,
    )
    options.check()
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    folder = None if output is None else Path(output)
    plan = plan_outputs(paths, folder, recursive=recursive, masks_only=masks_only)
    return list(run_batch(plan.outputs, check_plan(plan, options), executor))


def run_batch(outputs: dict[Path, Path], options: Options, executor: Executor | None) -> Results:
    """Mask each frame into its output, here or on `executor`, and yield the results in order."""
    _clear_leftovers(outputs, options)
    if executor is None:
        for source, output in outputs.items():
            yield try_file(source, output, options)
    else:
        yield from _run_on_executor(outputs, options, executor, max_pending=_MAX_PENDING_FILES)
    forget_neighbours()


def run_on_all_cores(outputs: dict[Path, Path], options: Options) -> Results:
    """As `run_batch`, with one file on each core, which is faster than all cores on each file."""
    workers = min(options.threads or available_cores(), len(outputs))
    if not _is_worth_processes(list(outputs), workers):
        yield from run_batch(outputs, options, executor=None)
        return
    options = replace(options, threads=1)
    waiting = dict(outputs)
    while waiting:
        _clear_leftovers(waiting, options)
        with _start_workers(workers) as pool, suppress(BrokenExecutor):
            results = _run_on_executor(
                dict(waiting), options, pool, max_pending=2 * workers, raise_broken=True
            )
            with closing(results):
                for result in results:
                    del waiting[result.source]
                    yield result
        if waiting:
            # A worker died. The first unfinished file runs alone, to see whether it was the cause.
            source = next(iter(waiting))
            with _start_workers(count=1) as pool:
                yield from run_batch({source: waiting.pop(source)}, options, pool)


def _as_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _is_worth_processes(sources: list[Path], workers: int) -> bool:
    if workers < 2:
        return False
    if len(sources) > _MAX_SERIAL_FILES:
        return True
    size = sum(path.stat().st_size for path in sources if path.exists())
    return len(sources) >= 2 * workers and size >= _MIN_POOL_BYTES


def _start_workers(count: int) -> ProcessPoolExecutor:
    """Workers that leave Ctrl-C to this process, from their very start, by inheriting that it is ignored."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), initializer=_prepare_worker)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    for _ in range(count):
        pool.submit(int)  # each job starts a worker
    signal.signal(signal.SIGINT, handler)
    return pool


def _prepare_worker() -> None:
    def exit_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows it is not inherited
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_on_executor(
    outputs: dict[Path, Path],
    options: Options,
    executor: Executor,
    *,
    max_pending: int,
    raise_broken: bool = False,
) -> Results:
    # Workers elsewhere have another working folder.
    model = None if options.model is None else options.model.absolute()
    options = replace(options, threads=options.threads or 1, model=model)
    pairs = ((source.absolute(), output.absolute()) for source, output in outputs.items())
    futures = bounded_map(partial(_try_pair, options=options), pairs, executor, max_pending=max_pending)
    with closing(futures):
        for (source, output), future in zip(outputs.items(), futures):
            try:
                result = replace(future.result(), source=source, output=output)
            except Exception as error:
                if raise_broken and isinstance(error, BrokenExecutor):
                    raise
                message = f"its worker died, perhaps out of memory: {error}"
                result = FileResult(source, output, "failed", message)
            yield result


def _try_pair(pair: tuple[Path, Path], options: Options) -> FileResult:
    return try_file(*pair, options)


def _clear_leftovers(outputs: dict[Path, Path], options: Options) -> None:
    paths = []
    for source, output in outputs.items():
        paths += [output, output.resolve(), region_path(output)]
        paths += list_export_places(source, output, options.exports)
    clear_leftovers(paths)
