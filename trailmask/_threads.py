"""Spread one frame's work over threads, and over no more than were asked for."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import cv2

_lock = threading.Lock()
_opencv_settings: list[int] = []  # one entry for each open pool; the first is the user's own


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(threads: int | None) -> Iterator[Executor]:
    """A pool of `threads` threads. While any is open, OpenCV starts none of its own."""
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}.")
    with _lock:
        _opencv_settings.append(cv2.getNumThreads())
        cv2.setNumThreads(1)
    try:
        with ThreadPoolExecutor(threads or available_cores()) as pool:
            yield pool
    finally:
        with _lock:
            cv2.setNumThreads(_opencv_settings.pop())
