"""Frames with known trails, as the simulator makes them and as users label them."""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np

KINDS = ("satellite", "meteor", "aircraft")


@dataclass(frozen=True, eq=False)
class Label:
    """A known trail.

    Attributes
    ----------
    points : `~numpy.ndarray`
        (points, 2) 0-based x and y along its centre line.
    width : float
        In pixels.
    kind : str or None
        One of `KINDS`, or None if it is not known.
    """

    points: np.ndarray
    width: float
    kind: str | None = None


@dataclass(eq=False)
class LabelledFrame:
    """A frame with all of its trails.

    Attributes
    ----------
    data : `~numpy.ndarray`
        (rows, columns) float32 grey values, with NaN where there are no data.
    trails : list of `Label`
        Every trail that shows.
    ignore : list of `Label`
        Lines that count neither as trail nor as sky, except where one of `trails` lies on them.
    hidden : `~numpy.ndarray` or None
        (rows, columns) bool. True where something stands in front of the sky.
    name, setup : str
        The frame's file, and the camera and optics that took it.
    colour : `~numpy.ndarray` or None
        (3, rows, columns) float32 red, green and blue, whose mean is `data`. None in a grey frame.
    """

    data: np.ndarray
    trails: list[Label] = field(default_factory=list)
    ignore: list[Label] = field(default_factory=list)
    hidden: np.ndarray | None = None
    name: str = "simulated"
    setup: str = "simulated"
    colour: np.ndarray | None = None


def polygon_axis(polygon: np.ndarray) -> Label:
    """Reduce an outline to the long axis and the width of the smallest rectangle around it.

    `polygon` is (vertices, 2) x and y, in pixels.
    """
    corners = cv2.boxPoints(cv2.minAreaRect(np.array(polygon, np.float32))).astype(float)
    sides = np.hypot(*(corners[1:3] - corners[:2]).T)
    if sides[0] > sides[1]:
        corners = np.roll(corners, shift=1, axis=0)  # so that a short side comes first
    axis = np.array([corners[:2].mean(axis=0), corners[2:].mean(axis=0)])
    return Label(axis, width=float(np.hypot(*(corners[0] - corners[1]))))
