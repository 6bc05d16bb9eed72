"""The ground, and the rim of an all-sky camera."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import is_inside
from trailmask.simulate._canvas import GAUSSIAN_AREA, Canvas, blur, gaussian, rotate_offsets, unit_vector
from trailmask.simulate._render import draw_along, draw_points

_BINNING = 8  # of the map in which the skyline is traced


def add_horizon(canvas: Canvas) -> None:
    """Add ground and forest, dark or lit, under a sky that glows towards them."""
    upwards = canvas.axis_angle() + canvas.rng.normal(0, 0.15)
    origin = canvas.position() - 0.2 * canvas.size * unit_vector(upwards)
    height, _ = rotate_offsets(canvas.x - float(origin[0]), canvas.y - float(origin[1]), upwards)
    canvas.image += canvas.log_uniform(1, 60) * np.exp(-np.abs(height) / canvas.log_uniform(15, 300))
    outline = canvas.fractal_noise(scale=canvas.log_uniform(15, 200), roughness=canvas.uniform(0.5, 0.9))
    _add_ground(canvas, height + canvas.log_uniform(0.5, 70) * outline < 0)
    if canvas.chance(0.4):
        _add_town_lights(canvas, origin, upwards)


def add_fisheye_rim(canvas: Canvas) -> None:
    """Add the edge of an all-sky image, with its bright horizon and the glints on its housing."""
    radius = canvas.size * canvas.log_uniform(0.4, 1.5)
    centre = np.array(canvas.shape[::-1]) / 2 + max(0, radius - 0.35 * canvas.size) * unit_vector(
        canvas.angle()
    )
    dx = canvas.x - float(centre[0])
    dy = canvas.y - float(centre[1])
    depth = radius - np.sqrt(dx * dx + dy * dy)
    patches = canvas.fractal_noise(scale=170)
    glow = np.exp(0.7 * patches - np.minimum(np.abs(depth) / canvas.log_uniform(2, 60), 30))
    canvas.image += canvas.log_uniform(2, 100) * glow
    outline = np.maximum(canvas.fractal_noise(scale=canvas.log_uniform(20, 120)), 0)
    _add_ground(canvas, depth < canvas.log_uniform(0.2, 25) * outline)
    for _ in range(canvas.rng.integers(4)):
        ring = gaussian((depth + canvas.uniform(2, 60)) / canvas.log_uniform(1, 6))
        canvas.image += canvas.log_uniform(1, 60) * ring * np.maximum(canvas.sign() * patches + 0.3, 0)


def _add_ground(canvas: Canvas, is_ground: np.ndarray) -> None:
    if not is_ground.any():
        return
    opacity = is_ground.astype(np.float32)
    brightness: float | np.ndarray = -canvas.log_uniform(3, 100)
    if canvas.chance(0.5):
        texture = canvas.fractal_noise(
            scale=canvas.log_uniform(8, 60), stretch=canvas.log_uniform(1, 8), roughness=0.75
        )
        brightness = brightness + canvas.log_uniform(1, 40) * np.exp(canvas.uniform(0.3, 1) * texture)
    canvas.cover(blur(opacity, canvas.fwhm * canvas.log_uniform(0.6, 3)), brightness)
    ground = cv2.resize(opacity, None, fx=1 / _BINNING, fy=1 / _BINNING, interpolation=cv2.INTER_AREA)
    if ground.any() and canvas.chance(0.6):
        _add_lit_struts(canvas, np.argwhere(ground)[:, ::-1] * float(_BINNING))
    if canvas.chance(0.45):
        _add_lit_masts(canvas, ground)


def _add_town_lights(canvas: Canvas, origin: np.ndarray, upwards: float) -> None:
    """Rows of lamps on the ground, evenly spaced along a street or scattered along the skyline."""
    for _ in range(canvas.count(1, 3)):
        count = canvas.count(5, 60)
        steps = np.arange(count) - count / 2 + canvas.rng.normal(0, canvas.log_uniform(0.03, 2), count)
        along = steps * canvas.fwhm * canvas.log_uniform(2, 10)
        lamps = origin + np.outer(along, unit_vector(upwards + np.pi / 2 + canvas.rng.normal(0, 0.05)))
        lamps += canvas.rng.normal(0, canvas.log_uniform(0.2, 3), lamps.shape)
        lamps -= canvas.log_uniform(2, 60) * unit_vector(upwards)
        lamps = lamps[is_inside(lamps, canvas.shape)]
        columns, rows = lamps.astype(int).T
        lamps = lamps[canvas.hidden[rows, columns]]
        peaks = canvas.log_uniform(10, 300) * canvas.rng.lognormal(0, canvas.uniform(0.2, 1.2), len(lamps))
        flux = peaks * GAUSSIAN_AREA * canvas.fwhm**2
        draw_points(canvas, lamps, flux, fwhm=canvas.fwhm, tint=np.array([0.5, -0.5]))


def _add_lit_masts(canvas: Canvas, ground: np.ndarray) -> None:
    """Poles that rise from the skyline, some of them out of a lattice. `ground` is binned."""
    slope_y, slope_x = np.gradient(blur(ground, fwhm=12))
    skyline = np.argwhere((ground > 0.1) & (ground < 0.9))
    for row, column in canvas.rng.permutation(skyline)[: canvas.count(1, 4)]:
        foot = _BINNING * (np.array([column, row]) + 0.5)
        upwards = np.arctan2(-slope_y[row, column], -slope_x[row, column]) + canvas.rng.normal(0, 0.3)
        top = foot + canvas.log_uniform(25, 170) * unit_vector(upwards)
        peak = canvas.log_uniform(1.5, 40)
        light = np.exp(canvas.uniform(0.05, 0.5) * canvas.smooth_noise(40, knots=canvas.count(2, 12)))
        draw_along(
            canvas, np.array([foot, top]), peak * light, fwhm=canvas.fwhm * canvas.log_uniform(0.8, 2.5)
        )
        if canvas.chance(0.5):
            continue
        for _ in range(canvas.count(2, 15)):
            start = foot + canvas.uniform(-0.3, 1) * (top - foot)
            arm = canvas.uniform(4, 15) * unit_vector(upwards + np.pi / 2 + canvas.rng.normal(0, 0.5))
            draw_along(canvas, np.array([start - arm, start + arm]), peak * light, fwhm=canvas.fwhm)


def _add_lit_struts(canvas: Canvas, ground: np.ndarray) -> None:
    """Aerials, ropes, rails and twigs, which stand on the (x, y) points of `ground` or on one another."""
    peak = canvas.log_uniform(1, 80)
    for _ in range(canvas.count(1, 5)):
        start = canvas.rng.choice(ground)
        for _ in range(canvas.count(1, 5)):
            headings = canvas.angle() + canvas.log_uniform(0.003, 0.2) * canvas.smooth_noise(5, knots=3)
            points = np.cumsum(unit_vector(headings).T, axis=0) * canvas.log_uniform(25, 250) / 4
            points += start - points[0]
            columns, rows = np.clip(points, 0, np.array(canvas.shape[::-1]) - 1).astype(int).T
            if canvas.hidden[rows, columns].mean() <= 0.5:
                continue  # against the sky, nothing would tell it from a trail
            light = np.exp(canvas.uniform(0.05, 0.6) * canvas.smooth_noise(60, knots=canvas.count(2, 30)))
            light *= peak * canvas.log_uniform(0.4, 2)
            draw_along(canvas, points, light, fwhm=canvas.fwhm * canvas.log_uniform(0.7, 2.5))
            start = canvas.rng.choice(points)
