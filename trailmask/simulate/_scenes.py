"""Whole random scenes for training, on simulated or real backgrounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from trailmask.core import Label, LabelledFrame
from trailmask.imaging import BinnedImage, is_inside, line_length, resample_line
from trailmask.simulate import _camera, _foreground, _sky
from trailmask.simulate._canvas import Canvas
from trailmask.simulate._trails import add_random_trail

Effects = dict[Callable[[Canvas], None], float]  # what may be drawn, with its probability

SKY: Effects = {
    _sky.add_nebula: 0.4,
    _sky.add_galaxies: 0.3,
    _sky.add_cluster: 0.12,
    _sky.add_bright_stars: 0.35,
    _sky.add_reflections: 0.08,
    _sky.add_wisps: 0.14,
}
FOREGROUND: Effects = {
    _foreground.add_clouds: 0.08,
    _foreground.add_structures: 0.08,
    _foreground.add_horizon: 0.14,
    _foreground.add_fisheye_rim: 0.1,
    _camera.add_vignette: 0.15,
}
DETECTOR: Effects = {
    _camera.add_cosmic_rays: 0.35,
    _camera.add_bad_columns: 0.25,
    _camera.add_readout_pattern: 0.25,
    _camera.add_flat_field: 0.12,
    _camera.add_smears: 0.2,
    _camera.add_seam: 0.06,
    _camera.add_border: 0.2,
    _foreground.add_overlay: 0.05,
}


def simulated_scene(size: int, rng: np.random.Generator) -> LabelledFrame:
    """A square frame from an imaginary camera, with a few trails and many lookalikes."""
    canvas = Canvas(np.zeros((size, size), np.float32), float(np.clip(rng.lognormal(1, 0.5), 1.2, 10)), rng)
    truth = LabelledFrame(canvas.image)
    trailed = canvas.log_uniform(3, 70) if canvas.chance(0.2) else 0
    density = canvas.log_uniform(4e-4, 0.12) / (canvas.fwhm * (canvas.fwhm + trailed))
    _sky.add_stars(canvas, trailed, max(density, 1e-4))
    _add_gradient(canvas, 8)
    # The faintest trails can only be learned on a quiet sky, and need a large one.
    quiet = canvas.chance(0.15 if size < 1000 else 0.6)
    rate = 0.3 if quiet else 1
    _apply(canvas, SKY, rate)
    for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4]) + size // 700):
        add_random_trail(canvas, truth, faint=quiet and canvas.chance(0.7))
    _apply(canvas, FOREGROUND, rate)
    _camera.add_noise(canvas)
    _apply(canvas, DETECTOR, rate)
    if canvas.chance(0.4 * rate):
        _camera.develop(canvas)
    elif canvas.chance(0.5):
        np.minimum(canvas.image, canvas.log_uniform(60, 5000), out=canvas.image)
    scene = replace(truth, data=canvas.image, hidden=canvas.hidden)
    return _transposed(scene) if canvas.chance(0.5) else scene


def augmented_scene(frame: LabelledFrame, size: int, rng: np.random.Generator) -> LabelledFrame:
    """A turned, scaled and noisier part of a real frame, at most `size` square, with implanted trails."""
    scene = _random_view(frame, size, rng)
    if rng.random() < 0.1:
        # In a negative, branches and masts stand for lit ones.
        scene = LabelledFrame(-scene.data, [], scene.ignore + scene.trails)
    noise = BinnedImage(scene.data, 1).background_rms
    typical = np.median(noise)
    image = (scene.data - np.nanmedian(scene.data[::8, ::8])) / typical
    canvas = Canvas(image, float(np.clip(rng.lognormal(0.9, 0.4), 1.2, 7)), rng)
    added = (
        canvas.log_uniform(0.3, 1 if frame.trails else 8)
        if canvas.chance(0.25 if frame.trails else 0.5)
        else 0
    )
    canvas.image /= np.hypot(1, added)
    noise = np.hypot(noise / typical, added) / np.hypot(1, added)
    white = np.nanmax(canvas.image)
    _add_gradient(canvas, 3)
    if not frame.trails and canvas.chance(0.3):
        _sky.add_stars(canvas, density=canvas.log_uniform(1e-3, 0.03) / canvas.fwhm**2)
    for _ in range(rng.choice([0, 1, 1] if frame.trails else [0, 1, 2, 2])):
        add_random_trail(canvas, scene, noise, faint=canvas.chance(0.15))
    if added:
        _camera.add_noise(canvas, added / np.hypot(1, added))
    _apply(canvas, DETECTOR, 0.2)
    np.minimum(canvas.image, max(white, 40), out=canvas.image)
    if canvas.chance(0.2):
        _camera.develop(canvas)
    return replace(scene, data=canvas.image, hidden=canvas.hidden)


def _apply(canvas: Canvas, effects: Effects, rate: float = 1.0) -> None:
    for effect, probability in effects.items():
        if canvas.chance(probability * rate):
            effect(canvas)


def _add_gradient(canvas: Canvas, most: float) -> None:
    for axis in (canvas.x, canvas.y):
        canvas.image += canvas.sign() * canvas.log_uniform(0.1, most) * (2 * axis / axis.size - 1)


def _transposed(scene: LabelledFrame) -> LabelledFrame:
    return LabelledFrame(
        np.ascontiguousarray(scene.data.T),
        [replace(label, points=label.points[:, ::-1]) for label in scene.trails],
        [replace(label, points=label.points[:, ::-1]) for label in scene.ignore],
        None if scene.hidden is None else scene.hidden.T,
    )


def _random_view(frame: LabelledFrame, size: int, rng: np.random.Generator) -> LabelledFrame:
    """The largest view, up to `size`, that a random turn, flip and zoom leave inside the frame."""
    data, zoom = frame.data, 1.0
    if rng.random() < 0.5:
        zoom = max(float(np.exp(rng.uniform(-0.9, 0.4))), min(1, 256 / min(data.shape)))
    angle = rng.integers(4) * np.pi / 2 + (rng.uniform(0, np.pi / 2) if rng.random() < 0.4 else 0)
    cos, sin = np.cos(angle), np.sin(angle)
    side = min(size, int(min(data.shape) * zoom / (abs(cos) + abs(sin)) + 1e-6))
    half = min((side - 1) * (abs(cos) + abs(sin)) / zoom, min(data.shape) - 1) / 2
    last = np.array(data.shape[::-1]) - 1
    centre = rng.uniform(half, last - half)
    if frame.trails and rng.random() < 0.7:
        on_trail = rng.choice(resample_line(frame.trails[rng.integers(len(frame.trails))].points, 20))
        centre = np.clip(on_trail + rng.uniform(-half, half, 2) / 2, half, last - half)
    turn = zoom * np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1]
    shift = np.rint((side - 1) / 2 - turn @ centre)
    if zoom < 0.8:
        data = cv2.GaussianBlur(data, (0, 0), 0.35 / zoom)
    view = cv2.warpAffine(data, np.c_[turn, shift], (side, side), borderMode=cv2.BORDER_REPLICATE)

    def moved(labels: list[Label]) -> list[Label]:
        return [replace(one, points=one.points @ turn.T + shift, width=one.width * zoom) for one in labels]

    scene = LabelledFrame(view, [], moved(frame.ignore), name=frame.name, setup=frame.setup)
    for label in moved(frame.trails):
        points = resample_line(label.points, 4)
        points = points[is_inside(points, view.shape)]
        if len(points) > 1 and line_length(points) >= 18:
            scene.trails.append(replace(label, points=resample_line(points, line_length(points) / 8)))
        else:
            scene.ignore.append(replace(label, width=2 * label.width))
    return scene
