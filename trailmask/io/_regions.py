"""Read and write trails as DS9 regions. ``docs/other_programs.rst`` describes the files.

DS9 counts y from the bottom of a PNG, JPEG or TIFF picture, where the array has its last row. Camera raw and
XISF frames are seen in DS9 as our FITS exports, which lie the same way. So the regions of every frame that
isn't FITS are flipped on their way in and out.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trailmask.core import FrameLike, Trails, frame_shape, unpack_frame
from trailmask.io._drawing import Drawing, shapes_to_drawing
from trailmask.io._ds9 import parse_ds9
from trailmask.io._ds9_coordinates import CoordinateMap
from trailmask.io._keywords import get_source_format
from trailmask.io._shapes import Shape, make_ellipse, parse_tags
from trailmask.utils import atomic_path, require

if TYPE_CHECKING:
    from regions import Region

__all__ = ["Drawing", "read_drawing", "regions_to_drawing", "write_regions"]

_EMPTY_FILE = "# Region file format: DS9\nimage\n"
_FIRST_LINE_OF_EXPORTS = "# Region file format: DS9 astropy/regions"  # until DS9 saves the file


def write_regions(trails: Trails, path: Path, *, frame: FrameLike, comment: str = "") -> None:
    """Write trails as a region file that DS9 shows in the right place.

    Parameters
    ----------
    trails : `~trailmask.Trails`
    path : `~pathlib.Path`
    frame : `~astropy.nddata.NDData` or ndarray
        The frame that they were found in.
    comment : str, optional
        Goes on the last line. DS9 drops it when it saves the file.
    """
    regions = Trails(trails, trails.shape, source_format=_get_format(frame)).to_regions()
    text = regions.serialize(format="ds9", precision=2) or _EMPTY_FILE
    if comment:
        text += f"# {comment}\n"
    with atomic_path(path) as temporary:
        temporary.write_text(text, "utf-8")


def read_drawing(path: Path, frame: FrameLike) -> Drawing:
    """Read the trails in a DS9 region file.

    Parameters
    ----------
    path : `~pathlib.Path`
    frame : `~astropy.nddata.NDData` or ndarray
        The frame that they were drawn on. Its header and WCS define the coordinates.

    Returns
    -------
    `Drawing`
        In pixels of the frame's array, less what the file excludes.

    Raises
    ------
    ValueError
        If any shape can't be used. The message names the file and the line.
    """
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as from Windows PowerShell
    # Only comments and captions hold more than ASCII, so their encoding doesn't matter.
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    coordinates = _make_coordinate_map(frame)
    try:
        shapes = parse_ds9(text, coordinates)
        if _get_format(frame) != "FITS":
            # Lines that were typed into such a file count from the top, as the others in it do.
            is_old_export = text.startswith(_FIRST_LINE_OF_EXPORTS) and any(map(_is_unflipped_export, shapes))
            origin = "upper" if is_old_export else "lower"
            shapes = [_flip_shape(shape, coordinates.shape[0], origin) for shape in shapes]
        return shapes_to_drawing(shapes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def regions_to_drawing(shapes: Iterable[Region], frame: FrameLike) -> Drawing:
    """Turn the regions of the regions package into trails, as `read_drawing` does for a file.

    Those that it read from a DS9 file mean what they meant there. Those made in Python are in pixels of
    the array.
    """
    regions = require("regions", "all")
    coordinates = _make_coordinate_map(frame)
    converted = []
    for region in shapes:
        if isinstance(region, regions.TextPixelRegion | regions.TextSkyRegion):
            continue
        shape = _region_to_shape(region, coordinates)
        if _get_format(frame) != "FITS":
            origin = "lower" if region.visual.get("default_style") == "ds9" else "upper"
            shape = _flip_shape(shape, coordinates.shape[0], origin)
        converted.append(shape)
    return shapes_to_drawing(converted)


def _region_to_shape(region: Region, coordinates: CoordinateMap) -> Shape:
    regions = require("regions", "all")
    is_on_sky = isinstance(region, regions.SkyRegion)
    if is_on_sky:
        region = region.to_pixel(coordinates.wcs)

    name = "polygon"
    if isinstance(region, regions.LinePixelRegion):
        name = "line"
        points = np.array([region.start.xy, region.end.xy], float)
    elif isinstance(region, regions.PolygonPixelRegion):
        points = np.column_stack(region.vertices.xy)
    elif isinstance(region, regions.RectanglePixelRegion):
        points = region.corners
    elif isinstance(region, regions.EllipsePixelRegion):
        direction = np.array([np.cos(region.angle), np.sin(region.angle)])
        points = make_ellipse(np.array(region.center.xy), (region.width, region.height), direction)
    elif isinstance(region, regions.CirclePixelRegion):
        name = "circle"
        diameter = 2 * region.radius
        points = make_ellipse(np.array(region.center.xy), (diameter, diameter), np.array([1.0, 0.0]))
    else:
        raise ValueError(f"got a {type(region).__name__}; draw trails as lines, boxes or polygons")
    tags = parse_tags(region.meta.get("tag", []))
    return Shape(name, points, tags, is_excluded=not region.meta.get("include", True), is_on_sky=is_on_sky)


def _make_coordinate_map(frame: FrameLike) -> CoordinateMap:
    values, _ = unpack_frame(frame)
    header = getattr(frame, "meta", None) or {}
    return CoordinateMap(frame_shape(values.shape), header, getattr(frame, "wcs", None))


def _get_format(frame: FrameLike) -> str:
    return get_source_format(getattr(frame, "meta", None) or {})


def _is_unflipped_export(shape: Shape) -> bool:
    """Whether a line has exactly the tags that we write when y counts from the array's first row.

    trailmask 0.1 wrote pictures' regions that way.
    """
    has_our_width = re.fullmatch(r"\d+\.\d", shape.tags.get("width", ""))
    return bool(has_our_width) and {"trail", "kind"} <= shape.tags.keys() and "origin" not in shape.tags


def _flip_shape(shape: Shape, rows: int, default_origin: str) -> Shape:
    """Move a shape on a picture into the array, whose first row is the top one."""
    origin = "upper" if _is_unflipped_export(shape) else shape.tags.get("origin", default_origin)
    if origin not in ("upper", "lower"):
        raise ValueError(f"got the tag origin={origin}; expected upper or lower")
    if origin == "upper" or shape.is_on_sky:
        return shape
    points = shape.points.astype(float)
    points[:, 1] = rows - 1 - points[:, 1]
    return replace(shape, points=points)
