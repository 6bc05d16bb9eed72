"""The two JSON files that can label a folder: ``polygons.json`` and ``manifest.json``."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trailmask.core import KINDS, Label
from trailmask.imaging import line_length

POLYGONS = "polygons.json"
MANIFEST = "manifest.json"
_LABELLED_ROLES = {"trails", "clean", "train"}  # a frame that has only other roles was never labelled


class ManifestEntry(NamedTuple):
    """What a manifest says of one frame."""

    setup: str | None
    hdu: int | str | None
    trails: list[Label]
    ignore: list[Label]
    is_labelled: bool


def read_polygons(path: Path) -> dict[Path, list[np.ndarray]]:
    """Read the (N, 2) outlines of each frame that a ``polygons.json`` names."""
    with _explain_errors(path, expected='{"NAME": [[[x, y], [x, y], [x, y], ...], ...], ...}'):
        return {
            path.parent / name: [_parse_points(polygon, min_count=3) for polygon in polygons]
            for name, polygons in json.loads(path.read_bytes()).items()
        }


def read_manifest(path: Path) -> dict[Path, ManifestEntry]:
    """Read the entry of each frame that a ``manifest.json`` names."""
    label = '{"points": [[x, y], ...], "width": W}'
    with _explain_errors(path, expected=f'[{{"file": "NAME", "trails": [{label}, ...]}}, ...]'):
        return {path.parent / entry["file"]: _parse_entry(entry) for entry in json.loads(path.read_bytes())}


@contextmanager
def _explain_errors(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not of the form {expected}: {error}") from error


def _parse_entry(entry: dict) -> ManifestEntry:
    return ManifestEntry(
        setup=str(entry["setup"]) if "setup" in entry else None,
        hdu=entry.get("hdu"),
        trails=[_parse_label(label) for label in entry.get("trails", [])],
        ignore=[_parse_label(label) for label in entry.get("ignore", [])],
        is_labelled=not _LABELLED_ROLES.isdisjoint(entry.get("roles", _LABELLED_ROLES)),
    )


def _parse_label(label: dict) -> Label:
    width = float(label.get("width", np.nan))
    if width <= 0 or np.isinf(width):
        raise ValueError(f"got the width {width}")
    kind = label.get("kind", "unknown")
    if kind not in (*KINDS, "unknown"):
        raise ValueError(f"got the kind {kind!r}")
    return Label(_parse_points(label["points"], min_count=2), width, kind if kind in KINDS else None)


def _parse_points(values: list, min_count: int) -> np.ndarray:
    points = np.array(values, float)
    is_list_of_pairs = points.ndim == 2 and points.shape[1] == 2 and len(points) >= min_count
    # No frame is this large, and such a line would fill the memory when it is sampled.
    if not is_list_of_pairs or not np.abs(points).max() < 1e5 or not line_length(points):
        raise ValueError(f"got {values!r:.60} for {min_count} or more different pixel positions")
    return points
