"""Centre lines and the pixels around them. A line is an N × 2 array of 0-based (x, y) points."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_PROBES = np.linspace(0, 1, 64)


class Band(NamedTuple):
    """The pixels near a line, with their distances along it and (signed) across it."""

    rows: np.ndarray
    columns: np.ndarray
    along: np.ndarray
    across: np.ndarray


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.hypot(*(points[1:] - points[:-1]).T))])


def line_length(points: np.ndarray) -> float:
    return math.dist(*points.tolist()) if len(points) == 2 else float(arc_lengths(points)[-1])


def points_at(points: np.ndarray, along: np.ndarray) -> np.ndarray:
    """The positions at distances along a line, which goes straight on past its ends."""
    if len(points) == 2:
        direction = (points[1] - points[0]) / max(line_length(points), 1e-9)
        return (points[0, :, None] + direction[:, None] * along).T  # numpy is slow along a last axis of 2
    arc = arc_lengths(points)
    segment = np.searchsorted(arc[1:-1], along)
    share = (along - arc[segment]) / np.maximum(arc[segment + 1] - arc[segment], 1e-9)
    return points[segment] + share[:, None] * (points[segment + 1] - points[segment])


def resample_line(points: np.ndarray, step: float) -> np.ndarray:
    length = line_length(points)
    return points_at(points, np.linspace(0, length, stable_floor(length / step) + 2))


def stable_floor(count: float) -> int:
    """Lengths are often whole numbers, and rounding error must not decide how finely a line is sampled."""
    return int(count + 0.013)


def line_normals(points: np.ndarray) -> np.ndarray:
    """Unit vectors at each point, towards positive `Band.across`."""
    if len(points) == 2:
        dx, dy = ((points[1] - points[0]) / max(line_length(points), 1e-9)).tolist()
        return np.array([[-dy, dx], [-dy, dx]])
    steps = points[1:] - points[:-1]
    tangents = np.concatenate([steps[:1], steps[1:] + steps[:-1], steps[-1:]])
    return tangents[:, ::-1] * [-1, 1] / np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]


def is_inside(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    return (x >= -0.5) & (y >= -0.5) & (x <= shape[1] - 0.5) & (y <= shape[0] - 0.5)


def distances_to_edge(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How far each point is from the frame's nearest outermost row or column."""
    return np.minimum(points, np.array(shape[::-1]) - 1 - points).min(axis=1)


def sample_line(points: np.ndarray) -> np.ndarray:
    """A fixed number of positions, evenly spaced along a line."""
    return points_at(points, _PROBES * line_length(points))


def distances_to(positions: np.ndarray, line: np.ndarray) -> np.ndarray:
    return _distances_to_segments(positions, line[:-1], line[1:]).min(axis=0)


def distances_to_each(positions: np.ndarray, lines: list[np.ndarray]) -> np.ndarray:
    """As (line, position)."""
    if not lines:
        return np.empty((0, len(positions)))
    points, firsts = np.concatenate(lines), np.cumsum([0, *map(len, lines[:-1])])
    distances = _distances_to_segments(positions, points[:-1], points[1:])
    distances[firsts[1:] - 1] = np.inf  # from the end of one line to the start of the next
    return np.minimum.reduceat(distances, firsts)


def _distances_to_segments(positions: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    x, y = positions[:, 0] - starts[:, :1], positions[:, 1] - starts[:, 1:]
    dx, dy = (stops - starts).T[..., None]
    shares = ((x * dx + y * dy) / np.maximum(dx * dx + dy * dy, 1e-12)).clip(0, 1)
    return np.sqrt((x - shares * dx) ** 2 + (y - shares * dy) ** 2)


def fraction_near(points: np.ndarray, other: np.ndarray, reach: float) -> float:
    """The share of a line's length that lies within `reach` of another line."""
    return float((distances_to(sample_line(points), other) <= reach).mean())


def band_around(points: np.ndarray, reach: float, shape: tuple[int, ...]) -> Band:
    """Every pixel of a frame within `reach` across a line and past its ends, each one once."""
    points = points[np.concatenate([[True], np.diff(arc_lengths(points)) > 0])]
    arc = arc_lengths(points)
    directions = np.diff(points, axis=0) / np.diff(arc)[:, None]
    # Neighbouring segments share out the pixels at the bisector of their joint.
    joints = directions[:-1] + directions[1:]
    parts = []
    for i, (ux, uy) in enumerate(directions):
        rows, columns = _parallelogram(points[i], points[i + 1], reach, shape)
        dx, dy = columns - points[i, 0], rows - points[i, 1]
        along, across = arc[i] + dx * ux + dy * uy, dy * ux - dx * uy
        keep = (
            (np.abs(across) <= reach)
            & (rows >= 0)
            & (rows < shape[0])
            & (columns >= 0)
            & (columns < shape[1])
        )
        keep &= dx * joints[i - 1, 0] + dy * joints[i - 1, 1] >= 0 if i else along >= -reach
        if i < len(joints):
            keep &= (columns - points[i + 1, 0]) * joints[i, 0] + (rows - points[i + 1, 1]) * joints[i, 1] < 0
        else:
            keep &= along <= arc[-1] + reach
        parts.append([np.broadcast_to(values, keep.shape)[keep] for values in (rows, columns, along, across)])
    return Band(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))))


def _parallelogram(
    start: np.ndarray, stop: np.ndarray, reach: float, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns that cover a segment's surroundings, found by stepping along its longer axis."""
    dx, dy = stop - start
    if abs(dy) > abs(dx):
        return _parallelogram(start[::-1], stop[::-1], reach, (shape[1], shape[0]))[::-1]
    margin = 1.5 * reach + 1
    first, last = sorted((start[0], stop[0]))
    columns = np.arange(max(0, int(first - margin)), min(shape[1], int(last + margin) + 1))
    half = int(reach * np.hypot(1, dy / dx) + 0.5) + 1
    rows = np.rint(start[1] + (columns - start[0]) * dy / dx).astype(int)[:, None] + np.arange(
        -half, half + 1
    )
    near = (rows[:, -1] >= 0) & (rows[:, 0] < shape[0])
    return rows[near], columns[near, None]
