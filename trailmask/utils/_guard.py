"""The one check that no output of a run replaces an input or another output."""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path


def check_outputs(outputs: Iterable[Path], *, inputs: Iterable[Path]) -> None:
    """Refuse a run in which an output is the same file as an input or as another output.

    Symbolic and hard links are seen through. Names of files that don't exist yet count as the same if
    they differ only in case, as they do on Windows, on macOS and on memory cards.

    Parameters
    ----------
    outputs : iterable of `~pathlib.Path`
        Every file that the run may write.
    inputs : iterable of `~pathlib.Path`
        Every file that it may read. They need not exist.

    Raises
    ------
    ValueError
        The message names both files.
    """
    sources = {identify_file(path): path for path in inputs}
    claimed: dict[Hashable, Path] = {}
    for path in outputs:
        identity = identify_file(path)
        if identity in sources:
            raise ValueError(f"{path} would replace the input {sources[identity]}; name another output")
        if identity in claimed:
            raise ValueError(f"two outputs would be the same file: {claimed[identity]} and {path}")
        claimed[identity] = path


def identify_file(path: Path) -> Hashable:
    """Return a value that is equal for all names of one file."""
    # Resolved first, because "new/../a.fits" exists only once the folder "new" has been made.
    path = path.resolve()
    with suppress(OSError):
        status = path.stat()
        if status.st_ino:  # some of Windows' network drives number every file 0
            return status.st_dev, status.st_ino
    # macOS also ignores how an accent is encoded.
    return unicodedata.normalize("NFC", str(path)).casefold()
