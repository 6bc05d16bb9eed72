"""Write a file whole or not at all."""

from __future__ import annotations

import hashlib
import os
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_WAIT_SECONDS = 3.0  # longer than it takes to read a large frame
_RETRY_SECONDS = 0.1


@contextmanager
def atomic_path(path: Path, *, before_replace: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds.

    Windows can't rename or replace an open file, so both files must be closed when the block ends.

    Parameters
    ----------
    path : `~pathlib.Path`
        The file to write. Its folder is made if it is missing.
    before_replace : callable, optional
        Called at the last moment. If it raises, `path` stays as it was.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_make_prefix(path)}-{secrets.token_hex(6)}.tmp{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        _replace_when_free(temporary, path, before_replace)
    finally:
        temporary.unlink(missing_ok=True)


def _replace_when_free(temporary: Path, path: Path, check: Callable[[], None] | None) -> None:
    """Windows refuses while anything reads the file: a virus scanner, or a worker that compares frames."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while True:
        if check is not None:
            check()
        try:
            temporary.replace(path)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def clear_leftovers(paths: Iterable[Path]) -> None:
    """Remove the temporary files that a killed run left while it wrote `paths`, and no others."""
    prefixes_by_folder = defaultdict(set)
    for path in paths:
        prefixes_by_folder[path.parent].add(_make_prefix(path))
    for folder, prefixes in prefixes_by_folder.items():
        for temporary in folder.glob(".trailmask-*.tmp*"):
            stem = temporary.name.rpartition(".tmp")[0]
            if stem.rpartition("-")[0] in prefixes:
                temporary.unlink(missing_ok=True)


def _make_prefix(path: Path) -> str:
    """A digest stands for the name, which may already be as long as the file system allows."""
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()
    return f".trailmask-{digest[:12]}"
