"""The mix of simulated and real scenes that the networks learn from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from trailmask.core import Label, LabelledFrame
from trailmask.imaging import is_inside, line_length, resample_line
from trailmask.simulate import add_trail, augmented_scene, make_frame, simulated_scene

_BUSY_FRACTION = 0.03  # of simulated scenes, which are full of trails as a stack of a wide field is
_NOISE = 10  # of `make_frame`
_SHRUNK_FRACTION = 0.12  # of scenes, which stand for binned cameras and reduced pictures
_MIN_ZOOM = 0.45
_MIN_SIDE = 64  # pixels
_MIN_LENGTH = 12  # pixels; a trail that shrinks below this can't be told from a star


class SceneSource:
    """Draws scenes, simulated or made from real frames.

    Parameters
    ----------
    frames : sequence of `~trailmask.core.LabelledFrame`
        Those with trails and those without are drawn equally often.
    real_fraction : float
        The fraction of scenes that are made from `frames`.
    """

    def __init__(self, frames: Sequence[LabelledFrame], real_fraction: float) -> None:
        with_trails = [frame for frame in frames if frame.trails]
        clean = [frame for frame in frames if not frame.trails]
        self._groups = [group for group in (with_trails, clean) if group]
        self._real_fraction = real_fraction if frames else 0

    def draw(self, size: int, rng: np.random.Generator) -> LabelledFrame:
        """Draw a scene of at most `size` pixels on a side."""
        if rng.random() < self._real_fraction:
            group = self._groups[rng.integers(len(self._groups))]
            return augmented_scene(group[rng.integers(len(group))], size, rng)
        is_busy = rng.random() < _BUSY_FRACTION
        scene = _simulate_busy_sky(size, rng) if is_busy else simulated_scene(size, rng)
        if rng.random() < _SHRUNK_FRACTION:
            return resize_frame(scene, zoom=rng.uniform(_MIN_ZOOM, 0.75))
        return scene


def _simulate_busy_sky(size: int, rng: np.random.Generator) -> LabelledFrame:
    """Simulate many trails that cross each other, or that run side by side from edge to edge."""
    stars = rng.choice([0, 30, 400, 2000])
    seed = int(rng.integers(2**31))
    scene = LabelledFrame(make_frame((size, size), trails=0, stars=stars, seed=seed, field=seed).data)
    is_train = rng.random() < 0.3
    count = rng.integers(3, 8) if is_train else rng.integers(4, 5 + size // 40)
    angles = rng.uniform(0, np.pi, 1 if is_train else count) + np.zeros(count)
    fwhm = rng.uniform(2, 5)
    peaks = _NOISE * np.exp(rng.uniform(1, 6) + rng.uniform(0, 2.5) * rng.standard_normal(count)) + _NOISE
    for angle, peak in zip(angles, peaks):
        length = size * (3 if is_train else rng.uniform(0.3, 1.5))
        ends = (
            rng.uniform(0.1, 0.9, 2) * size + np.outer([-0.5, 0.5], [np.cos(angle), np.sin(angle)]) * length
        )
        add_trail(scene.data, ends, peak, fwhm=fwhm, power=rng.uniform(2.5, 20))
        points = resample_line(ends, step=1)
        # Parallel trails could be one aircraft or many satellites.
        kind = None if is_train else "satellite"
        scene.trails.append(Label(points[is_inside(points, scene.data.shape)][[0, -1]], fwhm, kind))
    np.minimum(scene.data, np.iinfo(np.uint16).max, out=scene.data)
    return scene


def resize_frame(frame: LabelledFrame, zoom: float) -> LabelledFrame:
    """Resample a frame and its labels to `zoom` times the size, unless that leaves it tiny."""
    if zoom == 1 or zoom * min(frame.data.shape) < _MIN_SIDE:
        return frame
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR

    def resize(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image.astype(np.float32), None, fx=zoom, fy=zoom, interpolation=interpolation)

    def scale(label: Label) -> Label:
        return replace(label, points=(label.points + 0.5) * zoom - 0.5, width=label.width * zoom)

    trails = [scale(label) for label in frame.trails]
    too_short = [label for label in trails if line_length(label.points) < _MIN_LENGTH]
    return replace(
        frame,
        data=resize(frame.data),
        trails=[label for label in trails if label not in too_short],
        ignore=[scale(label) for label in frame.ignore] + too_short,
        hidden=None if frame.hidden is None else resize(frame.hidden) > 0.5,
        colour=None if frame.colour is None else np.stack([resize(plane) for plane in frame.colour]),
    )
