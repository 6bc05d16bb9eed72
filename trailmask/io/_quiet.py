"""Ignore warnings in one thread, which `warnings.catch_warnings` can't do."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ALWAYS = re.compile("").match
_NEVER = re.compile("(?!)").match


class _ThreadPattern(threading.local):
    """Stands in a filter for the pattern of messages, and matches only in the thread that switched it on."""

    # No Python code runs in a match, so another thread can't shift the filters while they are being tried.
    match: Any = _NEVER


@contextmanager
def ignore_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore the warnings of a category that this thread raises, and no other thread's.

    `warnings.catch_warnings` saves and restores the filters of the whole process, so two threads that
    overlap leave each other's filters behind. This adds one filter, and takes that one away.
    """
    pattern = _ThreadPattern()
    pattern.match = _ALWAYS
    entry = ("ignore", pattern, category, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        pattern.match = _NEVER  # in case another thread has copied the filters meanwhile
        with suppress(ValueError):  # or has reset them
            filters.remove(entry)
