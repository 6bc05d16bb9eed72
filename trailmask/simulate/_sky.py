"""Extended light in the sky: galaxies, nebulae, comets, aurorae and clouds."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.simulate._canvas import Canvas, gaussian, rotate_offsets, unit_vector
from trailmask.simulate._render import draw_along, draw_ray


def add_gradient(canvas: Canvas, *, max_amplitude: float) -> None:
    """Tilt the sky level, by up to `max_amplitude` times the noise from the centre to an edge."""
    for axis in (canvas.x, canvas.y):
        canvas.image += canvas.sign() * canvas.log_uniform(0.1, max_amplitude) * (2 * axis / axis.size - 1)


def add_galaxies(canvas: Canvas) -> None:
    """Add discs at any inclination, edge-on ones above all."""
    centre = canvas.position()
    angle = canvas.angle()
    major = 10.0
    for _ in range(canvas.count(1, 8)):
        if canvas.chance(0.25):
            # A companion in line with the last one.
            centre = centre + major * canvas.uniform(2, 5) * unit_vector(angle)
            angle += canvas.rng.normal(0, 0.15)
            major *= canvas.uniform(0.5, 1.1)
        else:
            centre = canvas.position()
            angle = canvas.angle()
            major = canvas.log_uniform(3, 45)
        minor = max(major * canvas.log_uniform(0.08, 0.7), canvas.fwhm * 0.6)
        view, dx, dy = canvas.cutout(centre, radius=7 * major)
        along, across = rotate_offsets(dx, dy, angle)
        along /= major
        across /= minor
        disc = np.exp(-(np.hypot(along, across) ** canvas.uniform(1, 1.5)))
        bulge = np.exp(-np.hypot(along * major / minor / 1.6, across))
        view += canvas.log_uniform(2, 60) * (disc + canvas.uniform(0.2, 2) * bulge)


def add_thin_galaxy(canvas: Canvas) -> None:
    """Add a needle-like edge-on galaxy with a truncated disc, a small bulge and often a dust lane."""
    radius = canvas.log_uniform(15, 160)
    height = max(radius * canvas.log_uniform(0.03, 0.12), canvas.fwhm * 0.8)
    view, dx, dy = canvas.cutout(canvas.position(), radius=1.5 * radius + 3 * height)
    along, across = rotate_offsets(dx, dy, canvas.angle())
    along /= radius
    across /= height
    across += canvas.uniform(-0.6, 0.6) * along * along * along  # a warp
    disc = np.exp(-np.hypot(along * canvas.uniform(1.5, 3.5), across)) * gaussian(along * along)
    bulge = np.exp(-np.hypot(along * radius / height / canvas.uniform(1.2, 3), across / 1.2))
    light = disc + canvas.log_uniform(0.15, 1.5) * bulge
    if canvas.chance(0.5):
        light *= 1 - canvas.uniform(0.3, 0.9) * gaussian(3 * (across - canvas.uniform(-0.5, 0.5)))
    view += canvas.log_uniform(4, 200) * light


def add_nebula(canvas: Canvas) -> None:
    """Add nebulae, the Milky Way or cirrus: structure that can be drawn out into streaks."""
    stretch = canvas.log_uniform(2, 12) if canvas.chance(0.4) else 1
    field = canvas.fractal_noise(
        scale=canvas.log_uniform(30, 300), stretch=stretch, roughness=canvas.uniform(0.35, 0.65)
    )
    if canvas.chance(0.25):
        filaments = np.exp(-np.abs(field) * canvas.uniform(2, 10))
        field = filaments * np.maximum(canvas.fractal_noise(scale=200), 0) * 2
    elif canvas.chance(0.5):
        field = np.maximum(field, 0)
    canvas.image += canvas.log_uniform(0.3, 25) * field


def add_wisps(canvas: Canvas) -> None:
    """Add contrails, cirrus streaks or filaments: wider than the stars, lumpy, and never quite straight."""
    angle = canvas.angle()
    for _ in range(canvas.count(1, 3)):
        length = canvas.log_uniform(80, 900)
        width = max(4.0, canvas.fwhm * canvas.log_uniform(2, 8))
        headings = angle + canvas.log_uniform(0.05, 0.3) * canvas.smooth_noise(10, knots=canvas.count(2, 6))
        points = np.cumsum(unit_vector(headings).T, axis=0) * length / 9
        points += canvas.position() - points.mean(axis=0)
        peak = canvas.log_uniform(0.4, 12)
        for _ in range(canvas.count(2, 3)):
            light = np.exp(0.6 * canvas.smooth_noise(100, knots=canvas.count(6, 30))) * np.hanning(100) ** 0.5
            strand = (
                points + canvas.rng.normal(0, width / 2, 2) + canvas.rng.normal(0, width / 5, points.shape)
            )
            draw_along(canvas, strand, peak * light, fwhm=min(width * canvas.uniform(0.9, 2), 30))


def add_comet(canvas: Canvas) -> None:
    """Add a coma with its tails, which widen as they fade. A meteor narrows as it fades."""
    head = canvas.position(margin=0.05)
    angle = canvas.angle()
    coma = canvas.fwhm * canvas.log_uniform(1.5, 8)
    peak = canvas.log_uniform(8, 500)
    length = min(coma * canvas.log_uniform(14, 90), 1.5 * canvas.size)
    view, dx, dy = canvas.cutout(head, radius=12 * coma)
    view += peak * (1 + (dx * dx + dy * dy) / (0.6 * coma) ** 2) ** -1.8
    for _ in range(canvas.count(1, 4)):
        draw_ray(
            canvas,
            head,
            angle + canvas.rng.normal(0, 0.08),
            length=length * canvas.uniform(0.5, 1),
            width=coma * canvas.uniform(0.6, 1.3),
            divergence=canvas.log_uniform(0.025, 0.25),
            peak=peak * canvas.log_uniform(0.05, 0.6),
        )


def add_aurora(canvas: Canvas) -> None:
    """Add a curtain of converging rays, each with a sharp foot and a fading top."""
    width = 512  # of the curtain before it is projected, in samples
    height = np.linspace(0, 1, 96, dtype=np.float32)[:, None]
    finest = max(int(canvas.size / canvas.fwhm / canvas.log_uniform(1.5, 10)), 8)
    rays = sum(canvas.smooth_noise(width, knots=min(finest, width) // octave + 1) for octave in (1, 3, 9))
    rays = np.exp(canvas.uniform(0.3, 0.9) * rays)
    above_foot = height - 0.25 - 0.08 * canvas.smooth_noise(width, knots=canvas.count(2, 12))
    curtain = rays * np.clip(above_foot / canvas.uniform(0.03, 0.2), 0, 1)
    curtain *= np.exp(-np.abs(above_foot) / canvas.uniform(0.1, 0.5)) * (1 - height)
    curtain *= canvas.log_uniform(1, 30) * np.hanning(width).astype(np.float32)

    top = canvas.uniform(0.3, 1)
    corners = np.array([[-1, -0.6], [1, -0.6], [top, 0.9], [-top, 0.9]]) * canvas.size * 0.8
    corners = np.array(rotate_offsets(corners[:, 0], corners[:, 1], canvas.angle())).T + canvas.position(
        margin=-0.3
    )
    source = np.array([[0, 0], [width, 0], [width, len(height)], [0, len(height)]], np.float32)
    matrix = cv2.getPerspectiveTransform(source, corners.astype(np.float32))
    light = cv2.warpPerspective(curtain, matrix, canvas.shape[::-1])
    canvas.image += light
    if canvas.chroma is not None:
        canvas.chroma[0] += canvas.uniform(-0.6, 0.8) * light
        canvas.chroma[1] -= canvas.uniform(0, 0.5) * light


def add_clouds(canvas: Canvas) -> None:
    """Add clouds, dark or lit, which dim or hide what is behind them."""
    field = canvas.fractal_noise(scale=canvas.log_uniform(60, 400), stretch=canvas.log_uniform(1, 6))
    opacity = np.clip(
        (field - canvas.uniform(0, 1)) * canvas.log_uniform(0.4, 6), 0, canvas.uniform(0.4, 1.5)
    )
    brightness = canvas.sign() * canvas.log_uniform(3, 60) * (1 + 0.3 * field)
    canvas.cover(np.minimum(opacity, 1), brightness)
