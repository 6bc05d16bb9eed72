"""Noise, and the defects of detectors and their readout."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.simulate._canvas import Canvas, blur, rotate_offsets, unit_vector


def add_noise(canvas: Canvas, *, level: float = 1.0, peak_hold: bool = False) -> None:
    """Add read and photon noise, which resampling, debayering or stacking may have correlated.

    `level` is its standard deviation on the sky. `peak_hold` gives it the long bright tail of the maximum
    over many video frames.
    """
    noise = canvas.white_noise()
    if canvas.chance(0.35):
        noise = blur(noise, min(canvas.fwhm, canvas.uniform(1, 3)))
    elif canvas.chance(0.05):
        noise = _add_walking_noise(canvas, noise)
    if peak_hold:
        # An analogue signal is smoothed along its rows.
        noise = cv2.GaussianBlur(noise, (5, 1), canvas.uniform(0.3, 1.1))
        noise = np.exp(canvas.uniform(0.1, 0.4) / noise[::4, ::4].std() * noise)
        noise -= noise[::4, ::4].mean()
    noise *= level / noise[::4, ::4].std()
    noise *= np.sqrt(np.maximum(1 + canvas.image / canvas.log_uniform(20, 500), 0.15))
    canvas.image += noise
    if canvas.chroma is not None:
        _add_chroma_noise(canvas, canvas.chroma, level=level)


def _add_walking_noise(canvas: Canvas, noise: np.ndarray) -> np.ndarray:
    """A fixed pattern that drifted through a stack leaves the noise streaky."""
    half = canvas.count(3, 12)
    kernel = np.zeros((2 * half + 1, 2 * half + 1), np.float32)
    end = np.rint(half * unit_vector(canvas.angle())).astype(int)
    cv2.line(kernel, half - end, half + end, color=1)
    streaks = cv2.filter2D(noise[::-1], -1, kernel / np.sqrt(kernel.sum()))
    return noise + canvas.uniform(0.3, 1) * streaks


def _add_chroma_noise(canvas: Canvas, chroma: np.ndarray, *, level: float) -> None:
    grain = canvas.uniform(2, 6)  # pixels
    amplitude = level * canvas.log_uniform(0.2, 1.5)
    for plane in chroma:
        noise = canvas.rng.standard_normal([int(side / grain) + 1 for side in canvas.shape], np.float32)
        plane += cv2.resize(amplitude * noise, canvas.shape[::-1])


def add_hot_pixels(canvas: Canvas) -> None:
    """Add single bright pixels."""
    count = canvas.count(3, 600)
    rows, columns = canvas.rng.integers(canvas.shape, size=(count, 2)).T
    canvas.image[rows, columns] += np.exp(canvas.rng.uniform(1, 4.5, count))


def add_cosmic_rays(canvas: Canvas, max_hits: int = 400) -> None:
    """Add hot pixels and particle tracks, which the optics never blurred."""
    rng = canvas.rng
    hits = np.zeros(canvas.shape, np.float32)
    count = canvas.count(5, 8 * max_hits)
    values = np.exp(rng.uniform(1, 5.5, count))
    rows = rng.integers(canvas.shape[0], size=count)
    columns = rng.integers(canvas.shape[1], size=count)
    hits[rows, columns] = values
    for _ in range(canvas.count(1, max_hits)):
        start = canvas.position()
        length = min(2 + 2.5 * rng.pareto(1.6), 25)
        stop = start + length * unit_vector(canvas.angle())
        cv2.line(hits, start.astype(int), stop.astype(int), color=canvas.log_uniform(8, 300))
    canvas.image += blur(hits, canvas.uniform(0.3, 1.2))
    for _ in range(rng.integers(3)):
        _add_grazing_track(canvas)


def _add_grazing_track(canvas: Canvas) -> None:
    """A long particle track is sharper than the stars, and deposits its charge unevenly."""
    max_length = 100 if canvas.chance(0.7) else 350
    length = canvas.log_uniform(15, max_length)
    headings = canvas.angle() + canvas.log_uniform(0.003, 0.5) * canvas.smooth_noise(6, knots=3)
    points = canvas.position() + np.cumsum(unit_vector(headings).T, axis=0) * length / 5
    peak = canvas.log_uniform(8, 200)
    light = peak * np.exp(0.5 * canvas.smooth_noise(int(length), knots=int(length / 1.5)))
    canvas.draw_line(points, light, fwhm=min(canvas.uniform(0.8, 1.5), 0.7 * canvas.fwhm))


def add_bad_columns(canvas: Canvas) -> None:
    """Add bright and dark columns, whole or starting at a charge trap."""
    rows, columns = canvas.shape
    for _ in range(canvas.count(1, 8)):
        column = canvas.rng.integers(columns)
        width = canvas.count(1, 3)
        light = np.full(rows, canvas.sign() * canvas.log_uniform(0.3, 300), np.float32)
        if canvas.chance(0.5):
            from_trap = canvas.sign() * (canvas.y[:, 0] - canvas.uniform(0, rows))
            light *= (from_trap > 0) * np.exp(-np.abs(from_trap) / canvas.log_uniform(20, 5000))
        view = canvas.image[:, column : column + width]
        view += light[:, None] * canvas.rng.uniform(0.4, 1, view.shape[1])
        if canvas.chance(0.2):
            # The amplifier undershoots.
            canvas.image[:, column - 1] -= light * canvas.uniform(0.05, 0.5)


def add_banding(canvas: Canvas) -> None:
    """Add offsets to whole columns and perhaps rows, and steps between amplifiers."""
    rows, columns = canvas.shape
    bands = canvas.smooth_noise(columns, knots=int(columns / canvas.log_uniform(1, 12)))
    if canvas.chance(0.3):
        bands = bands**3 / 3  # a few strong ones
    if canvas.chance(0.3):
        bands = bands * (1 + 0.6 * canvas.smooth_noise(rows, knots=canvas.count(1, 5))[:, None])
    canvas.image += canvas.log_uniform(0.05, 1.2) * bands
    if canvas.chance(0.3):
        bands = canvas.smooth_noise(rows, knots=int(rows / canvas.log_uniform(1, 12)))
        canvas.image += canvas.log_uniform(0.05, 1) * bands[:, None]
    if canvas.chance(0.35):
        for axis in (canvas.x, canvas.y):
            canvas.image += canvas.sign() * canvas.log_uniform(0.2, 8) * (axis > canvas.uniform(0, axis.size))


def add_pattern_noise(canvas: Canvas) -> None:
    """Add electronic interference: waves at any angle, or stripes along the pixels' diagonals."""
    if canvas.chance(0.5):
        along, _ = rotate_offsets(canvas.x, canvas.y, canvas.angle())
        phase = along * canvas.log_uniform(0.1, 2)
        if canvas.chance(0.4):
            # The phase slips from row to row, which makes a herringbone.
            phase += (
                canvas.log_uniform(0.3, 5)
                * canvas.smooth_noise(len(phase), knots=canvas.count(3, 60))[:, None]
            )
        canvas.image += canvas.log_uniform(0.05, 1.2) * np.sin(phase)
        return
    rows, columns = canvas.shape
    stripes = canvas.smooth_noise(rows + columns - 1, knots=int((rows + columns) / canvas.log_uniform(1, 6)))
    if canvas.chance(0.5):
        stripes = np.resize(stripes[: canvas.count(4, 80)], len(stripes))
    stripes *= canvas.log_uniform(0.08, 1)
    canvas.image += np.lib.stride_tricks.sliding_window_view(stripes, columns)[:: canvas.sign()]


def add_smears(canvas: Canvas) -> None:
    """Add lumpy marks nearly along the rows or columns: scratches, glints and trapped charge."""
    for _ in range(canvas.count(1, 4)):
        start = canvas.position(margin=0.05)
        angle = canvas.axis_angle() + canvas.rng.choice([0, 0.04]) * canvas.rng.normal()
        ends = np.array([start, start + canvas.log_uniform(25, 160) * unit_vector(angle)])
        light = np.exp(0.7 * canvas.smooth_noise(30, knots=canvas.count(3, 7))) * np.hanning(30) ** 0.3
        peak = canvas.log_uniform(0.5, 5)
        if not canvas.chance(0.8):
            peak = -peak
        canvas.draw_line(ends, peak * light, fwhm=canvas.log_uniform(1.2, 6))


def add_chip_gap(canvas: Canvas) -> None:
    """Add the gap between two chips of a mosaic, filled from fewer exposures."""
    x, y = map(float, canvas.position(margin=-0.1))
    offset = canvas.x - x + canvas.uniform(-0.03, 0.03) * (canvas.y - y)
    gap = np.abs(offset) < canvas.log_uniform(1, 15)
    canvas.image[gap] += canvas.rng.normal(canvas.uniform(-0.4, 0.4), canvas.uniform(0.5, 2), gap.sum())
    canvas.image[offset > 0] += canvas.uniform(-1, 1)


def add_border(canvas: Canvas) -> None:
    """Add overscan, or the padding around a registered frame, sometimes with a bright seam."""
    depth = canvas.x - canvas.count(1, 70)
    if canvas.chance(0.5):
        depth = depth + canvas.rng.normal(0, 0.08) * (canvas.y - canvas.shape[0] / 2)
    if canvas.chance(0.5):
        depth = depth[:, ::-1]
    if canvas.chance(0.6):
        from_seam = np.minimum(np.abs(depth) / canvas.log_uniform(0.6, 6), 30)
        canvas.image += canvas.log_uniform(1, 60) * np.exp(-from_seam)
    outside = np.broadcast_to(depth < 0, canvas.shape)
    if canvas.chance(0.15):
        level = np.nan
    elif canvas.chance(0.15):
        level = canvas.log_uniform(1, 300)
    else:
        level = -canvas.log_uniform(0.5, 200)
    canvas.image[outside] = level + canvas.rng.normal(0, canvas.rng.choice([0, 0, 0.3, 1]), outside.sum())
    canvas.hidden |= outside
    if canvas.chroma is not None:
        canvas.chroma[:, outside] = 0


def add_edge_lines(canvas: Canvas) -> None:
    """Add the bright or dark first lines of a video frame or a cropped picture."""
    for _ in range(canvas.count(1, 3)):
        image = np.rot90(canvas.image, int(canvas.rng.integers(4)))
        first = canvas.count(1, 12) - 1
        light = np.exp(
            canvas.uniform(0, 0.5) * canvas.smooth_noise(image.shape[1], knots=canvas.count(2, 60))
        )
        if canvas.chance(0.3):
            light[canvas.rng.integers(len(light)) :] = 0  # analogue video starts with half a line
        image[first : first + canvas.count(1, 3)] += canvas.log_uniform(1, 80) * light
        if canvas.chance(0.5):
            image[:first] = -canvas.log_uniform(3, 60)
