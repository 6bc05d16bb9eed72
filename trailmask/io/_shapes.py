"""One shape of a region file, in pixels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

ANNOTATIONS = ("text", "compass")  # shapes that mark no pixels

_ELLIPSE_VERTICES = 72  # the polygon is then within 0.1% of the radius
_MAX_COORDINATE = 1e6  # pixels: far outside any frame, and yet cheap to trace a line to


@dataclass(frozen=True, eq=False)
class Shape:
    """A line or an area that somebody drew.

    Parameters
    ----------
    name : {"line", "polygon", "circle"}
    points : (N, 2) ndarray
        The vertices (x, y), counted from 0.
    tags : dict
        As from `parse_tags`.
    is_excluded : bool
        Whether it takes away what it covers.
    is_on_sky : bool
        Whether it was given in sky coordinates.
    """

    name: str
    points: np.ndarray
    tags: dict[str, str]
    is_excluded: bool = False
    is_on_sky: bool = False

    def __post_init__(self) -> None:
        if not (np.abs(self.points) < _MAX_COORDINATE).all():
            raise ValueError("a shape lies nowhere near the frame")
        if self.name == "circle" and not self.is_excluded:
            raise ValueError("got a circle; draw trails as lines, boxes or polygons")


def parse_tags(tags: Iterable[str]) -> dict[str, str]:
    """Turn tags such as ``Width = 6`` and ``ignore`` into ``{"width": "6", "ignore": ""}``."""
    parsed = {}
    for tag in tags:
        key, _, value = tag.lower().replace(" ", "").partition("=")
        parsed[key] = value
    return parsed


def make_box(centre: np.ndarray, size: tuple[float, float], direction: np.ndarray) -> np.ndarray:
    """Find the (4, 2) corners of a box, whose first side lies along the unit vector `direction`."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return _place(corners, centre, size, direction)


def make_ellipse(centre: np.ndarray, size: tuple[float, float], direction: np.ndarray) -> np.ndarray:
    """Find the vertices of the ellipse inside the box that `make_box` would give."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    return _place(np.column_stack([np.cos(angles), np.sin(angles)]), centre, size, direction)


def _place(
    unit_points: np.ndarray, centre: np.ndarray, size: tuple[float, float], direction: np.ndarray
) -> np.ndarray:
    cosine, sine = direction
    return centre + (unit_points * size / 2) @ np.array([[cosine, sine], [-sine, cosine]])
