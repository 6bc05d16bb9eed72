"""Paths as users type them, and as reports show them."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from pathlib import Path

# The folders of an absolute POSIX or Windows path, at the start of a word.
_ABSOLUTE_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[\\/]+(?:[^\s\\/'"]+[\\/]+)+""")


def expand_wildcards(paths: Iterable[Path]) -> list[Path]:
    """Expand ``*``, ``?`` and ``[...]``, which Windows' shells leave to the program.

    A path that exists is never taken for a pattern, and a pattern that matches nothing stays as it is.
    """
    expanded = []
    for path in paths:
        expanded += _match_pattern(path) or [path]
    return expanded


def _match_pattern(path: Path) -> list[Path]:
    if path.exists():
        return []
    # In "M31 [Ha]/*.fits" the brackets are part of a name, so they are tried that way first.
    for pattern in (str(path).replace("[", "[[]"), str(path)):
        matches = glob.glob(pattern)  # noqa: PTH207  (Path.glob takes no absolute pattern)
        if matches:
            return sorted(map(Path, matches))
    return []


def shorten_paths(paths: Iterable[Path]) -> dict[Path, str]:
    """Name files for a report or table, which may be shared, without saying where on the disk they are.

    Returns
    -------
    dict
        A relative name with forward slashes for each path. A file below the working folder is named
        from there. Any other keeps its own folder, and as many more as tell the files apart.
    """
    here = Path.cwd()
    names = {}
    outside = []
    for path in dict.fromkeys(paths):
        if not path.anchor:
            names[path] = path.as_posix()
        elif path.is_relative_to(here) and here != here.parent:
            names[path] = path.relative_to(here).as_posix()
        else:
            outside.append(path)

    max_depth = max((len(path.parts) for path in outside), default=0)
    tails = {}
    for depth in range(2, max_depth + 1):
        tails = {path: "/".join(split_path(path)[-depth:]) for path in outside}
        if len({*names.values(), *tails.values()}) == len(names) + len(tails):
            break
    return names | tails


def split_path(path: Path) -> list[str]:
    """Return the parts of an absolute path as names that folders can have: ``C:\\a`` gives C and a."""
    drive = re.findall(r"[^\\/:?]+", path.drive)
    return [*drive, *path.parts[1:]]


def strip_folders(message: str, paths: Iterable[Path]) -> str:
    """Cut each absolute path in a message down to a file's name.

    Parameters
    ----------
    message : str
        An error or a warning.
    paths : iterable of `~pathlib.Path`
        Files that it may be about. Their folders are recognised even if the names hold spaces.
    """
    folders: set[str] = set()
    for path in paths:
        for full in (path.absolute(), path.resolve()):
            folders.update(map(str, full.parents[:-1]))
    for folder in sorted(folders, key=len, reverse=True):
        # OSError shows a path's repr, in which each backslash is doubled.
        pattern = re.escape(folder).replace(r"\\", r"\\+")
        message = re.sub(rf"""(?<![^\s'"(]){pattern}[\\/]+""", "", message)
    return _ABSOLUTE_FOLDERS.sub("", message)
