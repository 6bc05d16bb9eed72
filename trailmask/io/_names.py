"""Tell frames from other files by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from trailmask.utils import FileState, expand_wildcards

MASK_SUFFIX = ".mask.fits"
_RAW = "3fr|arw|cr2|cr3|crw|dng|iiq|mrw|nef|nrw|orf|pef|raf|rw2|sr2|srw"
_FITS = re.compile(r"\.(fits?|fts)(\.fz)?(\.gz|\.bz2)?$|\.fz$", re.IGNORECASE)
_OTHER = re.compile(rf"\.(png|jpe?g|tiff?|xisf|{_RAW})$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(png|jpe?g)$", re.IGNORECASE)
_THUMBNAIL = re.compile(r"([_.-](thn|thumb(nail)?|preview)|\.fits?)$", re.IGNORECASE)
_BY_PRODUCT = re.compile(r"\.(mask|weight|flag)\.(fits|png)$")


def is_fits(path: Path) -> bool:
    """Return whether a file is named as a FITS file, compressed or not."""
    return bool(_FITS.search(path.name))


def is_other_format(path: Path) -> bool:
    """Return whether a file is named as a picture, an XISF file or a camera raw."""
    return bool(_OTHER.search(path.name))


def is_frame(path: Path) -> bool:
    """Return whether a file is named as a frame, rather than as a mask, weight or flag map."""
    return (is_fits(path) or is_other_format(path)) and not _BY_PRODUCT.search(path.name)


def is_mask_file(path: Path) -> bool:
    """Return whether a file is named as the masks of another, as in ``m31.jpg.mask.fits``."""
    return path.name.endswith(MASK_SUFFIX) and is_frame(strip_mask_suffix(path))


def strip_mask_suffix(path: Path) -> Path:
    """Return the path that a mask file's frame has if it lies beside it. Other paths stay as they are."""
    return path.parent / path.name.removesuffix(MASK_SUFFIX)


def bare_name(path: Path) -> str:
    """Return a frame's name without the suffixes that give its format."""
    suffixes = _FITS if is_fits(path) else _OTHER
    return suffixes.sub("", path.name)


def list_files(folder: Path, *, recursive: bool = False) -> list[Path]:
    """List a folder's files by name, less the hidden ones, such as those that macOS leaves on disks."""
    paths = folder.rglob("*") if recursive else folder.iterdir()
    files = []
    for path in paths:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not is_hidden and not path.is_dir():
            files.append(path)
    return sorted(files)


def list_frames(folder: Path, *, recursive: bool = False) -> list[Path]:
    """List a folder's frames. A mask file stands for its frame if that is elsewhere."""
    return _select_frames(list_files(folder, recursive=recursive))


def is_preview(path: Path) -> bool:
    """Return whether a file is a picture that a camera saved beside its FITS, XISF, TIFF or raw frames.

    It is one if it bears the name of such a frame, or if those outnumber the other pictures.
    """
    if not _is_picture(path):
        return False
    folder = path.absolute().parent
    return folder / path.name in _list_previews(folder, FileState.read(folder))


def expand_inputs(paths: Iterable[Path]) -> list[Path]:
    """List the frames that a user means by some files, folders and wildcards.

    A folder's previews are left out; see `is_preview`.

    Returns
    -------
    list of `~pathlib.Path`
        Each frame once, in the order given.

    Raises
    ------
    FileNotFoundError
        If a path doesn't exist, or is a folder with no frame.
    """
    frames = []
    for path in expand_wildcards(paths):
        if not path.exists():
            raise FileNotFoundError(f"{path} doesn't exist")
        frames += _list_without_previews(path) if path.is_dir() else [path]
    unique = {path.resolve(): path for path in frames}
    # "*.fits" matches a frame's mask file too.
    return [
        path
        for path in unique.values()
        if not is_mask_file(path) or strip_mask_suffix(path).resolve() not in unique
    ]


def _select_frames(files: list[Path]) -> list[Path]:
    frames = set(filter(is_frame, files))
    stand_ins = {path for path in files if is_mask_file(path) and strip_mask_suffix(path) not in frames}
    return sorted(frames | stand_ins)


def _list_without_previews(folder: Path) -> list[Path]:
    frames = list_frames(folder)
    if not frames:
        raise FileNotFoundError(f"{folder} holds no frames")
    previews = _find_previews(frames)
    return [path for path in frames if path not in previews]


@lru_cache(maxsize=1)
def _list_previews(folder: Path, _version: FileState) -> set[Path]:
    return _find_previews(list_frames(folder))


def _find_previews(frames: list[Path]) -> set[Path]:
    pictures = {path for path in frames if _is_picture(strip_mask_suffix(path))}
    others = set(frames) - pictures
    names = {bare_name(strip_mask_suffix(path)) for path in others}
    unnamed = {path for path in pictures if _strip_picture_suffix(path) not in names}
    # Many pictures beside a stack or two are the frames themselves.
    return pictures if len(unnamed) <= len(others) else pictures - unnamed


def _strip_picture_suffix(path: Path) -> str:
    return _THUMBNAIL.sub("", bare_name(strip_mask_suffix(path)))


def _is_picture(path: Path) -> bool:
    return bool(_PICTURE.search(path.name))
