"""Write a file whole or not at all."""

from __future__ import annotations

import hashlib
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_prefix(path)}-{secrets.token_hex(6)}.tmp{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def clear_leftovers(paths: Iterable[Path]) -> None:
    """Remove what a killed run left of these files. Another run's temporary files stay."""
    prefixes = defaultdict(set)
    for path in paths:
        prefixes[path.parent].add(_prefix(path))
    for folder, ours in prefixes.items():
        for temporary in folder.glob(".trailmask-*.tmp*"):
            if temporary.name.rpartition(".tmp")[0].rpartition("-")[0] in ours:
                temporary.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f".trailmask-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"
