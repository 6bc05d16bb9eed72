"""Star fields: sharp, crowded, saturated, or drawn out into arcs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.imaging import is_inside, line_length, line_normals, sample_line
from trailmask.simulate._canvas import GAUSSIAN_AREA, Canvas, blur, unit_vector
from trailmask.simulate._render import draw_points

_ARC_STEP = 0.8  # pixels between the points that make up an arc
_MAX_ARC_POINTS = 0.12  # per pixel of the frame, which bounds the time
_MIN_ARCS = 30  # in a frame, since only their number tells them from trails
_MIN_CROSSING_ANGLE = np.radians(12)  # at which a trail stands out among star arcs


class StarArcs(NamedTuple):
    """The sky's rotation during an exposure: `angle` radians about the (x, y) position `pole`."""

    pole: np.ndarray
    angle: float

    def could_include(self, points: np.ndarray) -> bool:
        """Tell whether a line runs along the arcs, and is not much longer than they are."""
        samples = sample_line(points)
        radial = samples - self.pole
        radius = np.hypot(*radial.T)
        alignment = np.abs((line_normals(samples) * radial).sum(axis=1)) / radius
        parallel = np.median(alignment) > np.cos(_MIN_CROSSING_ANGLE)
        return bool(parallel and line_length(points) < 3 * self.angle * radius.mean())


def add_stars(canvas: Canvas, *, density: float) -> None:
    """Add a star field with `density` stars a pixel."""
    count = int(canvas.image.size * density)
    positions = canvas.rng.random((count, 2)) * canvas.shape[::-1]
    peaks = np.minimum(1 + canvas.rng.pareto(canvas.uniform(0.6, 1.2), count), 2e4)
    if canvas.chance(0.15):
        # A chance alignment: unlike an aircraft's lights, its stars are uneven in spacing and brightness.
        steps = np.cumsum(canvas.rng.uniform(1, 7, canvas.count(3, 7)) * canvas.fwhm)
        chain = canvas.position() + steps[:, None] * unit_vector(canvas.angle())
        chain += canvas.rng.normal(0, canvas.fwhm / 2, chain.shape)
        positions = np.concatenate([positions, chain])
        peaks = np.concatenate([peaks, np.exp(canvas.rng.uniform(1, 5, len(chain)))])
    points = _bin_stars(canvas, positions, peaks)
    halo = canvas.uniform(0.03, 0.3)
    canvas.image += (1 - halo) * blur(points, canvas.fwhm) + halo * blur(points, 2.4 * canvas.fwhm)


def add_cluster(canvas: Canvas) -> None:
    """Add a star cluster, so crowded at its heart that the faint stars are a lumpy glow."""
    rng = canvas.rng
    core_radius = canvas.size * canvas.log_uniform(0.02, 0.25)
    count = min(int(canvas.log_uniform(0.3, 12) * (core_radius / canvas.fwhm) ** 2) + 20, 60_000)
    radii = core_radius * np.sqrt(1 / rng.uniform(0.01, 1, count) - 1)
    positions = canvas.position(margin=-0.1) + (radii * unit_vector(rng.uniform(0, 2 * np.pi, count))).T
    positions = positions[is_inside(positions, canvas.shape)]
    peaks = np.minimum(canvas.log_uniform(0.3, 3) * (1 + rng.pareto(0.8, len(positions))), 3000)
    canvas.image += blur(_bin_stars(canvas, positions, peaks), canvas.fwhm)


def _bin_stars(canvas: Canvas, positions: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """An image with each star's flux in one pixel."""
    points = np.zeros(canvas.shape, np.float32)
    columns, rows = np.clip(positions.astype(int), 0, np.array(canvas.shape[::-1]) - 1).T
    np.add.at(points, (rows, columns), peaks * GAUSSIAN_AREA * canvas.fwhm**2)
    return points


def add_star_arcs(canvas: Canvas, *, length: float) -> StarArcs:
    """Add stars that the sky's rotation has drawn out, by about `length` pixels."""
    rng = canvas.rng
    distance = canvas.size * canvas.log_uniform(0.1, 30)
    pole = canvas.position(margin=-0.4) + distance * unit_vector(canvas.angle())
    angle = min(length / max(distance, canvas.size / 2), 3.0)

    # Stars outside the frame reach into it too.
    margin = min(length / 2, canvas.size / 2)
    extent = np.array(canvas.shape[::-1]) + 2 * margin
    filling = canvas.log_uniform(2e-3, 0.4)  # the fraction of the sky that the arcs cover
    count = filling * extent.prod() / (canvas.fwhm * (canvas.fwhm + length))
    count = min(count, _MAX_ARC_POINTS * extent.prod() * _ARC_STEP / length)
    count = max(count, _MIN_ARCS * extent.prod() / canvas.image.size)
    offsets = rng.random((int(count), 2)) * extent - margin - pole
    radii = np.hypot(*offsets.T)[:, None]
    azimuths = np.arctan2(offsets[:, 1], offsets[:, 0])[:, None]

    samples = int(angle * radii.max() / _ARC_STEP) + 2
    azimuths = azimuths + np.linspace(-angle / 2, angle / 2, samples)
    if canvas.chance(0.15):
        # Wind or a guiding error shakes all stars alike.
        pole_track = pole + 0.4 * canvas.fwhm * np.outer(
            canvas.smooth_noise(samples, knots=5), rng.normal(size=2)
        )
    else:
        pole_track = pole[None]
    x = pole_track[:, 0] + radii * np.cos(azimuths.astype(np.float32))
    y = pole_track[:, 1] + radii * np.sin(azimuths.astype(np.float32))

    peaks = canvas.log_uniform(1.5, 12) * (1 + rng.pareto(canvas.uniform(0.8, 1.5), radii.shape))
    flux = np.minimum(peaks, 3000) * canvas.fwhm * (radii * angle + canvas.fwhm) / samples
    flux = flux * _arc_light_curve(canvas, samples, length=length)
    tints = np.repeat(rng.normal(0, 0.25, radii.shape) * [1, -1], samples, axis=0)
    positions = np.array([x.ravel(), y.ravel()]).T
    draw_points(canvas, positions, flux.ravel(), fwhm=canvas.fwhm, tint=tints)
    return StarArcs(pole, angle)


def _arc_light_curve(canvas: Canvas, samples: int, *, length: float) -> np.ndarray:
    phase = np.linspace(0, 1, samples)
    light = np.exp(canvas.log_uniform(0.02, 0.4) * canvas.smooth_noise(samples, knots=canvas.count(2, 12)))
    if length > 8 * canvas.fwhm and canvas.chance(0.3):
        # A stack of exposures, with a gap after each.
        exposures = max(2, length / (canvas.fwhm * canvas.log_uniform(1.5, 15)))
        light *= (phase * exposures) % 1 < canvas.uniform(0.4, 0.9)
    if length > 8 * canvas.fwhm and canvas.chance(0.12):
        # Stacking programs can fade the arcs, which makes each look like a meteor.
        light *= phase ** canvas.uniform(1, 3)
    return light


def add_bright_stars(canvas: Canvas) -> None:
    """Add stars with halos, diffraction spikes, bleeds and ghosts. Some stand outside the frame."""
    spikes = int(canvas.rng.choice([0, 4, 4, 4, 4, 6, 8, 2]))
    first_angle = canvas.rng.choice([0, np.pi / 4, canvas.angle()]) + canvas.rng.normal(0, 0.01)
    angles = first_angle + np.linspace(0, 2 * np.pi, spikes, endpoint=False)
    bleeds = canvas.chance(0.35)
    spike_offsets = (-0.9, 0.9) if canvas.chance(0.2) else (0,)  # a misaligned vane doubles its spike
    fringes = canvas.chance(0.3)
    for _ in range(canvas.count(1, 4)):
        centre = canvas.position(margin=0.08)
        peak = canvas.log_uniform(300, 1e5)
        view, dx, dy = canvas.cutout(centre, radius=250)
        view += peak * (1 + (dx * dx + dy * dy) / canvas.fwhm**2) ** -canvas.uniform(1.3, 2.2)

        length = min(canvas.uniform(0.6, 3) * canvas.fwhm * peak**0.4, canvas.size)
        light = _spike_light_curve(canvas, fringes=fringes)
        width = canvas.fwhm * canvas.uniform(0.8, 1.6)
        for angle in angles:
            for offset in spike_offsets:
                start = centre + offset * width * unit_vector(angle + np.pi / 2)
                canvas.draw_line(np.array([start, start + length * unit_vector(angle)]), light, width)
        if bleeds:
            _add_bleed(canvas, centre)
        if canvas.chance(0.2):
            _add_ghost(canvas, centre)


def _spike_light_curve(canvas: Canvas, *, fringes: bool) -> np.ndarray:
    radius = np.linspace(0, 1, 200)
    light = (1 + radius / canvas.uniform(0.03, 0.3)) ** -canvas.uniform(1.2, 2.2) * (1 - radius**3)
    light *= canvas.log_uniform(0.5, 3) / light[130]  # it sinks into the noise two thirds of the way out
    if fringes:
        light *= 1 + canvas.uniform(0.2, 0.9) * np.sin(radius * canvas.uniform(15, 80))
    return light


def _add_bleed(canvas: Canvas, centre: np.ndarray) -> None:
    length = canvas.log_uniform(10, 250)
    full_well = canvas.log_uniform(200, 5000)
    view, across, along = canvas.cutout(centre, radius=length)
    along = np.abs(along) / np.where(along > 0, canvas.uniform(0.3, 1), 1)
    view += full_well * (along < length * (1 - (np.abs(across) / canvas.uniform(0.8, 4)) ** 1.5))


def _add_ghost(canvas: Canvas, star: np.ndarray) -> None:
    radius = canvas.uniform(15, 120)
    view, dx, dy = canvas.cutout(star + canvas.rng.normal(0, radius / 3, 2), radius=radius + 4)
    view += canvas.log_uniform(0.5, 10) * np.clip((radius - np.hypot(dx, dy)) / 3, 0, 1)
