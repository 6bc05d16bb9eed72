"""The pixels around a line, found without visiting the rest of the frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.imaging._geometry import arc_lengths

_CORNER_MARGIN = 1.5  # half-widths; the corner of a square end lies up to √2 of them past the last point


class Band(NamedTuple):
    """The pixels near a line, as four arrays of one length.

    Attributes
    ----------
    rows, columns : `~numpy.ndarray`
        Their indices in the frame.
    along : `~numpy.ndarray`
        The distance along the line from its first point, in pixels.
    across : `~numpy.ndarray`
        The signed distance from the line, in pixels, positive on the side of `line_normals`.
    """

    rows: np.ndarray
    columns: np.ndarray
    along: np.ndarray
    across: np.ndarray


def band_around(points: np.ndarray, half_width: float, shape: tuple[int, ...]) -> Band:
    """Return every pixel near a line, each one once.

    Parameters
    ----------
    points : (N, 2) `~numpy.ndarray`
        The line, as (x, y).
    half_width : float
        How far the band extends to each side of the line and past its ends, in pixels.
    shape : tuple of int
        The frame's rows and columns.
    """
    is_distinct = np.concatenate([[True], np.diff(arc_lengths(points)) > 0])
    points = points[is_distinct]
    arc = arc_lengths(points)
    directions = np.diff(points, axis=0) / np.diff(arc)[:, None]
    # Neighbouring segments divide the pixels between them at the bisector of their joint.
    tangents = directions[:-1] + directions[1:]

    parts = []
    for index, (cos, sin) in enumerate(directions):
        start, stop = points[index : index + 2]
        rows, columns = _covering_pixels(start, stop, half_width, shape)
        dx = columns - start[0]
        dy = rows - start[1]
        along = arc[index] + dx * cos + dy * sin
        across = dy * cos - dx * sin

        keep = np.abs(across) <= half_width
        keep &= (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        if index == 0:
            keep &= along >= -half_width
        else:
            keep &= _is_past(rows, columns, start, tangents[index - 1])
        if index == len(tangents):
            keep &= along <= arc[-1] + half_width
        else:
            keep &= ~_is_past(rows, columns, stop, tangents[index])
        parts.append([np.broadcast_to(values, keep.shape)[keep] for values in (rows, columns, along, across)])

    if len(parts) == 1:
        return Band(*parts[0])
    return Band(*map(np.concatenate, zip(*parts)))


def _is_past(rows: np.ndarray, columns: np.ndarray, joint: np.ndarray, tangent: np.ndarray) -> np.ndarray:
    return (columns - joint[0]) * tangent[0] + (rows - joint[1]) * tangent[1] >= 0


def _covering_pixels(
    start: np.ndarray, stop: np.ndarray, half_width: float, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of a parallelogram around a segment, found by stepping along its longer axis."""
    dx, dy = stop - start
    if abs(dy) > abs(dx):
        columns, rows = _covering_pixels(start[::-1], stop[::-1], half_width, (shape[1], shape[0]))
        return rows, columns
    margin = _CORNER_MARGIN * half_width + 1
    left, right = sorted((start[0], stop[0]))
    columns = np.arange(max(0, int(left - margin)), min(shape[1], int(right + margin) + 1))
    centre_rows = np.rint(start[1] + (columns - start[0]) * dy / dx).astype(int)
    half_height = int(half_width * np.hypot(1, dy / dx) + 0.5) + 1
    rows = centre_rows[:, None] + np.arange(-half_height, half_height + 1)
    meets_frame = (rows[:, -1] >= 0) & (rows[:, 0] < shape[0])
    return rows[meets_frame], columns[meets_frame, None]
