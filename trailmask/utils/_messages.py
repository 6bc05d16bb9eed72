"""Turn errors and warnings into messages for the user."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

# How OpenCV, onnxruntime and PyTorch say it, in errors of their own classes.
_OUT_OF_MEMORY = re.compile(r"Insufficient memory|bad.alloc|Failed to allocate|can't allocate memory")

_messages: ContextVar[list[str] | None] = ContextVar("messages", default=None)
_lock = threading.Lock()
_saved_filters = ExitStack()
_collector_count = 0


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error, or the one that it was raised from, says that memory ran out."""
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def describe_error(error: BaseException) -> str:
    """Return an error's message, which is never empty."""
    # A reader's ValueError already says so, and names the frame.
    if is_out_of_memory(error) and not isinstance(error, ValueError):
        return "out of memory; close other programs, or work on fewer frames at once with --threads 1"
    return str(error) or type(error).__name__


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that gathers the text of this thread's plain `UserWarning`s, in place of showing them.

    Its other warnings are the libraries' remarks, and are dropped. Other threads' are shown as usual.

    `warnings.catch_warnings` saves and restores the filters of the whole process, so blocks that overlap
    in threads leave each other's filters behind. Here all threads share one such block, from the first
    that enters to the last that leaves.
    """
    global _collector_count
    with _lock:
        if _collector_count == 0:
            _saved_filters.enter_context(warnings.catch_warnings(action="always", category=UserWarning))
            warnings.showwarning = partial(_route_warning, warnings.showwarning)
        _collector_count += 1
    messages: list[str] = []
    token = _messages.set(messages)
    try:
        yield messages
    finally:
        _messages.reset(token)
        with _lock:
            _collector_count -= 1
            if _collector_count == 0:
                _saved_filters.close()


def _route_warning(
    show: Any, message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any
) -> None:
    messages = _messages.get()
    if messages is None:
        show(message, category, *args, **kwargs)
    elif category is UserWarning:
        messages.append(" ".join(str(message).split()))
