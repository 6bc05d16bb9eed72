"""Trails as DS9 regions: each is a chain of lines, tagged with its number, width and kind."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trailmask.core import KINDS, Label, Trails
from trailmask.imaging import line_length
from trailmask.utils import atomic_path, require

_TOUCHING = 4.0  # pixels between the ends of two untagged lines that make one trail


@dataclass
class Drawing:
    """What a region file shows. A label's width is NaN where the file gives none."""

    trails: list[Label] = field(default_factory=list)
    ignore: list[Label] = field(default_factory=list)
    outlines: list[np.ndarray] = field(default_factory=list)


def write_regions(trails: Trails, path: Path, *, frame: Any, comment: str = "") -> None:
    """Write the trails of `frame`, with `comment` on the last line."""
    text = trails.to_regions().serialize(format="ds9", precision=2) or "# Region file format: DS9\nimage\n"
    with atomic_path(path) as temporary:
        temporary.write_text(f"{text}# {comment}\n" if comment else text, "utf-8")


def read_drawing(path: Path, frame: Any) -> Drawing:
    try:
        return regions_to_drawing(
            _parsed(path.read_text("utf-8-sig"), getattr(frame, "meta", None) or {}), frame
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _parsed(text: str, header: Any) -> Any:
    regions = require("regions", "all")
    # DS9 saves in "physical" coordinates by default, which are the image's unless the header shifts them.
    text, physical = re.subn(r"(?im)^\s*physical\b", "image", text)
    if physical and any(
        header.get(card, same) != same for card, same in [("LTV1", 0), ("LTV2", 0), ("LTM1_1", 1)]
    ):
        raise ValueError("physical coordinates differ from this image's; save it in image coordinates")
    try:
        with warnings.catch_warnings(action="error"):  # the parser skips what it doesn't understand
            return regions.Regions.parse(text, format="ds9")
    except (Warning, ValueError, TypeError, IndexError) as error:
        raise ValueError(f"not a DS9 region file that can be read whole: {error}") from error


def regions_to_drawing(shapes: Any, frame: Any) -> Drawing:
    """The trails drawn on `frame`, whose WCS places regions given on the sky."""
    regions = require("regions", "all")
    drawing, chains = Drawing(), defaultdict(list)
    for shape in shapes:
        tags = dict(tag.lower().replace(" ", "").partition("=")[::2] for tag in shape.meta.get("tag", []))
        if isinstance(shape, regions.SkyRegion):
            if getattr(frame, "wcs", None) is None:
                raise ValueError("its regions are on the sky, but the frame has no WCS")
            shape = shape.to_pixel(frame.wcs.celestial)
        if isinstance(shape, regions.LinePixelRegion):
            chains[tags.get("trail"), "ignore" in tags].append(
                (np.array([shape.start.xy, shape.end.xy]), tags)
            )
        elif isinstance(shape, regions.PolygonPixelRegion):
            drawing.outlines.append(np.column_stack(shape.vertices.xy))
        elif isinstance(shape, regions.RectanglePixelRegion):
            drawing.outlines.append(shape.corners)
        elif not isinstance(shape, regions.TextPixelRegion):
            raise ValueError(f"got a {type(shape).__name__}; draw trails as lines, boxes or polygons")
    for (number, ignored), lines in chains.items():
        for points, tags in _chained(lines, _TOUCHING if number is None else 5 * _TOUCHING):
            (drawing.ignore if ignored else drawing.trails).append(_label(points, tags))
    return drawing


def _chained(lines: list[tuple[np.ndarray, dict]], reach: float) -> list[tuple[np.ndarray, dict]]:
    """Join lines that meet end to end and carry on in about the same direction."""
    waiting, chains = [(points, tags) for points, tags in lines if line_length(points)], []
    while waiting:
        points, tags = waiting.pop(0)
        joins = (
            (i, first, second)
            for i, (other, _) in enumerate(waiting)
            for second_way in (other, other[::-1])
            for first, second in ((points, second_way), (second_way, points))
            if np.hypot(*(first[-1] - second[0])) <= reach
            and (first[-1] - first[-2]) @ (second[1] - second[0]) > 0
        )
        if (join := next(joins, None)) is None:
            chains.append((points, tags))
        else:
            i, first, second = join
            waiting[i] = np.concatenate([first, second[1:]]), waiting[i][1] | tags
    return chains


def _label(points: np.ndarray, tags: dict) -> Label:
    width, kind = tags.get("width", ""), tags.get("kind", "unknown")
    if width and not (re.fullmatch(r"\d*\.?\d+", width) and float(width) > 0):
        raise ValueError(f"got the tag width={width}; expected a positive number of pixels, as in width=6.5")
    if kind not in (*KINDS, "unknown"):
        raise ValueError(f"got the tag kind={kind}; expected one of {', '.join(KINDS)}")
    return Label(points, float(width or "nan"), kind if kind in KINDS else None)
