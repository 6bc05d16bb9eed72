"""First guesses at which stars of two lists are the same.

Each guess is a few pairs of stars from one part of the frame, so it needs no model of the lens.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from trailmask.series._mapping import to_complex, to_points

_LIST_LENGTHS = (30, 120, 800)  # of the brightest stars; longer lists make smaller, less distorted triangles
_TRIANGLE_NEIGHBOURS = 6  # the stars around each one that it forms triangles with
_SIMILAR_TRIANGLES = 12  # that are tried for each triangle
_MAX_TRIALS = 12_000  # pairs of triangles from one list, which take 0.1 s
_MIN_HEIGHT = 0.1  # of a triangle, over its longest side
_SHAPE_TOLERANCE = 0.06  # of a triangle's longest side
_MAX_ZOOM = 5.0  # between two frames
_WITNESSES = 14  # the stars around a triangle that must confirm it
_LOCAL_DISTORTION = 0.02  # of a witness's distance from its triangle
_SEEDS_PER_LIST = 4
_SHIFT_STARS = 12  # the brightest, among which a plain shift is looked for


class Pairs(NamedTuple):
    """The indices of the same stars in two lists."""

    source: np.ndarray
    target: np.ndarray


def propose_seeds(source: np.ndarray, target: np.ndarray, *, radius: float) -> Iterator[Pairs]:
    """Yield guesses for two (N, 2) lists of positions, which are sorted brightest first.

    Stars within `radius` pixels of their predicted place count as the same.
    """
    shortest = min(len(source), len(target))
    longest = max(len(source), len(target))
    if shortest >= 3:
        for length in _LIST_LENGTHS:
            yield from _match_triangles(source[:length], target[:length], radius)
            if length >= longest:
                break
    if shortest:
        yield _match_shift(source[:_SHIFT_STARS], target[:_SHIFT_STARS], radius)


def match_nearest(predicted: np.ndarray, target: np.ndarray, radius: float | np.ndarray) -> Pairs:
    """Pair each predicted position with the nearest target within `radius`, using each target once."""
    distances, nearest = KDTree(target).query(predicted)
    close = np.flatnonzero(distances < radius)
    close = close[np.argsort(distances[close])]
    _, first = np.unique(nearest[close], return_index=True)
    kept = np.sort(close[first])
    return Pairs(kept, nearest[kept])


def _match_shift(source: np.ndarray, target: np.ndarray, radius: float) -> Pairs:
    """The shift that brings the most stars together, for fields with too few for triangles."""
    shifts = (target[:, None] - source).reshape(-1, 2)
    votes = KDTree(shifts).query_ball_point(shifts, radius, return_length=True)
    return match_nearest(source + shifts[np.argmax(votes)], target, radius)


def _match_triangles(source: np.ndarray, target: np.ndarray, radius: float) -> Iterator[Pairs]:
    """Match triangles by their shape (Valdes et al. 1995), and rank them by the stars around them."""
    source_corners, source_shapes = _make_triangles(source)
    target_corners, target_shapes = _make_triangles(target)
    # A mirrored frame comes from another light path, such as a diagonal, or has the other row order.
    shapes = KDTree(to_points(np.concatenate([target_shapes, target_shapes.conj()])))
    distances, similar = shapes.query(
        to_points(source_shapes),
        k=int(np.clip(_MAX_TRIALS // len(source_shapes), 2, _SIMILAR_TRIANGLES)),
        distance_upper_bound=_SHAPE_TOLERANCE,
    )
    # A thin triangle says little of the direction across it.
    is_wide = np.abs(source_shapes.imag) > _MIN_HEIGHT
    triangles, ranks = np.nonzero(np.isfinite(distances) & is_wide[:, None])
    partner_corners = target_corners[similar[triangles, ranks] % len(target_shapes)]

    centres = to_points(source_corners.mean(axis=1))
    witnesses = KDTree(source).query(centres, k=min(_WITNESSES, len(source)))[1][triangles]
    # Each witness keeps its place relative to the triangle's sides, as under any affine map.
    first, second, _ = source_corners[triangles].T[:, :, None]
    relative = (to_complex(source)[witnesses] - first) / (second - first)
    shape = source_shapes[triangles, None]
    along_short = relative.imag / shape.imag
    along_long = relative.real - along_short * shape.real
    zooms = np.abs(np.diff(partner_corners[:, :2]) / (second - first))[:, 0]
    first, second, third = partner_corners.T[:, :, None]
    predicted = first + along_long * (second - first) + along_short * (third - first)
    tolerances = radius + _LOCAL_DISTORTION * np.abs(predicted - (first + second + third) / 3)
    predicted = to_points(predicted)

    misses = KDTree(target).query(predicted)[0]
    scores = np.maximum(1 - (misses / tolerances) ** 2, 0).sum(axis=1)
    scores[np.abs(np.log(zooms)) > np.log(_MAX_ZOOM)] = 0
    for best in np.argsort(-scores)[:_SEEDS_PER_LIST]:
        if scores[best] > 0:
            pairs = match_nearest(predicted[best], target, tolerances[best])
            yield Pairs(witnesses[best, pairs.source], pairs.target)


def _make_triangles(stars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of triangles of nearby stars, and their shapes, all as complex numbers.

    The longest side runs from the first corner to the second, and the shortest from the first to the third.
    The shape is the third corner's place if the others are put at 0 and 1.
    """
    count = min(_TRIANGLE_NEIGHBOURS, len(stars))
    nearby = KDTree(stars).query(stars, k=count)[1]
    choices = [(0, *others) for others in combinations(range(1, count), 2)]
    corners = np.unique(np.sort(nearby[:, choices].reshape(-1, 3), axis=1), axis=0)
    z = to_complex(stars)[corners]
    opposite_sides = np.abs(np.roll(z, 1, axis=1) - np.roll(z, 2, axis=1))
    order = np.argsort(opposite_sides, axis=1)[:, [1, 0, 2]]
    z = np.take_along_axis(z, order, axis=1)
    return z, (z[:, 2] - z[:, 0]) / (z[:, 1] - z[:, 0])
