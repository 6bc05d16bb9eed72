"""Make trails of the shapes in a region file: join its lines, and take away what is excluded."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from trailmask.core import KINDS, Label, polygon_axis
from trailmask.imaging import distances_to, line_length, line_normals, points_at
from trailmask.io._shapes import Shape, make_box

_MAX_GAP = 4.0  # pixels between the ends of two lines that were drawn to meet
_MAX_NUMBERED_GAP = 20.0  # pixels, for two lines with the same trail number
_MAX_NEIGHBOURS = 8  # ends that each end is tried with, so that a heap of lines takes linear time
_TYPICAL_WIDTH = 8.0  # pixels, of a line that has no width tag
_CUT_STEP = 0.5  # pixels between the places where a line may be cut
_MIN_PARALLEL_COSINE = 0.98  # lines within 11 degrees run along each other; others cross


@dataclass
class Drawing:
    """What a region file shows, in pixels of the frame's array.

    Parameters
    ----------
    trails : list of `~trailmask.core.Label`
        A width is NaN where the file gives none.
    ignore : list of `~trailmask.core.Label`
        Lines that count neither as trail nor as sky.
    outlines : list of (N, 2) ndarray
        Polygons drawn around trails.
    """

    trails: list[Label] = field(default_factory=list)
    ignore: list[Label] = field(default_factory=list)
    outlines: list[np.ndarray] = field(default_factory=list)


def shapes_to_drawing(shapes: list[Shape]) -> Drawing:
    """Join lines into trails, and cut out of every trail and outline what an excluded shape covers."""
    exclusions = [shape for shape in shapes if shape.is_excluded]
    included = [shape for shape in shapes if not shape.is_excluded]
    drawing = Drawing()

    groups = defaultdict(list)
    for shape in included:
        if shape.name == "line":
            groups[shape.tags.get("trail"), "ignore" in shape.tags].append(shape)
        elif "ignore" in shape.tags:
            drawing.ignore += _cut_label(polygon_axis(shape.points), exclusions)
        else:
            drawing.outlines += _cut_outline(shape.points, exclusions)

    for (number, is_ignored), lines in groups.items():
        labels = drawing.ignore if is_ignored else drawing.trails
        for line in _join_lines(lines, max_gap=_MAX_GAP if number is None else _MAX_NUMBERED_GAP):
            labels += _cut_label(_line_to_label(line), exclusions)
    return drawing


def _join_lines(lines: list[Shape], max_gap: float) -> list[Shape]:
    """Join lines that meet end to end, and don't turn back."""
    lines = [line for line in lines if line_length(line.points)]
    partners = _pair_ends(lines, max_gap)
    unused = set(range(len(lines)))
    chains = []
    for first, line in enumerate(lines):
        if first not in unused:
            continue
        unused.remove(first)
        points = list(line.points)
        tags = line.tags
        for end in (2 * first + 1, 2 * first):
            while end in partners and partners[end] // 2 in unused:
                number, is_last_point = divmod(partners[end], 2)
                unused.remove(number)
                following = lines[number].points[::-1] if is_last_point else lines[number].points
                points.extend(following[1:])
                tags = lines[number].tags | tags
                end = partners[end] ^ 1
            points.reverse()  # to grow from the other end, and then to restore the order
        chains.append(replace(line, points=np.array(points), tags=tags))
    return chains


def _pair_ends(lines: list[Shape], max_gap: float) -> dict[int, int]:
    """Pair the ends that meet, nearest first. Line i starts at end 2i and stops at end 2i + 1."""
    ends = np.reshape([line.points[[0, -1]] for line in lines], (-1, 2))
    outward = ends - np.reshape([line.points[[1, -2]] for line in lines], (-1, 2))
    gaps, neighbours = KDTree(ends).query(ends, k=_MAX_NEIGHBOURS)
    near, ranks = np.nonzero(gaps <= max_gap)
    pairs = np.column_stack([near, neighbours[near, ranks]])
    partners: dict[int, int] = {}
    for end, other in pairs[np.argsort(gaps[near, ranks])].tolist():
        is_free = end not in partners and other not in partners
        if is_free and end // 2 != other // 2 and outward[end] @ outward[other] < 0:
            partners[end] = other
            partners[other] = end
    return partners


def _line_to_label(line: Shape) -> Label:
    kind = line.tags.get("kind", "unknown")
    if kind not in (*KINDS, "unknown"):
        raise ValueError(f"got the tag kind={kind}; expected one of {', '.join(KINDS)}")
    return Label(line.points, _parse_width(line), kind if kind in KINDS else None)


def _parse_width(line: Shape) -> float:
    width = line.tags.get("width")
    if not width:
        return np.nan
    if not re.fullmatch(r"\d+(\.\d*)?|\.\d+", width) or float(width) == 0:
        raise ValueError(f"got the tag width={width}; expected a positive number of pixels, as in width=6.5")
    return float(width)


def _cut_outline(polygon: np.ndarray, exclusions: list[Shape]) -> list[np.ndarray]:
    axis = polygon_axis(polygon)
    boxes = []
    for piece in _cut_label(axis, exclusions):
        if piece is axis:
            return [polygon]
        start, stop = piece.points
        length = line_length(piece.points)
        boxes.append(make_box((start + stop) / 2, (length, piece.width), (stop - start) / length))
    return boxes


def _cut_label(label: Label, exclusions: list[Shape]) -> list[Label]:
    """The pieces of a centre line that no excluded shape covers."""
    vertices = np.linalg.norm(np.diff(label.points, axis=0), axis=1).cumsum()  # distances along the line
    if not exclusions or not vertices[-1]:
        return [label]
    along = np.linspace(0, vertices[-1], int(vertices[-1] / _CUT_STEP) + 2)
    positions = points_at(label.points, along)
    covered = np.zeros(len(along), bool)
    for exclusion in exclusions:
        covered |= _find_covered(positions, exclusion)
    if not covered.any():
        return [label]

    # A mask ends in a half disc, which must stay out of the excluded shape too.
    radius = np.nan_to_num(label.width, nan=_TYPICAL_WIDTH) / 2
    margin = min(round(radius / _CUT_STEP), len(along))
    covered = ndimage.maximum_filter1d(covered, size=2 * margin + 1)
    pieces = []
    for (run,) in ndimage.find_objects(ndimage.label(~covered)[0]):
        start, stop = along[run][[0, -1]]
        if start < stop:
            inner = vertices[(vertices > start) & (vertices < stop)]
            pieces.append(replace(label, points=points_at(label.points, np.r_[start, inner, stop])))
    return pieces


def _find_covered(positions: np.ndarray, exclusion: Shape) -> np.ndarray:
    """Which positions along a line an area holds, or an excluded line runs along."""
    if exclusion.name != "line":
        contour = exclusion.points.astype(np.float32)
        covered = ((positions >= contour.min(axis=0)) & (positions <= contour.max(axis=0))).all(axis=1)
        covered[covered] = [cv2.pointPolygonTest(contour, point, False) >= 0 for point in positions[covered]]
        return covered

    radius = np.nan_to_num(_parse_width(exclusion), nan=_TYPICAL_WIDTH) / 2
    normals = line_normals(positions)
    covered = np.zeros(len(positions), bool)
    for segment in np.stack([exclusion.points[:-1], exclusion.points[1:]], axis=1):
        is_parallel = np.abs(normals @ line_normals(segment)[0]) > _MIN_PARALLEL_COSINE
        covered |= is_parallel & (distances_to(positions, segment) <= radius)
    return covered
