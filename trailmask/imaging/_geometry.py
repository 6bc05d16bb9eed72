"""Centre lines, and distances to them. A line is an (N, 2) array of 0-based (x, y) points, in pixels."""

from __future__ import annotations

import math

import numpy as np

_TINY_LENGTH = 1e-9  # pixels; keeps a segment of no length from dividing by zero
_SAMPLE_FRACTIONS = np.linspace(0, 1, 64)  # enough to tell an overlap to within 2%
_FLOOR_OFFSET = 0.013  # far above rounding error, and no round fraction that a length could land on


def arc_lengths(points: np.ndarray) -> np.ndarray:
    """Return the distance along a line to each of its N points, as (N,)."""
    steps = points[1:] - points[:-1]
    return np.concatenate([[0], np.cumsum(np.hypot(*steps.T))])


def line_length(points: np.ndarray) -> float:
    """Return the length of a line, in pixels."""
    if len(points) == 2:
        return math.dist(*points.tolist())
    return float(arc_lengths(points)[-1])


def points_at(points: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Return positions on a line, which goes straight on past its ends.

    Parameters
    ----------
    points : (N, 2) `~numpy.ndarray`
        The line.
    along : (M,) `~numpy.ndarray`
        Distances from its first point, in pixels.

    Returns
    -------
    (M, 2) `~numpy.ndarray`
    """
    if len(points) == 2:
        direction = (points[1] - points[0]) / max(line_length(points), _TINY_LENGTH)
        # Built as (2, M), because numpy is slow along a last axis of 2.
        return (points[0, :, None] + direction[:, None] * along).T
    arc = arc_lengths(points)
    segment = np.searchsorted(arc[1:-1], along)
    segment_length = np.maximum(arc[segment + 1] - arc[segment], _TINY_LENGTH)
    fraction = (along - arc[segment]) / segment_length
    return points[segment] + fraction[:, None] * (points[segment + 1] - points[segment])


def resample_line(points: np.ndarray, step: float) -> np.ndarray:
    """Return a line as evenly spaced points, at most `step` pixels apart and with both of its ends."""
    length = line_length(points)
    count = stable_floor(length / step) + 2
    return points_at(points, np.linspace(0, length, count))


def sample_line(points: np.ndarray) -> np.ndarray:
    """Return 64 positions evenly spaced along a line of any length, as (64, 2)."""
    return points_at(points, _SAMPLE_FRACTIONS * line_length(points))


def zoom_points(points: np.ndarray, factor: float) -> np.ndarray:
    """Return (..., 2) positions in an image of the same field with `factor` times as many pixels a side."""
    return (points + 0.5) * factor - 0.5


def stable_floor(value: float) -> int:
    """Round down, but so that a whole number with a rounding error stays that number.

    Lengths are often whole numbers, and rounding error must not decide how finely a line is sampled.
    """
    return int(value + _FLOOR_OFFSET)


def line_normals(points: np.ndarray) -> np.ndarray:
    """Return the unit normal at each point of a line, as (N, 2). It points to +y for a line along +x."""
    if len(points) == 2:
        direction = (points[1] - points[0]) / max(line_length(points), _TINY_LENGTH)
        dx, dy = direction.tolist()
        return np.array([[-dy, dx], [-dy, dx]])
    steps = points[1:] - points[:-1]
    tangents = np.concatenate([steps[:1], steps[1:] + steps[:-1], steps[-1:]])
    norms = np.maximum(np.hypot(*tangents.T), _TINY_LENGTH)
    return tangents[:, ::-1] * [-1, 1] / norms[:, None]


def is_inside(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return whether each of (..., 2) positions lies on a pixel of a frame of (rows, columns)."""
    x, y = points[..., 0], points[..., 1]
    return (x >= -0.5) & (y >= -0.5) & (x <= shape[1] - 0.5) & (y <= shape[0] - 0.5)


def distances_to_edge(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return each position's distance to the frame's nearest outermost row or column; negative outside."""
    last_pixel = np.array(shape[::-1]) - 1
    return np.minimum(points, last_pixel - points).min(axis=1)


def distances_to(positions: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Return the distance from each of (M, 2) positions to the nearest point of a line, as (M,)."""
    return _distances_to_segments(positions, line[:-1], line[1:]).min(axis=0)


def distances_to_each(positions: np.ndarray, lines: list[np.ndarray]) -> np.ndarray:
    """Return `distances_to` for several lines at once, as (line, position)."""
    if not lines:
        return np.empty((0, len(positions)))
    points = np.concatenate(lines)
    first_indices = np.cumsum([0, *map(len, lines[:-1])])
    distances = _distances_to_segments(positions, points[:-1], points[1:])
    # The segment from the end of one line to the start of the next belongs to neither.
    distances[first_indices[1:] - 1] = np.inf
    return np.minimum.reduceat(distances, first_indices)


def fraction_near(points: np.ndarray, other: np.ndarray, max_distance: float) -> float:
    """Return the fraction of a line's length that lies within `max_distance` pixels of another line."""
    distances = distances_to(sample_line(points), other)
    return float((distances <= max_distance).mean())


def _distances_to_segments(positions: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    x = positions[:, 0] - starts[:, :1]
    y = positions[:, 1] - starts[:, 1:]
    dx, dy = (stops - starts).T[..., None]
    squared_lengths = np.maximum(dx * dx + dy * dy, _TINY_LENGTH**2)
    nearest = ((x * dx + y * dy) / squared_lengths).clip(0, 1)  # as a fraction of each segment
    return np.sqrt((x - nearest * dx) ** 2 + (y - nearest * dy) ** 2)
