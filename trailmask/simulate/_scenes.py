"""Whole random scenes for training, from the sky through the optics to the saved frame."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from trailmask.core import LabelledFrame
from trailmask.simulate import _processing, _sensor, _sky, _stars
from trailmask.simulate._cameras import PHOTO, TELESCOPE, VIDEO, Camera, apply_effects
from trailmask.simulate._canvas import Canvas
from trailmask.simulate._tracks import TrailMix
from trailmask.simulate._trails import add_random_trail
from trailmask.simulate._truth import finish_scene, transform_labels

_CAMERAS = (TELESCOPE, PHOTO, VIDEO)
_CAMERA_PROBABILITIES = (0.37, 0.4, 0.23)
_QUIET_RATE = 0.25  # of the effects on a quiet sky, relative to their usual probabilities
_TRANSPOSE = np.array([[0.0, 1, 0], [1, 0, 0]])


def simulated_scene(size: int, rng: np.random.Generator) -> LabelledFrame:
    """Simulate a frame from an imaginary camera, with a few trails and many lookalikes.

    Parameters
    ----------
    size : int
        The number of rows and of columns.
    rng : `~numpy.random.Generator`
        Decides everything in the scene.

    Returns
    -------
    `~trailmask.core.LabelledFrame`
        In arbitrary units, and with NaN where there are no data. Every trail in ``trails`` shows in the
        pixels, and its kind is None unless its appearance gives the kind away.

    Examples
    --------
    >>> import numpy as np
    >>> from trailmask.simulate import simulated_scene
    >>> simulated_scene(256, np.random.default_rng(0)).data.shape
    (256, 256)
    """
    # The faintest trails can only be learned on a quiet sky, and need a large one.
    if rng.random() < (0.14 if size < 1000 else 0.55):
        return simulate_camera(TELESCOPE, size, rng, quiet=True)
    return simulate_camera(_CAMERAS[rng.choice(len(_CAMERAS), p=_CAMERA_PROBABILITIES)], size, rng)


def simulate_camera(
    camera: Camera,
    size: int,
    rng: np.random.Generator,
    *,
    quiet: bool = False,
    implant: LabelledFrame | None = None,
) -> LabelledFrame:
    """Simulate a scene from one type of camera.

    A `quiet` scene has few lookalikes, and faint trails. `implant` is a frame of the same size that holds
    only the light of some trails, in units of the scene's noise. It is added before the camera.
    """
    rate = _QUIET_RATE if quiet else 1.0
    developed = rng.random() < camera.developed * rate
    sensor_size = size
    if developed and implant is None and rng.random() < camera.resized:
        sensor_size = round(size * rng.uniform(0.5, 1.3))
    fwhm = float(np.clip(camera.fwhm * rng.lognormal(0, 0.45), 1.1, 10))
    canvas = Canvas(np.zeros((sensor_size, sensor_size), np.float32), fwhm, rng)
    truth = LabelledFrame(canvas.image)

    arcs = _add_sky(canvas, camera, rate=rate)
    count = rng.choice([0, 1, 2, 2, 3, 3, 4]) + size // 700
    if camera is VIDEO:
        _add_video_trails(canvas, truth, camera.trails, count=count)
    else:
        for _ in range(count):
            add_random_trail(canvas, truth, camera.trails, faint=quiet and canvas.chance(0.7))
    if implant is not None:
        _add_implant(canvas, truth, implant)
    if arcs is not None:
        # These stay among the ignored lines.
        truth.trails = [label for label in truth.trails if not arcs.could_include(label.points)]
    apply_effects(canvas, camera.foreground, rate=rate)
    _sensor.add_noise(canvas, peak_hold=camera is VIDEO)
    apply_effects(canvas, camera.sensor, rate=rate)

    if developed:
        _processing.develop(canvas, video=camera is VIDEO)
        if sensor_size != size:
            canvas = _processing.resize(canvas, size=size)
            zoom = size / sensor_size
            _transform_truth(truth, np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2]]))
        _processing.encode(canvas)
    elif canvas.chance(0.6):
        _processing.saturate(canvas, level=canvas.log_uniform(40, 5000))
    if canvas.chance(0.5):
        canvas = _transpose(canvas)
        _transform_truth(truth, _TRANSPOSE)
    return finish_scene(canvas, truth)


def _add_sky(canvas: Canvas, camera: Camera, *, rate: float) -> _stars.StarArcs | None:
    arcs = None
    if canvas.chance(camera.colour * rate):
        canvas.chroma = np.zeros((2, *canvas.shape), np.float32)
    if canvas.chance(camera.trailed):
        arcs = _stars.add_star_arcs(canvas, length=min(canvas.log_uniform(*camera.arc_length), canvas.size))
    else:
        _stars.add_stars(canvas, density=canvas.log_uniform(*camera.star_filling) / canvas.fwhm**2)
        if canvas.chroma is not None:
            _tint_stars(canvas, canvas.chroma)
    apply_effects(canvas, camera.sky, rate=rate)
    _sky.add_gradient(canvas, max_amplitude=8 if camera is TELESCOPE else 20)
    return arcs


def _tint_stars(canvas: Canvas, chroma: np.ndarray) -> None:
    """Make stars redder or bluer by their position, which is cheaper than drawing each in colour."""
    cells = int(canvas.size / canvas.fwhm / 5) + 2
    redness = cv2.resize(0.25 * canvas.rng.standard_normal((cells, cells), np.float32), canvas.shape[::-1])
    chroma[0] = redness * canvas.image
    chroma[1] = -chroma[0]


def _add_video_trails(canvas: Canvas, truth: LabelledFrame, mix: TrailMix, *, count: int) -> None:
    """Add trails as the maximum over video frames shows them: grainy, and cut off below a threshold."""
    mix = replace(mix, interlaced=canvas.chance(0.45), threshold=canvas.uniform(0.3, 3))
    moving = canvas.blank()
    moving.chroma = canvas.chroma
    for _ in range(count):
        add_random_trail(moving, truth, mix)
    lit = moving.image > mix.threshold / 2
    # A single frame is noisier than the maximum of many.
    light = moving.image[lit] - mix.threshold + canvas.rng.normal(0, mix.threshold / 2, lit.sum())
    canvas.image[lit] += np.maximum(light, 0)


def _add_implant(canvas: Canvas, truth: LabelledFrame, implant: LabelledFrame) -> None:
    canvas.image += implant.data
    if canvas.chroma is not None and implant.colour is not None:
        canvas.chroma += implant.colour[::2] - implant.data
    truth.trails += implant.trails
    truth.ignore += implant.ignore + implant.trails


def _transform_truth(truth: LabelledFrame, matrix: np.ndarray) -> None:
    truth.trails = transform_labels(truth.trails, matrix)
    truth.ignore = transform_labels(truth.ignore, matrix)


def _transpose(canvas: Canvas) -> Canvas:
    """Swap rows and columns, so that the detector's defects run either way."""
    transposed = Canvas(cv2.transpose(canvas.image), canvas.fwhm, canvas.rng)
    transposed.hidden = canvas.hidden.T
    if canvas.chroma is not None:
        transposed.chroma = np.stack([cv2.transpose(plane) for plane in canvas.chroma])
    return transposed
