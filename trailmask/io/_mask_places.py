"""Where a frame's masks may lie, and where a mask file's frame does."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from trailmask.io._names import MASK_SUFFIX, is_fits, strip_mask_suffix

DEFAULT_FOLDER = "masked"
_MAX_LEVELS = 3  # folders above a frame in which to look; enough for "--recursive" on night/lights


def list_mask_places(frame: Path, extra_folders: list[Path]) -> list[Path]:
    """List the files that may hold a frame's masks: mask files, nearest first, and then copies.

    They lie beside the frame, in `extra_folders`, or in a folder ``masked`` within the frame's folder or
    one above it. There they may also be in subfolders that are named as the frame's are.
    """
    folders = [frame.parent, *extra_folders]
    full = Path(os.path.abspath(frame))  # noqa: PTH100  (unlike resolve, it follows no link)
    for ancestor in full.parents[:_MAX_LEVELS]:
        subfolders = full.parent.relative_to(ancestor).parts
        for start in reversed(range(len(subfolders) + 1)):
            folders.append(ancestor.joinpath(DEFAULT_FOLDER, *subfolders[start:]))

    places = [folder / (frame.name + MASK_SUFFIX) for folder in folders]
    if is_fits(frame):
        places += [folder / frame.name for folder in folders]
    found: dict[Path, Path] = {}
    for path in places:
        if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises in a folder that we may not enter)
            found.setdefault(path.resolve(), path)
    found.pop(frame.resolve(), None)
    return list(found.values())


def encode_source(frame: Path, mask_file: Path) -> str:
    """Return the ``SOURCE`` card that leads from a mask file to its frame."""
    frame = frame.parent.resolve() / frame.name
    try:
        path = Path(os.path.relpath(frame, mask_file.parent.resolve()))
    except ValueError:  # Windows has no relative path from one drive to another
        path = frame
    return quote(os.fsencode(path.as_posix()))


def decode_source(source: str, mask_file: Path) -> Path:
    """Return the frame to which a mask file's ``SOURCE`` card leads. It may not exist."""
    folder = Path(os.fsdecode(unquote_to_bytes(source))).parent
    # A header may point to a folder, but never to a file of another name.
    return mask_file.resolve().parent / folder / strip_mask_suffix(mask_file).name
