"""Spread one frame's work over threads, and over no more than were asked for."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_settings: list[tuple[int, Any]] = []  # OpenCV's and BLAS's, for each open pool; the first are the user's own


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):  # only Linux has it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def thread_pool(threads: int | None) -> Iterator[Executor]:
    """Yield a pool of `threads` threads, by default one for each core.

    While any pool is open, OpenCV and BLAS start no threads of their own.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}.")
    with _lock:
        _settings.append((cv2.getNumThreads(), threadpool_limits(limits=1, user_api="blas")))
        cv2.setNumThreads(1)
    try:
        with ThreadPoolExecutor(threads or available_cores()) as pool:
            yield pool
    finally:
        with _lock:
            opencv_threads, blas_limits = _settings.pop()
            cv2.setNumThreads(opencv_threads)
            blas_limits.restore_original_limits()
