"""Run jobs on an executor without handing it all of them at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def bounded_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], executor: Executor, *, max_pending: int
) -> Generator[Future[Result], None, None]:
    """Yield the future of each job in order, where `Executor.map` would first read every job into memory.

    Parameters
    ----------
    function : callable
        Takes one job.
    jobs : iterable
        Read only as far as needed.
    executor : `concurrent.futures.Executor`
        Where to run. Jobs that haven't started are cancelled when the iterator is closed.
    max_pending : int
        How many jobs are submitted ahead of the one that is yielded.
    """
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(executor.submit(function, job))
            if len(pending) > max_pending:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        for future in pending:
            future.cancel()
