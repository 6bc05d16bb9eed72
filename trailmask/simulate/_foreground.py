"""What stands between a wide lens and the sky."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.simulate._canvas import Canvas, heading


def add_horizon(canvas: Canvas) -> None:
    """Ground and trees, dark or lit, under a sky that glows towards them."""
    ux, uy = map(float, heading(canvas.rng.integers(4) * np.pi / 2 + canvas.rng.normal(0, 0.15)))
    x0, y0 = map(float, canvas.place())
    height = (canvas.x - x0) * ux + (canvas.y - y0) * uy
    height += canvas.size * 0.2
    canvas.image += canvas.log_uniform(1, 60) * np.exp(-np.abs(height) / canvas.log_uniform(15, 300))
    outline = canvas.smooth_field(canvas.log_uniform(15, 200), roughness=canvas.uniform(0.5, 0.9))
    _cover(canvas, (height + canvas.log_uniform(0.5, 70) * outline < 0).astype(np.float32))


def add_fisheye_rim(canvas: Canvas) -> None:
    """The edge of an all-sky image, with its bright horizon and the glints on its housing."""
    radius = canvas.size * canvas.log_uniform(0.4, 1.5)
    centre = np.array(canvas.shape[::-1]) / 2 + max(0, radius - 0.35 * canvas.size) * heading(canvas.angle())
    depth = radius - np.hypot(canvas.x - float(centre[0]), canvas.y - float(centre[1]))
    glow = np.exp(-np.abs(depth) / canvas.log_uniform(2, 60)) * np.exp(0.7 * canvas.smooth_field(200))
    canvas.image += canvas.log_uniform(2, 100) * glow
    outline = canvas.log_uniform(0.2, 25) * np.maximum(canvas.smooth_field(canvas.log_uniform(20, 120)), 0)
    _cover(canvas, (depth < outline).astype(np.float32))
    for _ in range(canvas.rng.integers(4)):
        ring = np.exp(-np.minimum(((depth + canvas.uniform(2, 60)) / canvas.log_uniform(1, 6)) ** 2, 30))
        canvas.image += canvas.log_uniform(1, 60) * ring * np.maximum(canvas.smooth_field(150) + 0.3, 0)


def add_structures(canvas: Canvas) -> None:
    """Masts, wires, branches and roofs."""
    shapes = np.zeros(canvas.shape, np.uint8)
    angle = canvas.angle()
    for _ in range(canvas.count(1, 5)):
        start = canvas.place(0.1)
        if canvas.chance(0.3):
            box = (tuple(start), tuple(canvas.rng.uniform(20, 200, 2)), canvas.uniform(0, 90))
            cv2.fillPoly(shapes, [cv2.boxPoints(box).astype(np.int32)], 255, cv2.LINE_AA)
            continue
        for _ in range(canvas.count(1, 5)):
            start = start + canvas.rng.normal(0, 8, 2)
            stop = start + canvas.log_uniform(40, 700) * heading(angle + canvas.rng.normal(0, 0.15))
            cv2.line(shapes, start.astype(int), stop.astype(int), 255, canvas.count(1, 8), cv2.LINE_AA)
    front: float | np.ndarray = -canvas.log_uniform(3, 80)
    if canvas.chance(0.25):
        front = front + canvas.log_uniform(3, 60) * canvas.smooth_field(canvas.log_uniform(10, 60))
    canvas.cover(canvas.blur(shapes / np.float32(255), canvas.fwhm), front)


def add_clouds(canvas: Canvas) -> None:
    field = canvas.smooth_field(canvas.log_uniform(60, 400), canvas.log_uniform(1, 6))
    share = np.clip((field - canvas.uniform(0, 1)) * canvas.log_uniform(0.7, 6), 0, 1)
    canvas.cover(share, canvas.sign() * canvas.log_uniform(3, 60) * (1 + 0.3 * field))


def add_overlay(canvas: Canvas) -> None:
    """Text and boxes that capture programs write into a picture."""
    ink = np.zeros(canvas.shape, np.uint8)
    x, y = (canvas.place() * 0.8).astype(int).tolist()
    scale = canvas.log_uniform(0.3, 1.2)
    for row in range(canvas.count(1, 6)):
        text = "".join(canvas.rng.choice(list("0123456789:-./ ExposureGainUTClI="), canvas.count(5, 40)))
        cv2.putText(ink, text, (x, y + int(row * 34 * scale)), 0, scale, 255, canvas.count(1, 2), cv2.LINE_AA)
    if canvas.chance(0.25):
        cv2.rectangle(ink, (x - 9, y - 30), (x + canvas.count(60, 300), y + canvas.count(20, 150)), 255)
    canvas.cover(ink / np.float32(255), canvas.log_uniform(15, 300))


def _cover(canvas: Canvas, shape: np.ndarray) -> None:
    front: float | np.ndarray = -canvas.log_uniform(3, 100)
    if canvas.chance(0.5):
        texture = canvas.smooth_field(canvas.log_uniform(8, 60), canvas.log_uniform(1, 8), 0.75)
        front = front + canvas.log_uniform(1, 40) * np.exp(canvas.uniform(0.3, 1) * texture)
    canvas.cover(canvas.blur(shape, canvas.fwhm * canvas.log_uniform(0.6, 3)), front)
    if shape.any() and canvas.chance(0.6):
        _add_lit_struts(canvas, np.argwhere(shape[::4, ::4])[:, ::-1] * 4.0)
    if canvas.chance(0.45):
        _add_lit_masts(canvas, cv2.resize(shape, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA))


def _add_lit_masts(canvas: Canvas, ground: np.ndarray) -> None:
    """Poles that rise from the skyline, some of them out of a lattice. `ground` is binned by 8."""
    slope = np.stack(np.gradient(canvas.blur(ground, 12))[::-1], axis=-1)
    skyline = np.argwhere((ground > 0.1) & (ground < 0.9))
    for row, column in canvas.rng.permutation(skyline)[: canvas.count(1, 4)]:
        foot, peak = 8.0 * np.array([column, row]) + 4, canvas.log_uniform(1.5, 40)
        upwards = np.arctan2(*-slope[row, column, ::-1]) + canvas.rng.normal(0, 0.3)
        light = np.exp(canvas.uniform(0.05, 0.5) * canvas.wander(40, canvas.count(2, 12)))
        top = foot + canvas.log_uniform(25, 170) * heading(upwards)
        canvas.line(np.array([foot, top]), peak * light, canvas.fwhm * canvas.log_uniform(0.8, 2.5))
        for _ in range(canvas.count(2, 25) * canvas.chance(0.5)):
            start = foot - canvas.uniform(0, 30) * heading(upwards + canvas.rng.normal(0, 0.6))
            bar = np.array([start, start + canvas.uniform(6, 25) * heading(canvas.angle())])
            canvas.line(bar, peak * canvas.log_uniform(0.5, 2), canvas.fwhm)


def _add_lit_struts(canvas: Canvas, ground: np.ndarray) -> None:
    """Aerials, ropes, rails and twigs, which stand on the ground or on one another."""
    peak = canvas.log_uniform(1, 80)
    for _ in range(canvas.count(1, 5) if len(ground) else 0):
        start = canvas.rng.choice(ground)
        for _ in range(canvas.count(1, 5)):
            turns = canvas.angle() + canvas.log_uniform(0.003, 0.2) * canvas.wander(5, 3)
            points = start + np.cumsum(heading(turns).T, axis=0) * canvas.log_uniform(25, 250) / 4
            points += start - points[0]
            x, y = np.clip(points, 0, np.array(canvas.shape[::-1]) - 1).astype(int).T
            if canvas.hidden[y, x].mean() > 0.5:
                light = np.exp(canvas.uniform(0.05, 0.6) * canvas.wander(60, canvas.count(2, 30)))
                canvas.line(
                    points,
                    peak * canvas.log_uniform(0.4, 2) * light,
                    canvas.fwhm * canvas.log_uniform(0.7, 2.5),
                )
                start = canvas.rng.choice(points)
