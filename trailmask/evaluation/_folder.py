"""Read a labelled folder. ``docs/adapting.rst`` describes its layout."""

from __future__ import annotations

import json
from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from trailmask.core import Label, LabelledFrame, bad_pixels, grey_pixels
from trailmask.evaluation._outlines import add_outlines
from trailmask.imaging import Pyramid
from trailmask.io import MASK_SUFFIX, Drawing, bare_name, list_frames, read, read_drawing
from trailmask.masking import DEFAULT_WIDTH, label_to_trail


def list_setups(folder: Path) -> list[str]:
    return sorted({_setup_of(path, folder) for path in list_frames(folder, recursive=True)})


def _setup_of(path: Path, folder: Path) -> str:
    parts = path.relative_to(folder).parts
    return parts[0] if len(parts) > 1 else folder.resolve().name


def labelled_frames(folder: Path, setups: Container[str] | None = None) -> Iterator[LabelledFrame]:
    """Yield each frame under `folder`, or those of some setups: the subfolders that they lie in."""
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    paths = list_frames(folder, recursive=True)
    if not paths:
        raise ValueError(f"{folder} holds no frames")
    outlines = {
        listing.parent / name: polygons
        for listing in folder.rglob("polygons.json")
        for name, polygons in json.loads(listing.read_bytes()).items()
    }
    region_files = {path: _region_file(path.with_name(path.name.removesuffix(MASK_SUFFIX))) for path in paths}
    # A misnamed label would silently turn its trails into sky.
    if strays := {*folder.rglob("[!.]*.[rR][eE][gG]"), *outlines} - {*region_files.values(), *paths}:
        raise ValueError(f"{min(strays)} belongs to no frame; name each region file after its frame")
    for path, region_file in region_files.items():
        name, setup = path.relative_to(folder), _setup_of(path, folder)
        if setups is not None and setup not in setups:
            continue
        ccd = read(path)
        frame = LabelledFrame(
            grey_pixels(ccd.data, bad_pixels(ccd, ccd.mask)), name=name.as_posix(), setup=setup
        )
        drawing = read_drawing(region_file, ccd) if region_file else Drawing()
        frame.trails += [_with_width(label, frame.data) for label in drawing.trails]
        frame.ignore += [
            replace(label, width=np.nan_to_num(label.width, nan=DEFAULT_WIDTH)) for label in drawing.ignore
        ]
        if polygons := drawing.outlines + outlines.get(path, []):
            add_outlines(frame, polygons)
        yield frame


def _region_file(path: Path) -> Path | None:
    names = [stem + suffix for stem in (path.name, bare_name(path)) for suffix in (".reg", ".REG")]
    return next((file for name in names if (file := path.with_name(name)).exists()), None)


def _with_width(label: Label, grey: np.ndarray) -> Label:
    """A label that was drawn as a bare line gets the width that its mask would have."""
    if not np.isnan(label.width):
        return label
    return replace(label, width=label_to_trail(label, Pyramid(grey)).width)
