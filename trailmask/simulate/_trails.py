"""Satellites, meteors and aircraft."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from trailmask.core import KINDS, Label, LabelledFrame
from trailmask.imaging import (
    MoffatProfile,
    draw_trail,
    is_inside,
    line_length,
    line_normals,
    points_at,
    resample_line,
)
from trailmask.simulate._canvas import Canvas, heading

LOCAL_SPAN = 150  # most trails are drawn bright enough to show within this many pixels


def add_random_trail(
    canvas: Canvas, truth: LabelledFrame, noise: np.ndarray | None = None, *, faint: bool = False
) -> None:
    """Draw one random trail, or a train of them, and list it in `truth`.

    `noise` is a coarse map of the frame's noise, where that is not 1. A `faint` trail is a long
    satellite's, near the limit of the line search.
    """
    kind = "satellite" if faint else str(canvas.rng.choice(KINDS, p=[0.6, 0.22, 0.18]))
    points = _track(canvas, kind, faint)
    length = line_length(points)
    if length < 18:
        return
    fwhm = canvas.fwhm * canvas.log_uniform(0.75, 2.3 if kind == "satellite" else 1.4)
    section = MoffatProfile(max(1.1, min(fwhm, length / 5.5)), canvas.log_uniform(1.6, 8))
    if kind == "satellite" and length > 200 and canvas.chance(0.14):
        section = MoffatProfile(min(canvas.uniform(8, 36), length / 9), 6, canvas.uniform(0, 0.8))
    along = np.arange(0, length, 0.5)
    light = {"satellite": _satellite, "meteor": _meteor, "aircraft": _aircraft}[kind](
        canvas, along, section.fwhm
    )

    unit_snr = float(np.sqrt(0.75 * section.fwhm * (light**2).sum() / 2))
    local_snr = unit_snr * min(1, LOCAL_SPAN / length) ** 0.5
    if kind == "satellite" and length > 250 and (faint or canvas.chance(0.2)):
        peak = canvas.log_uniform(8, 30) / unit_snr
    else:
        peak = (
            canvas.log_uniform(12 if kind == "satellite" else 20, 120 if canvas.chance(0.6) else 3000)
            / local_snr
        )
    if length < 100 or kind == "meteor":
        peak *= 1.5
    scale = 1.0
    if noise is not None:
        cells = (np.clip(points / canvas.shape[::-1], 0, 0.999) * noise.shape[::-1]).astype(int)
        scale = float(np.median(noise[cells[:, 1], cells[:, 0]]))

    copies = canvas.count(2, 6) if kind == "satellite" and length > 200 and canvas.chance(0.1) else 1
    for _ in range(copies):
        _draw(canvas, points, scale * peak * light, section)
        width = section.fwhm
        if kind == "aircraft":
            width += _add_more_lights(canvas, points, along, scale * peak, section)
        elif canvas.chance(0.12):
            _add_stars_beneath(canvas, points, scale)
        seen = along[peak * light > min(0.7, 0.2 * peak)] if kind == "meteor" else along
        visible = points_at(points, np.linspace(seen[0], seen[-1], len(points)))
        if is_inside(visible, canvas.shape).mean() > 0.5 and line_length(visible) > 14:
            truth.trails.append(Label(visible, width, kind))
        truth.ignore.append(Label(points, 2 * width))
        points = points + line_normals(points)[0] * section.fwhm * canvas.log_uniform(2.5, 40)


def _draw(canvas: Canvas, points: np.ndarray, peak: np.ndarray, section: MoffatProfile) -> None:
    image = canvas.image
    if canvas.chance(0.025):
        # Interlaced video shows a fast object in every other row.
        image, points, peak = image[::2], points / [1, 2], 1.5 * peak
    draw_trail(image, points, peak, section)
    if canvas.chance(0.2):
        draw_trail(
            image, points, peak * canvas.log_uniform(0.005, 0.08), MoffatProfile(min(4 * section.fwhm, 30), 2)
        )


def _add_stars_beneath(canvas: Canvas, points: np.ndarray, noise: float) -> None:
    """Unlike an aircraft's flashes, they keep to no beat and no lane."""
    length, fwhm = line_length(points), canvas.fwhm
    count = min(canvas.count(1, 12), 1 + int(length / fwhm / 12))
    places = points_at(points, canvas.rng.uniform(0, length, count)) + canvas.rng.normal(0, fwhm, (count, 2))
    peak, spread = noise * canvas.log_uniform(5, 150), canvas.uniform(0, 1)
    for place in places:
        view, dx, dy = canvas.window(place, 6 * fwhm)
        view += peak * canvas.rng.lognormal(0, spread) * (1 + (dx * dx + dy * dy) / fwhm**2) ** -3.1


def _track(canvas: Canvas, kind: str, long: bool) -> np.ndarray:
    crosses = canvas.chance({"satellite": 0.45, "meteor": 0.0, "aircraft": 0.3}[kind])
    shortest = canvas.size * 0.7 if long else 20 if kind == "satellite" else 45
    length = 3 * canvas.size if crosses else canvas.log_uniform(shortest, canvas.size * (1 + long))
    if kind == "satellite" and not long and canvas.chance(0.12):
        length = canvas.log_uniform(19, 70)
    angle = canvas.angle()
    if canvas.chance(0.25 if crosses else 0.04):
        tilt = 0 if canvas.chance(0.18) else canvas.sign() * canvas.log_uniform(0.002, 0.04)
        angle = canvas.rng.integers(4) * np.pi / 2 + tilt
    along = np.linspace(-length / 2, length / 2, 400)
    bend = (
        canvas.sign() * canvas.log_uniform(0.02, 0.7) / canvas.size
        if canvas.chance(0.05 if long else 0.25)
        else 0
    )
    aside = bend * along**2 / 2
    if wobbles := canvas.chance(0.08):
        aside += canvas.uniform(0.1, 0.4) * canvas.fwhm * canvas.wander(400, int(length / 60) + 1)
    points = (
        canvas.place(-0.04) + np.outer(along, heading(angle)) + np.outer(aside, heading(angle + np.pi / 2))
    )
    points = points[is_inside(points, canvas.shape)]
    return resample_line(points, line_length(points) / (15 if wobbles else 7 if bend else 1) + 1e-6)


def _satellite(canvas: Canvas, along: np.ndarray, fwhm: float) -> np.ndarray:
    """Steady from shutter to shutter, or tumbling, flaring or fading into the Earth's shadow."""
    light = np.exp(canvas.log_uniform(0.01, 0.35) * canvas.wander(len(along), canvas.count(1, 12)))
    if canvas.chance(0.22):
        period = canvas.log_uniform(10 * fwhm, 200 * fwhm)
        light *= 1 + canvas.uniform(0.2, 0.9) * np.sin(2 * np.pi * along / period + canvas.angle())
    elif canvas.chance(0.2):
        offset = along / along[-1] - canvas.uniform(0, 1)
        light *= canvas.uniform(0.1, 0.4) + np.exp(-((offset / canvas.uniform(0.15, 0.6)) ** 2))
    elif canvas.chance(0.15):
        light *= np.clip((1.03 - along / along[-1]) / canvas.uniform(0.15, 0.9), 0, 1)
    if canvas.chance(0.3):
        light *= np.exp(canvas.uniform(0.05, 0.3) * canvas.wander(len(along), int(along[-1] / fwhm / 2) + 1))
    return light / light.max()


def _meteor(canvas: Canvas, along: np.ndarray, fwhm: float) -> np.ndarray:
    """A slow rise from nothing and a faster fall, with flares."""
    phase = (along + 0.5) / (along[-1] + 1)
    light = phase ** canvas.uniform(1, 3.5) * (1 - phase) ** canvas.uniform(0.4, 2)
    if canvas.chance(0.2):
        light = np.minimum(light, light.max() * canvas.uniform(0.3, 0.8))
    light *= np.exp(canvas.uniform(0, 0.25) * canvas.wander(len(along), canvas.count(4, 25)))
    for _ in range(canvas.rng.choice([0, 0, 1, 2])):
        offset = (phase - canvas.uniform(0.4, 0.95)) / max(canvas.uniform(0.01, 0.06), fwhm / along[-1])
        light *= 1 + canvas.log_uniform(0.5, 5) * np.exp(-(offset**2))
    return light / light.max()


def _aircraft(canvas: Canvas, along: np.ndarray, fwhm: float) -> np.ndarray:
    """Regular flashes or dashes, on a steady light or alone."""
    period = min(fwhm * canvas.log_uniform(2, 14), along[-1] / 6)
    duty = canvas.uniform(0.3, 0.7) if canvas.chance(0.4) else 0.6 / period
    flashes = gaussian_filter1d(((along / period + canvas.uniform(0, 1)) % 1 < duty) * 1.0, fwhm / 2.355 * 2)
    steady = canvas.log_uniform(0.05, 1) if canvas.chance(0.6) else 0
    if canvas.chance(0.3):
        # A beacon and a strobe, or a double flash.
        other = np.roll(flashes, int(2 * period * canvas.uniform(0.15, 0.5)))
        flashes = flashes + canvas.uniform(0.3, 1) * other * (duty < 0.2)
    light = flashes / max(flashes.max(), 1e-9) + steady + 1e-3
    light *= np.exp(canvas.uniform(0, 0.25) * canvas.wander(len(along), canvas.count(1, 15)))
    return light / light.max()


def _add_more_lights(
    canvas: Canvas, points: np.ndarray, along: np.ndarray, peak: float, section: MoffatProfile
) -> float:
    """Draw the wing lights of a near aircraft, and return the width that they add."""
    span = section.fwhm * canvas.uniform(2.5, 8)
    if along[-1] < 10 * span or not canvas.chance(0.4):
        return 0
    for side in (-0.5, 0.5)[: canvas.count(1, 3)]:
        light = _aircraft(canvas, along, 2 * section.fwhm) if canvas.chance(0.4) else np.ones(1)
        wing = points + side * span * line_normals(points)
        draw_trail(canvas.image, wing, peak * canvas.log_uniform(0.3, 1.5) * light, section)
    if canvas.chance(0.4):
        period = along[-1] / canvas.uniform(2, 8)
        for place in points_at(points, np.arange(canvas.uniform(0, period), along[-1], period)):
            view, dx, dy = canvas.window(place, 5 * span)
            view += 4 * peak * (1 + (dx * dx + dy * dy) / (span / 3) ** 2) ** -2
    return span
