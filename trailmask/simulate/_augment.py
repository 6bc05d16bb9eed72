"""Training scenes made of real pixels."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from trailmask.core import LabelledFrame
from trailmask.imaging import BinnedImage, resample_line
from trailmask.simulate import _processing, _sensor, _sky, _stars
from trailmask.simulate._cameras import PHOTO, TELESCOPE, VIDEO, apply_effects
from trailmask.simulate._canvas import Canvas, blur
from trailmask.simulate._scenes import simulate_camera
from trailmask.simulate._trails import add_random_trail
from trailmask.simulate._truth import finish_scene, transform_labels

_MIN_SIDE = 256  # pixels. A frame is not shrunk below this.


def augmented_scene(frame: LabelledFrame, size: int, rng: np.random.Generator) -> LabelledFrame:
    """Turn, scale, stretch and degrade a part of a real frame, and implant trails in it.

    At times only the light of the frame's trails is kept, and is put on a simulated sky.

    Parameters
    ----------
    frame : `~trailmask.core.LabelledFrame`
        A real frame with all of its trails labelled. It is not changed.
    size : int
        The largest number of rows and of columns. A small frame gives a smaller scene.
    rng : `~numpy.random.Generator`
        Decides everything in the scene.

    Returns
    -------
    `~trailmask.core.LabelledFrame`
        A square scene as `simulated_scene` gives it, with the real trails that still show and the implants.

    Examples
    --------
    >>> import numpy as np
    >>> from trailmask.core import LabelledFrame
    >>> from trailmask.simulate import augmented_scene, make_frame
    >>> sky = LabelledFrame(make_frame(trails=0).data)
    >>> augmented_scene(sky, 128, np.random.default_rng(0)).data.shape
    (128, 128)
    """
    canvas, truth = _sample_view(frame, size, rng)
    if canvas.chance(0.08):
        # In a negative, branches and masts stand for lit ones.
        canvas.set_colour_planes(-canvas.colour_planes())
        truth.ignore += truth.trails
        truth.trails = []
    noise = _normalise(canvas)
    camera = (TELESCOPE, PHOTO, PHOTO, VIDEO)[rng.integers(4)]
    if truth.trails and canvas.chance(0.12):
        scene = simulate_camera(camera, canvas.size, rng, implant=_extract_trails(canvas, truth))
        return replace(scene, name=frame.name, setup=frame.setup)
    if canvas.chance(0.25):
        noise = _restretch(canvas)
    white = max(float(np.nanmax(canvas.image)), 40)

    # Real trails are often faint, and must not drown.
    added_noise = 0.0
    if canvas.chance(0.25 if frame.trails else 0.45):
        added_noise = canvas.log_uniform(0.3, 1 if frame.trails else 8)
    noise = np.hypot(noise, added_noise)
    total_noise = float(np.hypot(1, added_noise))
    _scale(canvas, 1 / total_noise)

    _sky.add_gradient(canvas, max_amplitude=3)
    if not frame.trails and canvas.chance(0.25):
        _stars.add_stars(canvas, density=canvas.log_uniform(1e-3, 0.03) / canvas.fwhm**2)
    for _ in range(rng.choice([0, 1, 1] if frame.trails else [0, 1, 2, 2])):
        add_random_trail(canvas, truth, camera.trails, noise=noise / total_noise, faint=canvas.chance(0.15))
    if added_noise:
        _sensor.add_noise(canvas, level=added_noise / total_noise)
    apply_effects(canvas, camera.sensor, rate=0.25)
    _processing.saturate(canvas, level=max(white / total_noise, 40))
    if canvas.chance(0.22):
        _processing.develop(canvas)
        _processing.encode(canvas)
    return finish_scene(canvas, truth)


def _extract_trails(canvas: Canvas, truth: LabelledFrame) -> LabelledFrame:
    """The light of a view's real trails without their sky, dimmed so that their own noise won't show."""
    near_trail = np.zeros(canvas.shape, np.uint8)
    for label in truth.trails:
        thickness = round(1.5 * label.width) + 3
        cv2.polylines(near_trail, [np.rint(label.points).astype(np.int32)], False, 1, thickness)
    weight = canvas.uniform(0.25, 0.6) * blur(near_trail.astype(np.float32), fwhm=3)
    planes = np.nan_to_num(canvas.colour_planes())
    for plane in planes:
        # The median of 5 by 5 cells, each wider than a trail, passes under it.
        cell = max(label.width for label in truth.trails) + 2
        cells = int(canvas.size / cell) + 1
        sky = cv2.medianBlur(cv2.resize(plane, (cells, cells), interpolation=cv2.INTER_AREA), ksize=5)
        plane -= cv2.resize(sky, canvas.shape[::-1])
    # A branch in front of the trail must not come along as a dark mark.
    light = weight * np.maximum(planes, -2)
    return LabelledFrame(light.mean(axis=0), truth.trails, colour=light if len(light) == 3 else None)


def _scale(canvas: Canvas, factor: float) -> None:
    canvas.image *= factor
    if canvas.chroma is not None:
        canvas.chroma *= factor


def _normalise(canvas: Canvas) -> np.ndarray:
    """Put the sky at 0 and its median noise at 1, and return a coarse map of the noise."""
    noise = BinnedImage(canvas.image, 1).background_rms
    median_noise = float(np.median(noise))
    canvas.image -= np.nanmedian(canvas.image[::8, ::8])
    if canvas.chroma is not None:
        canvas.chroma -= np.nanmedian(canvas.chroma[:, ::8, ::8], axis=(1, 2), keepdims=True)
    _scale(canvas, 1 / median_noise)
    return noise / median_noise


def _restretch(canvas: Canvas) -> np.ndarray:
    """Compress or expand the highlights, as another tone curve would, and return the new noise map."""
    knee = canvas.log_uniform(3, 50)
    gain = (1 + np.abs(canvas.image) / knee) ** canvas.uniform(-0.7, 0.7)
    canvas.image *= gain
    if canvas.chroma is not None:
        canvas.chroma *= gain
    return _normalise(canvas)


def _sample_view(frame: LabelledFrame, size: int, rng: np.random.Generator) -> tuple[Canvas, LabelledFrame]:
    """The largest view, up to `size`, that a random turn, flip and zoom leave inside the frame."""
    shortest_side = min(frame.data.shape)
    zoom = 1.0
    if rng.random() < 0.6:
        zoom = max(float(np.exp(rng.uniform(-1.3, 0.6))), min(1, _MIN_SIDE / shortest_side))
    angle = rng.integers(4) * np.pi / 2
    if rng.random() < 0.4:
        angle += rng.uniform(0, np.pi / 2)
    cos = np.cos(angle)
    sin = np.sin(angle)
    footprint = (abs(cos) + abs(sin)) / zoom  # the frame's pixels that each pixel of the view's side needs
    side = min(size, int(shortest_side / footprint + 1e-6))
    half = min((side - 1) * footprint, shortest_side - 1) / 2
    last = np.array(frame.data.shape[::-1]) - 1
    centre = rng.uniform(half, last - half)
    if frame.trails and rng.random() < 0.7:
        label = frame.trails[rng.integers(len(frame.trails))]
        on_trail = rng.choice(resample_line(label.points, 20))
        centre = np.clip(on_trail + rng.uniform(-half, half, 2) / 2, half, last - half)
    rotation = zoom * np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1]
    # A whole shift leaves the noise uncorrelated when the view is neither turned nor zoomed.
    matrix = np.column_stack([rotation, np.rint((side - 1) / 2 - rotation @ centre)])

    planes = frame.data[None]
    if frame.colour is not None and rng.random() < 0.7:
        planes = frame.colour
    views = np.stack([_warp(plane, matrix, zoom=zoom, side=side) for plane in planes])
    canvas = Canvas(views[0], float(np.clip(rng.lognormal(0.85, 0.4), 1.1, 7)), rng)
    canvas.set_colour_planes(views)
    trails = transform_labels(frame.trails, matrix)
    return canvas, replace(frame, trails=trails, ignore=transform_labels(frame.ignore, matrix))


def _warp(image: np.ndarray, matrix: np.ndarray, *, zoom: float, side: int) -> np.ndarray:
    if zoom < 0.8:
        # Smooth against aliasing, but only the part that the view needs.
        corners = np.array([[0, 0, 1], [0, side, 1], [side, 0, 1], [side, side, 1]])
        corners = corners @ cv2.invertAffineTransform(matrix).T
        left, top = np.maximum(corners.min(axis=0) - 2, 0).astype(int)
        right, bottom = (corners.max(axis=0) + 2).astype(int)
        image = cv2.GaussianBlur(image[top:bottom, left:right], (0, 0), 0.35 / zoom)
        matrix = np.column_stack([matrix[:, :2], matrix @ [left, top, 1]])
    return cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
