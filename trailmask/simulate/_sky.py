"""Stars, galaxies, nebulae and what the optics make of them."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import is_inside
from trailmask.simulate._canvas import Canvas, heading


def add_stars(canvas: Canvas, trailed: float = 0.0, density: float = 1 / 1500) -> None:
    """A star field, with `density` stars a pixel, each drawn out to `trailed` pixels."""
    rng, fwhm = canvas.rng, canvas.fwhm
    count = int(canvas.image.size * density)
    positions = rng.random((count, 2)) * canvas.shape[::-1]
    peaks = np.minimum(1 + rng.pareto(canvas.uniform(0.6, 1.2), count), 2e4)
    if canvas.chance(0.15):
        # A chance alignment: unlike an aircraft's lights, its stars are uneven in spacing and brightness.
        steps = np.cumsum(rng.uniform(1, 7, canvas.count(3, 7)) * fwhm)
        chain = (
            canvas.place()
            + steps[:, None] * heading(canvas.angle())
            + rng.normal(0, fwhm / 2, (len(steps), 2))
        )
        positions = np.concatenate([positions, chain])
        peaks = np.concatenate([peaks, np.exp(rng.uniform(1, 5, len(steps)))])
    points = np.zeros(canvas.shape, np.float32)
    columns, rows = np.clip(positions.astype(int), 0, np.array(canvas.shape[::-1]) - 1).T
    np.add.at(points, (rows, columns), peaks * 1.13 * fwhm**2 * (1 + trailed / fwhm / 2))
    if trailed:
        side = int(trailed) // 2 * 2 + 5
        stroke = Canvas(np.zeros((side, side), np.float32), 1, rng)
        ends = side // 2 + np.outer([-0.5, 0.5], trailed * heading(canvas.angle()))
        stroke.line(ends, np.exp(canvas.uniform(0, 0.4) * canvas.wander(16, 3)), 1.2)
        points = cv2.filter2D(points, -1, stroke.image / stroke.image.sum())
    halo = canvas.uniform(0.03, 0.3)
    canvas.image += (1 - halo) * canvas.blur(points, fwhm) + halo * canvas.blur(points, 2.4 * fwhm)


def add_cluster(canvas: Canvas) -> None:
    """A star cluster, so crowded at its heart that the faint stars are a lumpy glow."""
    rng, core = canvas.rng, canvas.size * canvas.log_uniform(0.02, 0.25)
    count = min(int(canvas.log_uniform(0.3, 12) * (core / canvas.fwhm) ** 2) + 20, 60_000)
    radii = core * np.sqrt(1 / rng.uniform(0.01, 1, count) - 1)
    positions = canvas.place(-0.1) + (radii * heading(rng.uniform(0, 2 * np.pi, count))).T
    columns, rows = positions[is_inside(positions, canvas.shape)].astype(int).T
    peaks = np.minimum(canvas.log_uniform(0.3, 3) * (1 + rng.pareto(0.8, len(rows))), 3000)
    points = np.zeros(canvas.shape, np.float32)
    np.add.at(points, (rows, columns), peaks * 1.13 * canvas.fwhm**2)
    canvas.image += canvas.blur(points, canvas.fwhm)


def add_bright_stars(canvas: Canvas) -> None:
    """Stars with halos, diffraction spikes, bleeds and reflections. Some stand outside the frame."""
    spikes = int(canvas.rng.choice([0, 4, 4, 4, 4, 6, 8, 2]))
    first = canvas.rng.choice([0, np.pi / 4, canvas.angle()]) + canvas.rng.normal(0, 0.01)
    bleeds, double, ripple = canvas.chance(0.35), canvas.chance(0.2), canvas.chance(0.3)
    for _ in range(canvas.count(1, 4)):
        centre, peak = canvas.place(0.08), canvas.log_uniform(300, 1e5)
        view, dx, dy = canvas.window(centre, 250)
        view += peak * (1 + (dx * dx + dy * dy) / canvas.fwhm**2) ** -canvas.uniform(1.3, 2.2)
        length = min(canvas.uniform(0.6, 3) * canvas.fwhm * peak**0.4, canvas.size)
        radius = np.linspace(0, 1, 200)
        light = (1 + radius / canvas.uniform(0.03, 0.3)) ** -canvas.uniform(1.2, 2.2) * (1 - radius**3)
        light *= canvas.log_uniform(0.5, 3) / light[130]
        if ripple:
            light *= 1 + canvas.uniform(0.2, 0.9) * np.sin(radius * canvas.uniform(15, 80))
        width = canvas.fwhm * canvas.uniform(0.8, 1.6)
        for angle in first + np.linspace(0, 2 * np.pi, spikes, endpoint=False):
            for side in (-0.9, 0.9) if double else (0,):
                start = centre + side * width * heading(angle + np.pi / 2)
                canvas.line(np.array([start, start + length * heading(angle)]), light, width)
        if bleeds:
            _add_bleed(canvas, centre)
        if canvas.chance(0.2):
            ring = canvas.uniform(15, 120)
            view, dx, dy = canvas.window(centre + canvas.rng.normal(0, ring / 3, 2), ring + 4)
            view += canvas.log_uniform(0.5, 10) * np.clip((ring - np.hypot(dx, dy)) / 3, 0, 1)


def _add_bleed(canvas: Canvas, centre: np.ndarray) -> None:
    length, full_well = canvas.log_uniform(10, 250), canvas.log_uniform(200, 5000)
    view, across, along = canvas.window(centre, length)
    along = np.abs(along) / np.where(along > 0, canvas.uniform(0.3, 1), 1)
    view += full_well * (along < length * (1 - (np.abs(across) / canvas.uniform(0.8, 4)) ** 1.5))


def add_galaxies(canvas: Canvas) -> None:
    """Discs at any tilt, edge-on ones above all."""
    centre, angle, major = canvas.place(), canvas.angle(), 10.0
    for _ in range(canvas.count(1, 8)):
        if canvas.chance(0.25):
            # A companion in line with the last one.
            centre = centre + major * canvas.uniform(2, 5) * heading(angle)
            angle, major = angle + canvas.rng.normal(0, 0.15), major * canvas.uniform(0.5, 1.1)
        else:
            centre, angle, major = canvas.place(), canvas.angle(), canvas.log_uniform(3, 45)
        minor = max(major * canvas.log_uniform(0.08, 0.7), canvas.fwhm * 0.6)
        view, dx, dy = canvas.window(centre, 7 * major)
        ux, uy = map(float, heading(angle))
        along, across = (dx * ux + dy * uy) / major, (dy * ux - dx * uy) / minor
        disc = np.exp(-(np.hypot(along, across) ** canvas.uniform(1, 1.5)))
        bulge = np.exp(-np.hypot(along * major / minor / 1.6, across))
        view += canvas.log_uniform(2, 60) * (disc + canvas.uniform(0.2, 2) * bulge)


def add_nebula(canvas: Canvas) -> None:
    """Nebulae, the Milky Way, cirrus and aurora: structure that can be drawn out into rays."""
    stretch = canvas.log_uniform(2, 12) if canvas.chance(0.4) else 1
    field = canvas.smooth_field(canvas.log_uniform(30, 300), stretch, canvas.uniform(0.35, 0.65))
    if canvas.chance(0.25):
        field = np.exp(-np.abs(field) * canvas.uniform(2, 10)) * np.maximum(canvas.smooth_field(200), 0) * 2
    elif canvas.chance(0.5):
        field = np.maximum(field, 0)
    canvas.image += canvas.log_uniform(0.3, 25) * field


def add_wisps(canvas: Canvas) -> None:
    """Contrails, cirrus streaks and filaments: wider than the stars, lumpy, and never quite straight."""
    angle = canvas.angle()
    for _ in range(canvas.count(1, 4)):
        length, width = canvas.log_uniform(80, 900), max(4.0, canvas.fwhm * canvas.log_uniform(2, 8))
        turns = angle + canvas.log_uniform(0.03, 0.3) * canvas.wander(10, canvas.count(1, 5))
        points = np.cumsum(heading(turns).T, axis=0) * length / 9
        points += canvas.place() - points.mean(axis=0)
        peak = canvas.log_uniform(0.4, 12)
        for _ in range(canvas.count(1, 3)):
            light = np.exp(0.55 * canvas.wander(100, canvas.count(3, 25))) * np.hanning(100) ** 0.5
            strand = points + canvas.rng.normal(0, width / 2, 2) + canvas.rng.normal(0, width / 8, (10, 2))
            canvas.line(strand, peak * light, min(width * canvas.uniform(0.7, 2), 30))


def add_reflections(canvas: Canvas) -> None:
    """Arcs and rings from a dome or a lens, uneven along their length."""
    centre = canvas.place(0.3)
    for _ in range(canvas.count(1, 6)):
        radius = canvas.log_uniform(25, 350)
        angles = canvas.angle() + np.linspace(0, canvas.uniform(0.7, 3), 14)
        light = np.exp(0.7 * canvas.wander(100, canvas.count(4, 20))) * np.hanning(100)
        width = min(canvas.fwhm * canvas.log_uniform(1, 5), radius / 8)
        canvas.line(centre + radius * heading(angles).T, canvas.log_uniform(1, 20) * light, width)
