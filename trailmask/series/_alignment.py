"""How one frame lies on the reference frame's grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from trailmask.core import Trails
from trailmask.imaging import resample_line

PointMap: TypeAlias = Callable[[np.ndarray], np.ndarray]  # of (N, 2) positions (x, y)

_INVERSE_ITERATIONS = 2  # each leaves about a thousandth of the error
_MAX_INVERSE_STEP = 2.0  # pixels; a larger one is far outside the stars, where neither map holds
_RESAMPLING_SPREAD = 3.0  # pixels by which debayering and resampling widen a trail
_TRAIL_STEP = 50.0  # pixels between the points of a moved trail, so that it can bend
_MAX_TRAIL_STEPS = 24


@dataclass(frozen=True, eq=False)
class Alignment:
    """The map between a frame and the reference.

    Attributes
    ----------
    to_frame : callable
        Takes (N, 2) positions (x, y) from the reference's pixels to the frame's.
    rough_inverse : callable
        Takes them back, to within a pixel.
    shape : tuple of int
        The reference's rows and columns.
    """

    to_frame: PointMap
    rough_inverse: PointMap
    shape: tuple[int, int]

    def to_reference(self, points: np.ndarray) -> np.ndarray:
        """Take (N, 2) positions from the frame's pixels to the reference's."""
        first_guess = self.rough_inverse(points)
        moved = first_guess
        for _ in range(_INVERSE_ITERATIONS):
            step = first_guess - self.rough_inverse(self.to_frame(moved))
            moved = moved + np.where(np.abs(step) < _MAX_INVERSE_STEP, step, 0)
        return moved

    @cached_property
    def pixel_area(self) -> float:
        """The area of the reference's central pixel, in the frame's pixels."""
        centre = np.array(self.shape[::-1]) / 2
        origin, *steps = self.to_frame(centre + np.array([[0, 0], [1, 0], [0, 1]]))
        return float(abs(np.linalg.det(np.array(steps) - origin)))

    def move(self, trails: Trails) -> Trails:
        """Return a frame's trails on the reference's grid, as wide as resampling spreads their light."""
        zoom = self.pixel_area**-0.5
        moved = []
        for trail in trails:
            line, added = trail.extend_to_edges(trail.width / 2)
            step = max(trail.length / _MAX_TRAIL_STEPS, _TRAIL_STEP)
            points = self.to_reference(resample_line(line, step))
            # The extra length takes the widths of the ends.
            along = np.linspace(-added[0], trail.length + added[1], len(trail.widths) + 2)
            widths = (trail.width_at(along) + _RESAMPLING_SPREAD) * zoom
            moved.append(replace(trail, points=points, widths=widths, shape=self.shape))
        return Trails(moved, self.shape)


def make_unmoved(shape: tuple[int, int]) -> Alignment:
    """Return the alignment of a frame that is on the reference's grid already."""
    return Alignment(np.asarray, np.asarray, shape)
