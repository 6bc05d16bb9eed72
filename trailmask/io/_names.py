"""Tell frames from other files by their names."""

from __future__ import annotations

import re
from pathlib import Path

_FITS = re.compile(r"\.(fits?|fts)(\.fz)?(\.gz|\.bz2)?$|\.fz$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(png|jpe?g|tiff?)$", re.IGNORECASE)


def is_fits(path: Path) -> bool:
    return bool(_FITS.search(path.name))


def is_picture(path: Path) -> bool:
    return bool(_PICTURE.search(path.name))


def bare_name(path: Path) -> str:
    """A frame's name without the suffixes that give its format."""
    return _PICTURE.sub("", _FITS.sub("", path.name))


def frames_in(folder: Path, *, recursive: bool = False) -> list[Path]:
    """The frames in a folder, by name. Hidden files, such as those that macOS leaves on disks, are none."""
    paths = folder.rglob("*") if recursive else folder.iterdir()
    visible = (
        path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    return sorted(path for path in visible if (is_fits(path) or is_picture(path)) and not path.is_dir())


def frames_named(paths: list[Path]) -> list[Path]:
    """The files named, and the frames in the folders named, each once.

    Pictures beside FITS files are taken for the previews that capture programs save.
    """
    frames = []
    for path in paths:
        found = frames_in(path) if path.is_dir() else [path]
        if not found or not path.exists():
            raise FileNotFoundError(f"{path} holds no frames" if path.exists() else f"{path} doesn't exist")
        frames += [file for file in found if is_fits(file)] or found
    return list({path.resolve(): path for path in frames}.values())
