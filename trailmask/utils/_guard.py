"""The one check that no output of a run replaces an input or another output."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from pathlib import Path


def check_outputs(outputs: Iterable[Path], *, inputs: Iterable[Path]) -> None:
    """Raise a ValueError if an output is the same file as an input or as another output."""
    sources = {_identity(path): path for path in inputs}
    claimed: dict[Hashable, Path] = {}
    for path in outputs:
        identity = _identity(path)
        if identity in sources:
            raise ValueError(f"{path} would replace the input {sources[identity]}; name another output")
        if identity in claimed:
            raise ValueError(f"two outputs would be the same file: {claimed[identity]} and {path}")
        claimed[identity] = path


def _identity(path: Path) -> Hashable:
    """The same for all names of one file, links included."""
    if path.exists():
        status = path.stat()
        return status.st_dev, status.st_ino
    # Windows and macOS ignore case.
    return str(path.resolve()).casefold()
