"""Read a labelled folder. ``docs/adapting.rst`` describes its layout."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trailmask.core import Label, LabelledFrame, bad_pixels, colour_planes, grey_pixels
from trailmask.evaluation._listings import MANIFEST, POLYGONS, ManifestEntry, read_manifest, read_polygons
from trailmask.evaluation._outlines import add_outlines
from trailmask.imaging import Pyramid
from trailmask.io import MASK_SUFFIX, Drawing, bare_name, is_fits, list_frames, read, read_drawing
from trailmask.masking import DEFAULT_WIDTH, label_to_trail

_UNLISTED = ManifestEntry(setup=None, hdu=None, trails=[], ignore=[], is_labelled=True)


class _LabelledFile(NamedTuple):
    """A frame's file, with all that labels it."""

    path: Path
    setup: str
    region_file: Path | None
    polygons: list[np.ndarray]
    entry: ManifestEntry


def list_setups(folder: Path) -> list[str]:
    """List the names of the setups in a labelled folder, in order."""
    return sorted({file.setup for file in _list_files(folder)})


def labelled_frames(folder: Path, setups: Container[str] | None = None) -> Iterator[LabelledFrame]:
    """Read the frames of a labelled folder one by one.

    Parameters
    ----------
    folder : `~pathlib.Path`
    setups : container of str, optional
        The setups to read. The default is all.

    Yields
    ------
    `~trailmask.core.LabelledFrame`
        With NaN for bad pixels.
    """
    for file in _list_files(folder):
        if setups is None or file.setup in setups:
            yield _read_frame(file, name=file.path.relative_to(folder).as_posix())


def _list_files(folder: Path) -> list[_LabelledFile]:
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    paths = list_frames(folder, recursive=True)
    if not paths:
        raise ValueError(f"{folder} holds no frames")
    polygons: dict[Path, list[np.ndarray]] = {}
    for listing in folder.rglob(POLYGONS):
        polygons.update(read_polygons(listing))
    entries: dict[Path, ManifestEntry] = {}
    for listing in folder.rglob(MANIFEST):
        entries.update(read_manifest(listing))
    region_files = {path: _find_region_file(path) for path in paths}

    # A misnamed label would silently turn its trails into sky.
    labels = {*folder.rglob("[!.]*.[rR][eE][gG]"), *polygons, *entries}
    strays = labels - {*region_files.values(), *paths}
    if strays:
        raise ValueError(f"{min(strays)} belongs to no frame; name each label after its frame")

    files = []
    for path in paths:
        entry = entries.get(path, _UNLISTED)
        if entry.is_labelled:
            setup = entry.setup or _get_subfolder(path, folder)
            files.append(_LabelledFile(path, setup, region_files[path], polygons.get(path, []), entry))
    return files


def _get_subfolder(path: Path, folder: Path) -> str:
    parts = path.relative_to(folder).parts
    return parts[0] if len(parts) > 1 else folder.resolve().name


def _find_region_file(path: Path) -> Path | None:
    frame = path.with_name(path.name.removesuffix(MASK_SUFFIX))
    for stem in (frame.name, bare_name(frame)):
        for suffix in (".reg", ".REG"):
            region_file = frame.with_name(stem + suffix)
            if region_file.exists():
                return region_file
    return None


def _read_frame(file: _LabelledFile, name: str) -> LabelledFrame:
    ccd = read(file.path, file.entry.hdu if is_fits(file.path) else None)
    grey = grey_pixels(ccd.data, bad_pixels(ccd, ccd.mask))
    frame = LabelledFrame(grey, name=name, setup=file.setup)
    planes = colour_planes(ccd.data)
    if len(planes) == 3:
        frame.colour = np.where(np.isnan(grey), np.nan, planes.astype(np.float32))

    drawing = read_drawing(file.region_file, ccd) if file.region_file else Drawing()
    for label in drawing.trails + file.entry.trails:
        frame.trails.append(_measure_missing_width(label, grey))
    for label in drawing.ignore + file.entry.ignore:
        frame.ignore.append(replace(label, width=np.nan_to_num(label.width, nan=DEFAULT_WIDTH)))
    add_outlines(frame, drawing.outlines + file.polygons)
    return frame


def _measure_missing_width(label: Label, grey: np.ndarray) -> Label:
    """Give a label that was drawn as a bare line the width that its mask would have."""
    if not np.isnan(label.width):
        return label
    return replace(label, width=label_to_trail(label, Pyramid(grey)).width)
