"""Turn the many ways in which reading fails into errors that name the cause."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager


class FrameTooLargeError(ValueError, MemoryError):
    """A frame doesn't fit in memory. Like any other frame that can't be read, it is a `ValueError`."""


@contextmanager
def decoding() -> Iterator[None]:
    """Raise a ValueError for damage that shows only when astropy comes to parse a card or the pixels."""
    try:
        yield
    except (ValueError, OSError, ImportError, Warning):
        raise
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise FrameTooLargeError(f"the frame is too large for this computer's memory{detail}") from error
    except Exception as error:
        raise ValueError(f"the file is corrupt ({type(error).__name__}: {error})") from error


@contextmanager
def prefix_errors(path: str | os.PathLike) -> Iterator[None]:
    """Put a file's name before the message of any ValueError."""
    try:
        yield
    except FrameTooLargeError as error:
        raise FrameTooLargeError(f"{path}: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
