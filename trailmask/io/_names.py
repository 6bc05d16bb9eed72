"""Tell frames from other files by their names."""

from __future__ import annotations

import re
from pathlib import Path

MASK_SUFFIX = ".mask.fits"
_RAW = "3fr|arw|cr2|cr3|crw|dng|iiq|mrw|nef|nrw|orf|pef|raf|rw2|sr2|srw"
_FITS = re.compile(r"\.(fits?|fts)(\.fz)?(\.gz|\.bz2)?$|\.fz$", re.IGNORECASE)
_OTHER = re.compile(rf"\.(png|jpe?g|tiff?|xisf|{_RAW})$", re.IGNORECASE)
_BY_PRODUCT = re.compile(r"\.(mask|weight|flag)\.(fits|png)$")


def is_fits(path: Path) -> bool:
    return bool(_FITS.search(path.name))


def is_other_format(path: Path) -> bool:
    return bool(_OTHER.search(path.name))


def is_mask_file(path: Path) -> bool:
    """Whether a file is named as the masks of another, as in ``m31.jpg.mask.fits``."""
    return path.name.endswith(MASK_SUFFIX) and is_frame(
        path.with_name(path.name.removesuffix(MASK_SUFFIX) or "_")
    )


def is_frame(path: Path) -> bool:
    return (is_fits(path) or is_other_format(path)) and not _BY_PRODUCT.search(path.name)


def bare_name(path: Path) -> str:
    """A frame's name without the suffixes that give its format."""
    return (_FITS if is_fits(path) else _OTHER).sub("", path.name)


def list_files(folder: Path, *, recursive: bool = False) -> list[Path]:
    """A folder's files, by name, less the hidden ones, such as those that macOS leaves on disks."""
    paths = folder.rglob("*") if recursive else folder.iterdir()
    return sorted(
        path
        for path in paths
        if not any(part.startswith(".") for part in path.relative_to(folder).parts) and not path.is_dir()
    )


def list_frames(folder: Path, *, recursive: bool = False) -> list[Path]:
    """A folder's frames. A mask file stands for its frame if that is elsewhere."""
    files = list_files(folder, recursive=recursive)
    present = {str(path) for path in files}
    return [
        path
        for path in files
        if is_frame(path) or (is_mask_file(path) and str(path).removesuffix(MASK_SUFFIX) not in present)
    ]


def expand_inputs(paths: list[Path]) -> list[Path]:
    """The files named, and the frames in the folders named, each once.

    Pictures beside FITS, XISF or raw files are taken for the previews that cameras save.
    """
    frames = []
    for path in paths:
        found = list_frames(path) if path.is_dir() else [path]
        if not found or not path.exists():
            raise FileNotFoundError(f"{path} holds no frames" if path.exists() else f"{path} doesn't exist")
        frames += [
            file for file in found if not re.search(r"(?i)\.(png|jpe?g)(\.mask\.fits)?$", file.name)
        ] or found
    return list({path.resolve(): path for path in frames}.values())
