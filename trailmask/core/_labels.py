"""Frames with known trails, as the simulator makes them and as users label them."""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np

KINDS = ("satellite", "meteor", "aircraft")


@dataclass(frozen=True, eq=False)
class Label:
    """A known trail: its centre line as (x, y) rows, its width in pixels and, if known, its kind."""

    points: np.ndarray
    width: float
    kind: str | None = None


@dataclass(eq=False)
class LabelledFrame:
    """A grey float32 frame with all of its trails.

    `ignore` holds lines that count neither as trail nor as sky. `hidden` marks pixels where something
    stands in front of the sky. `colour` holds the red, green and blue planes of a colour frame as a
    (3, rows, columns) float32 array, whose mean is `data`.
    """

    data: np.ndarray
    trails: list[Label] = field(default_factory=list)
    ignore: list[Label] = field(default_factory=list)
    hidden: np.ndarray | None = None
    name: str = "simulated"
    setup: str = "simulated"
    colour: np.ndarray | None = None


def polygon_axis(polygon: np.ndarray) -> Label:
    """The long axis and the width of the smallest rectangle around a polygon."""
    corners = cv2.boxPoints(cv2.minAreaRect(np.array(polygon, np.float32))).astype(float)
    if np.hypot(*(corners[0] - corners[1])) > np.hypot(*(corners[1] - corners[2])):
        corners = np.roll(corners, 1, axis=0)
    axis = np.array([corners[:2].mean(axis=0), corners[2:].mean(axis=0)])
    return Label(axis, float(np.hypot(*(corners[0] - corners[1]))))
