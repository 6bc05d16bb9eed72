"""Things that stand against the sky: buildings, beams, masts, wires and trees."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.simulate._canvas import Canvas, blur, unit_vector

_SUBPIXEL_BITS = 4  # of the fixed-point coordinates that OpenCV draws with


class _Sketch:
    """Opaque shapes, each with its own shade, in coordinates that stand on one edge of the frame.

    Points are (sideways, upwards) in pixels from a random foot on that edge.
    """

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._opacity = np.zeros(canvas.shape, np.uint8)
        self._light = np.zeros(canvas.shape, np.uint8)
        upwards = canvas.axis_angle() + canvas.rng.normal(0, canvas.rng.choice([0.03, 0.5]))
        self._axes = np.array([unit_vector(upwards + np.pi / 2), unit_vector(upwards)])
        self._foot = np.array(canvas.shape[::-1]) / 2
        self._foot += canvas.size * np.array([canvas.uniform(-0.45, 0.45), -0.55]) @ self._axes

    def _to_pixels(self, points: np.ndarray | list) -> list[np.ndarray]:
        return [np.rint((self._foot + np.array(points) @ self._axes) * 2**_SUBPIXEL_BITS).astype(np.int32)]

    def stroke(self, points: np.ndarray | list, *, width: float, shade: float) -> None:
        """Draw a line. `shade` runs from 0 for unlit to 1 for fully lit."""
        pixels = self._to_pixels(points)
        for image, value in [(self._opacity, 255), (self._light, 255 * shade)]:
            cv2.polylines(image, pixels, False, value, max(1, round(width)), cv2.LINE_AA, _SUBPIXEL_BITS)

    def fill(self, points: np.ndarray | list, *, shade: float) -> None:
        pixels = self._to_pixels(points)
        for image, value in [(self._opacity, 255), (self._light, 255 * shade)]:
            cv2.fillPoly(image, pixels, value, cv2.LINE_AA, _SUBPIXEL_BITS)

    def finish(self, *, lit: bool) -> None:
        """Put the shapes in front of the sky, as silhouettes or unevenly lit."""
        canvas = self._canvas
        fwhm = canvas.fwhm * canvas.log_uniform(0.6, 2.5)
        darkness = canvas.log_uniform(3, 80)
        canvas.cover(blur(self._opacity / np.float32(255), fwhm), -darkness)
        if lit:
            light = self._light * np.float32((darkness + canvas.log_uniform(3, 150)) / 255)
            unevenness = canvas.rng.normal(0, canvas.uniform(0.1, 0.6), (canvas.count(3, 30),) * 2)
            light *= cv2.resize(np.exp(unevenness, dtype=np.float32), canvas.shape[::-1])
            canvas.image += blur(light, fwhm)


def add_buildings(canvas: Canvas) -> None:
    """Add walls and roofs, with lit eaves, ribs and rows of windows."""
    sketch = _Sketch(canvas)
    for _ in range(canvas.count(1, 4)):
        left = canvas.size * canvas.uniform(-0.5, 0.1)
        right = left + canvas.size * canvas.log_uniform(0.15, 0.9)
        height = canvas.size * canvas.uniform(0.2, 0.75)
        eaves = np.array([[left, height], [right, height + (right - left) * canvas.rng.normal(0, 0.25)]])
        sketch.fill([[left, -canvas.size], *eaves, [right, -canvas.size]], shade=canvas.uniform(0, 0.5))
        if canvas.chance(0.6):
            sketch.stroke(eaves, width=canvas.count(1, 5), shade=canvas.uniform(0.4, 1))
        spacing = canvas.log_uniform(7, 60)
        windows = canvas.chance(0.4)
        for storey in range(1, canvas.count(3, 12)):
            ledge = eaves - [0, storey * spacing]
            if not windows:
                sketch.stroke(ledge, width=canvas.count(1, 4), shade=canvas.uniform(0, 1))
                continue
            for window in np.linspace(ledge[0], ledge[1], min(int((right - left) / spacing), 20) + 2)[1:-1]:
                sketch.stroke(
                    [window, window + [spacing / 4, 0]], width=spacing / 4, shade=canvas.uniform(0, 1)
                )
    sketch.finish(lit=canvas.chance(0.8))


def add_beams(canvas: Canvas) -> None:
    """Add the joists of a roof or a gantry near the camera: wide, with lit faces and glinting edges."""
    sketch = _Sketch(canvas)
    slope = canvas.rng.normal(0, 0.5)
    height = canvas.size * canvas.uniform(0.15, 0.6)
    for _ in range(canvas.count(1, 8)):
        slope += canvas.rng.normal(0, 0.03)
        width = canvas.log_uniform(max(6, 3 * canvas.fwhm), 50)
        ends = np.outer([-1.5, 1.5], [1, slope]) * canvas.size + [0, height]
        # A lit face always has an unlit one beside it, which no trail has.
        sketch.stroke(ends, width=width, shade=0)
        face = canvas.uniform(0.1, 0.6) * width
        sketch.stroke(
            ends + [0, canvas.sign() * (width - face) / 2], width=face, shade=canvas.uniform(0.3, 1)
        )
        for _ in range(canvas.rng.integers(4)):
            joint = ends[0] + canvas.uniform(0.35, 0.65) * (ends[1] - ends[0])
            foot = joint + canvas.size * np.array([slope + canvas.rng.normal(0, 0.3), -1])
            sketch.stroke([joint, foot], width=width * canvas.uniform(0.2, 1), shade=canvas.uniform(0, 1))
        height -= width * canvas.uniform(0.9, 3)
    sketch.finish(lit=canvas.chance(0.8))


def add_masts(canvas: Canvas) -> None:
    """Add poles, aerials and lattice towers, some with guy ropes."""
    sketch = _Sketch(canvas)
    for _ in range(canvas.count(1, 3)):
        foot = canvas.size * np.array([canvas.uniform(-0.2, 0.2), -0.1])
        top = foot + canvas.size * np.array([canvas.rng.normal(0, 0.04), canvas.uniform(0.25, 0.9)])
        width = canvas.count(1, 7)
        shade = canvas.uniform(0.5, 1)
        base = np.array([canvas.log_uniform(5, 40), 0])
        if canvas.chance(0.35):
            sketch.stroke([foot - base, top, foot + base], width=width / 2, shade=shade)
            heights = np.linspace(0, 1, canvas.count(8, 30))[:, None]
            sides = (-1) ** np.arange(len(heights))[:, None]
            sketch.stroke(foot + heights * (top - foot) + sides * (1 - heights) * base, width=1, shade=shade)
        else:
            sketch.stroke([foot, top], width=width, shade=shade)
        for height in [1, *canvas.rng.uniform(0.5, 1, canvas.count(1, 6))]:
            joint = foot + height * (top - foot)
            arm = canvas.log_uniform(5, 40) * unit_vector(canvas.rng.normal(0, 0.3))
            sketch.stroke([joint - arm, joint + arm], width=width * canvas.uniform(0.4, 1), shade=shade)
        if canvas.chance(0.3):
            sketch.stroke(
                [foot - 8 * base, top, foot + 8 * base], width=1, shade=shade * canvas.uniform(0.3, 1)
            )
    sketch.finish(lit=canvas.chance(0.55))


def add_wires(canvas: Canvas) -> None:
    """Add cables that sag from a pole. The sky between two dark ones looks like a bright line."""
    sketch = _Sketch(canvas)
    top = np.array([0, canvas.size * canvas.uniform(0.3, 0.9)])
    sketch.stroke([[0, -canvas.size], top], width=canvas.count(4, 14), shade=canvas.uniform(0.2, 1))
    spacing = canvas.log_uniform(4, 40)
    phase = np.linspace(0, 1, 40)[:, None]
    for side in (-1, 1):
        span = canvas.size * np.array([side * canvas.uniform(1, 2), canvas.rng.normal(0, 0.4)])
        for wire in range(canvas.count(2, 5)):
            sag = 4 * phase * (1 - phase) * [0, canvas.size * canvas.uniform(0.08, 0.12)]
            points = top - [0, wire * spacing] + phase * span - sag
            sketch.stroke(points, width=canvas.count(1, 3), shade=canvas.uniform(0.4, 1))
    sketch.finish(lit=canvas.chance(0.3))


def add_trees(canvas: Canvas) -> None:
    """Add a bare tree, whose branches fork and thin out."""
    sketch = _Sketch(canvas)
    # Each branch is its start, its angle, and its size as a fraction of the trunk's.
    branches = [(np.zeros(2), np.pi / 2 + canvas.rng.normal(0, 0.3), 1.0)]
    trunk_length = canvas.size * canvas.uniform(0.1, 0.3)
    trunk_width = canvas.log_uniform(3, 16)
    for _ in range(canvas.count(15, 120)):
        start, angle, size = branches.pop(0)
        headings = angle + canvas.rng.normal(0, 0.12, 3).cumsum()
        points = start + np.cumsum(unit_vector(headings).T, axis=0) * trunk_length * size / 3
        sketch.stroke([start, *points], width=trunk_width * size**2, shade=canvas.uniform(0.3, 1))
        branches.append((points[-1], headings[-1] + canvas.rng.normal(0, 0.2), size * 0.85))
        branches.append(
            (points[canvas.rng.integers(3)], angle + canvas.sign() * canvas.uniform(0.4, 1), size * 0.7)
        )
    sketch.finish(lit=canvas.chance(0.45))
