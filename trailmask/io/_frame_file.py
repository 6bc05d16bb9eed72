"""Open a frame of any format as a list of HDUs, together with its mask file if it has one."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from astropy.io import fits

from trailmask.core import FORMAT_VERSION
from trailmask.io._extensions import REWRITTEN_NAMES
from trailmask.io._fits_file import FitsFile, open_fits
from trailmask.io._hdus import companion
from trailmask.io._names import MASK_SUFFIX, is_mask_file, is_other_format

DEFAULT_FOLDER = "masked"


@dataclass
class FrameFile:
    """`stored` is the FITS file behind `hdus`, or None for another format."""

    path: Path
    hdus: fits.HDUList
    stored: FitsFile | None
    mask_file: Path | None = None

    @cached_property
    def digest(self) -> str:
        """Identifies the file's content, apart from the extensions that masking changes."""
        if self.stored is None:
            with self.path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
        digest = hashlib.sha256()
        for position, hdu in enumerate(self.stored.hdus):
            for chunk in () if hdu.name.upper() in REWRITTEN_NAMES else self.stored.chunks(position):
                digest.update(chunk)
        return digest.hexdigest()[:32]

    def mask_file_header(self, mask_file: Path) -> fits.Header:
        """The primary header by which a mask file finds this frame, and knows it."""
        relative = os.path.relpath(self.path.resolve(), mask_file.parent.resolve())
        cards = {
            "TRAILFMT": FORMAT_VERSION,
            "SOURCE": quote(os.fsencode(Path(relative).as_posix())),
            "SRCHASH": self.digest,
        }
        return fits.Header(cards)


@contextmanager
def open_frame(path: Path, mask_files: list[Path] | None = None) -> Iterator[FrameFile]:
    """Open a frame or its mask file. The first of `mask_files` that belongs to it supplies its masks.

    By default those are looked for beside it, and in a folder ``masked`` beside it or its own folder.
    """
    with ExitStack() as stack:
        named = is_mask_file(path)
        if named:
            path, mask_files = _frame_of(path), [path]
        elif mask_files is None:
            folders = [
                path.parent,
                path.parent / DEFAULT_FOLDER,
                path.absolute().parent.parent / DEFAULT_FOLDER,
            ]
            mask_files = [folder / (path.name + MASK_SUFFIX) for folder in folders]
        if is_other_format(path):
            from trailmask.io._other_formats import read_other_format  # its libraries are slow to import

            frame = FrameFile(path, fits.HDUList([read_other_format(path)]), None)
        else:
            stored = stack.enter_context(open_fits(path))
            frame = FrameFile(path, stored.hdus, stored)
        for candidate in (candidate for candidate in mask_files if candidate.exists()):
            try:
                masks = stack.enter_context(open_fits(candidate)).hdus
            except ValueError as error:
                raise ValueError(f"its mask file {candidate}: {error}") from error
            if masks[0].header.get("SRCHASH") == frame.digest:
                frame.hdus, frame.mask_file = _merged(frame.hdus, masks[1:]), candidate
                break
            if named:
                raise ValueError(f"its frame {path} has changed since it was masked")
            if candidate.parent == path.parent:
                warnings.warn(
                    f"{candidate} was made from another version of the frame, and is not used.", stacklevel=4
                )
        yield frame


def _frame_of(mask_file: Path) -> Path:
    with open_fits(mask_file) as file:
        source = os.fsdecode(unquote_to_bytes(file.hdus[0].header.get("SOURCE", "")))
    name = mask_file.name.removesuffix(MASK_SUFFIX)
    # A header may point to a folder, but never to a file of another name.
    for path in (mask_file.with_name(name), mask_file.resolve().parent / Path(source).parent / name):
        if path.exists():
            return path
    raise ValueError(f"its frame is neither beside it nor at {source}")


def _merged(hdus: fits.HDUList, extensions: list[Any]) -> fits.HDUList:
    merged = list(hdus)
    for extension in extensions:
        old = companion(hdus, extension.name, extension.header["SCIHDU"])
        if old is None:
            merged.append(extension)
        else:
            merged[merged.index(old)] = extension
    return fits.HDUList(merged)
