"""Stray light, and the shadows of the optics."""

from __future__ import annotations

import numpy as np

from trailmask.simulate._canvas import Canvas, gaussian, unit_vector
from trailmask.simulate._render import draw_along, draw_ray


def add_reflections(canvas: Canvas) -> None:
    """Add arcs and rings from a dome or a lens, uneven along their length."""
    centre = canvas.position(margin=0.3)
    for _ in range(canvas.count(1, 6)):
        radius = canvas.log_uniform(25, 350)
        angles = canvas.angle() + np.linspace(0, canvas.uniform(0.7, 3), 30)
        light = np.exp(0.7 * canvas.smooth_noise(100, knots=canvas.count(4, 20))) * np.hanning(100)
        width = min(canvas.fwhm * canvas.log_uniform(1, 5), radius / 8)
        draw_along(
            canvas, centre + radius * unit_vector(angles).T, canvas.log_uniform(1, 20) * light, fwhm=width
        )


def add_lens_flare(canvas: Canvas) -> None:
    """Add the Moon or a lamp, in or near the frame, with its glare, rays and ghosts."""
    lamp = canvas.position(margin=0.06)
    radius = canvas.log_uniform(3, 25)
    peak = canvas.log_uniform(100, 3000)
    dx = canvas.x - float(lamp[0])
    dy = canvas.y - float(lamp[1])
    canvas.image += peak * (1 + (dx * dx + dy * dy) / radius**2) ** -canvas.uniform(0.9, 1.6)

    if canvas.chance(0.5):
        # The blades of an iris make evenly spaced rays. A wiped window makes one pair.
        angles = canvas.angle() + np.linspace(
            0, 2 * np.pi, canvas.rng.choice([2, 2, 4, 6, 8]), endpoint=False
        )
    else:
        angles = canvas.angle() + canvas.rng.normal(0, canvas.log_uniform(0.2, 3), canvas.count(2, 8))
    length = min(radius * canvas.log_uniform(10, 60), canvas.size)
    for angle in angles:
        draw_ray(
            canvas,
            lamp,
            angle,
            length=length * canvas.uniform(0.6, 1),
            width=canvas.fwhm * canvas.log_uniform(1, 4),
            divergence=canvas.log_uniform(0.008, 0.1),
            peak=peak * canvas.log_uniform(0.01, 0.15),
        )

    # Ghosts lie on the line through the lamp and the optical axis.
    axis = canvas.position()
    for _ in range(canvas.rng.integers(4)):
        size = canvas.log_uniform(5, 90)
        view, dx, dy = canvas.cutout(axis + canvas.uniform(-1, 1) * (lamp - axis), radius=1.2 * size + 8)
        depth = size - np.hypot(dx, dy)
        rim = gaussian(depth / canvas.uniform(1, 3)) * np.maximum(dx / size, 0)
        view += canvas.log_uniform(0.5, 15) * (np.clip(depth / 3, 0, 1) + canvas.uniform(0, 2) * rim)


def add_light_beams(canvas: Canvas) -> None:
    """Add searchlights or light pillars, which rise from beyond the frame's edge and spread."""
    angle = canvas.angle()
    for _ in range(canvas.count(1, 3)):
        heading = angle + canvas.rng.normal(0, 0.15)
        start = canvas.position(margin=-0.3) - 0.75 * canvas.size * unit_vector(heading)
        draw_ray(
            canvas,
            start,
            heading,
            length=canvas.size * canvas.uniform(0.8, 2.5),
            width=canvas.fwhm * canvas.log_uniform(2, 7),
            divergence=canvas.log_uniform(0.025, 0.15),
            peak=canvas.log_uniform(4, 150),
        )


def add_window_streaks(canvas: Canvas) -> None:
    """Add scratches and smears on a lit window: soft, lumpy, bent, and in sheaves."""
    centre = canvas.position()
    angle = canvas.angle()
    length = canvas.log_uniform(30, 300)
    curvature = canvas.sign() * canvas.log_uniform(0.1, 1.2)
    peak = canvas.log_uniform(1, 25)
    for _ in range(canvas.count(2, 9)):
        headings = angle + canvas.rng.normal(0, 0.1) + curvature * np.linspace(-0.5, 0.5, 12)
        points = np.cumsum(unit_vector(headings).T, axis=0) * length * canvas.uniform(0.4, 1) / 12
        points += centre + canvas.rng.normal(0, length / 6, 2) - points.mean(axis=0)
        light = np.exp(0.6 * canvas.smooth_noise(60, knots=canvas.count(3, 15))) * np.hanning(60)
        draw_along(canvas, points, peak * light, fwhm=canvas.fwhm * canvas.log_uniform(1.8, 6))


def add_dust_rings(canvas: Canvas) -> None:
    """Add the defocused shadows of dust."""
    radius = canvas.log_uniform(8, 60)
    for _ in range(canvas.count(1, 12)):
        view, dx, dy = canvas.cutout(canvas.position(), radius=1.5 * radius)
        from_ring = (np.hypot(dx, dy) / radius - 0.75) / 0.25
        view -= canvas.log_uniform(0.2, 4) * np.exp(-(from_ring**4).clip(0, 30))


def add_vignette(canvas: Canvas) -> None:
    """Darken the frame's edges, as a filter holder does."""
    depth = canvas.log_uniform(3, 300)
    tilt = canvas.uniform(-0.06, 0.06)
    rows, columns = canvas.shape
    for axis, size in [(canvas.x + tilt * canvas.y, columns), (canvas.y - tilt * canvas.x, rows)]:
        from_edge = np.minimum(axis + canvas.uniform(-30, 60), size - axis + canvas.uniform(-30, 60))
        canvas.image -= depth * gaussian(np.maximum(from_edge, 0) / canvas.log_uniform(10, 150))
