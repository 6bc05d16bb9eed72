"""What detectors and picture processing add."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.simulate._canvas import Canvas, heading


def add_noise(canvas: Canvas, level: float = 1.0) -> None:
    """Read and photon noise, in some frames correlated by resampling or debayering."""
    noise = canvas.rng.standard_normal(canvas.shape, np.float32)
    if canvas.chance(0.35):
        noise = canvas.blur(noise, min(canvas.fwhm, canvas.uniform(1, 3)))
        noise /= noise[::4, ::4].std()
    if canvas.chance(0.08):
        # The peak-hold frames of video cameras have a long bright tail.
        noise = (np.exp(0.35 * noise) - 1) / 0.38
    canvas.image += level * noise * np.sqrt(np.maximum(1 + canvas.image / canvas.log_uniform(20, 500), 0.15))


def add_cosmic_rays(canvas: Canvas, most: int = 400) -> None:
    """Hot pixels and particle tracks, which the optics never blurred."""
    rng = canvas.rng
    hits = np.zeros(canvas.shape, np.float32)
    count = canvas.count(5, 8 * most)
    hits[rng.integers(canvas.shape[0], size=count), rng.integers(canvas.shape[1], size=count)] = np.exp(
        rng.uniform(1, 5.5, count)
    )
    for _ in range(canvas.count(1, most)):
        start = canvas.place()
        stop = start + min(2 + 2.5 * rng.pareto(1.6), 25) * heading(canvas.angle())
        cv2.line(hits, start.astype(int), stop.astype(int), canvas.log_uniform(8, 300))
    canvas.image += canvas.blur(hits, canvas.uniform(0.3, 1.2))
    for _ in range(canvas.rng.integers(3)):
        length = canvas.log_uniform(15, 100 if canvas.chance(0.7) else 350)
        turns = canvas.angle() + canvas.log_uniform(0.003, 0.5) * canvas.wander(6, 3)
        points = canvas.place() + np.cumsum(heading(turns).T, axis=0) * length / 5
        light = canvas.log_uniform(8, 200) * np.exp(0.5 * canvas.wander(int(length), int(length / 1.5)))
        canvas.line(points, light, min(canvas.uniform(0.8, 1.5), 0.7 * canvas.fwhm))


def add_bad_columns(canvas: Canvas) -> None:
    """Bright and dark columns, whole or starting at a trap."""
    for _ in range(canvas.count(1, 8)):
        column, width = canvas.rng.integers(canvas.shape[1]), canvas.count(1, 3)
        light = np.full(canvas.shape[0], canvas.sign() * canvas.log_uniform(0.3, 300), np.float32)
        if canvas.chance(0.5):
            distance = canvas.sign() * (canvas.y[:, 0] - canvas.uniform(0, canvas.shape[0]))
            light *= (distance > 0) * np.exp(-np.abs(distance) / canvas.log_uniform(20, 5000))
        view = canvas.image[:, column : column + width]
        view += light[:, None] * canvas.rng.uniform(0.4, 1, view.shape[1])
        if canvas.chance(0.2):
            canvas.image[:, column - 1] -= light * canvas.uniform(0.05, 0.5)


def add_readout_pattern(canvas: Canvas) -> None:
    """Banding, steps between amplifiers, and interference."""
    columns = canvas.shape[1]
    canvas.image += canvas.log_uniform(0.05, 0.7) * canvas.wander(
        columns, int(columns / canvas.log_uniform(1, 12))
    )
    if canvas.chance(0.4):
        for axis in (canvas.x, canvas.y):
            canvas.image += canvas.sign() * canvas.log_uniform(0.2, 8) * (axis > canvas.uniform(0, axis.size))
    if canvas.chance(0.3):
        kx, ky = map(float, heading(canvas.angle()) * canvas.log_uniform(0.1, 1.5))
        canvas.image += canvas.log_uniform(0.05, 0.6) * np.sin(kx * canvas.x + ky * canvas.y)


def add_flat_field(canvas: Canvas) -> None:
    """Dust rings."""
    radius = canvas.log_uniform(8, 60)
    for _ in range(canvas.count(1, 12)):
        view, dx, dy = canvas.window(canvas.place(), 1.5 * radius)
        view -= canvas.log_uniform(0.2, 4) * np.exp(
            -(((np.hypot(dx, dy) / radius - 0.75) / 0.25) ** 4).clip(0, 30)
        )


def add_smears(canvas: Canvas) -> None:
    """Lumpy marks nearly along the rows or columns: scratches, glints and trapped charge."""
    for _ in range(canvas.count(1, 4)):
        start = canvas.place(0.05)
        angle = canvas.rng.integers(4) * np.pi / 2 + canvas.rng.choice([0, 0.04]) * canvas.rng.normal()
        ends = np.array([start, start + canvas.log_uniform(25, 160) * heading(angle)])
        light = np.exp(0.7 * canvas.wander(30, canvas.count(3, 7))) * np.hanning(30) ** 0.3
        peak = canvas.log_uniform(0.5, 5) * (1 if canvas.chance(0.8) else -1)
        canvas.line(ends, peak * light, canvas.log_uniform(1.2, 6))


def add_seam(canvas: Canvas) -> None:
    """The gap between two chips of a mosaic, filled from fewer exposures."""
    x, y = map(float, canvas.place(-0.1))
    depth = canvas.x - x + canvas.uniform(-0.03, 0.03) * (canvas.y - y)
    gap = np.abs(depth) < canvas.log_uniform(1, 15)
    canvas.image[gap] += canvas.rng.normal(canvas.uniform(-0.4, 0.4), canvas.uniform(0.5, 2), gap.sum())
    canvas.image += canvas.uniform(-1, 1) * (depth > 0)


def add_vignette(canvas: Canvas) -> None:
    fall = canvas.log_uniform(3, 300)
    tilt = canvas.uniform(-0.06, 0.06)
    for axis, size in [
        (canvas.x + tilt * canvas.y, canvas.x.size),
        (canvas.y - tilt * canvas.x, canvas.y.size),
    ]:
        edge = np.maximum(
            np.minimum(axis + canvas.uniform(-30, 60), size - axis + canvas.uniform(-30, 60)), 0
        )
        canvas.image -= fall * np.exp(-((edge / canvas.log_uniform(10, 150)) ** 2))


def add_border(canvas: Canvas) -> None:
    """Overscan, or the padding around a registered frame, sometimes with a bright seam."""
    tilt = canvas.rng.normal(0, 0.08) if canvas.chance(0.5) else 0
    depth = canvas.x + float(tilt) * (canvas.y - canvas.shape[0] / 2) - canvas.count(1, 70)
    if canvas.chance(0.6):
        canvas.image += canvas.log_uniform(1, 60) * np.exp(-np.abs(depth) / canvas.log_uniform(0.6, 6))
    fill = canvas.sign() * canvas.log_uniform(1, 300) if canvas.chance(0.3) else -canvas.log_uniform(0.5, 100)
    noise = canvas.rng.choice([0, 0, 0.3, 1]) * canvas.rng.standard_normal(canvas.shape, np.float32)
    outside = np.broadcast_to(depth < 0, canvas.shape)
    canvas.image[outside] = np.nan if canvas.chance(0.15) else fill + noise[outside]
    canvas.hidden |= outside


def develop(canvas: Canvas) -> None:
    """Stretch, denoise, sharpen and compress the frame into an 8-bit picture."""
    knee, black = canvas.log_uniform(4, 200), canvas.log_uniform(1.5, 40)
    picture = knee * np.arcsinh(np.nan_to_num(canvas.image) / knee)
    if canvas.chance(0.4):
        # Noise reduction flattens all detail below a threshold, and faint stretches of a trail with it.
        strength, threshold = canvas.uniform(0.5, 0.97), canvas.uniform(1, 4)
        picture += strength * np.clip(
            canvas.blur(picture, canvas.uniform(3, 12)) - picture, -threshold, threshold
        )
    if canvas.chance(0.5):
        picture += canvas.log_uniform(0.3, 3) * (picture - canvas.blur(picture, canvas.uniform(2, 7)))
    gain = min(canvas.log_uniform(1.5, 25), 130 / black)
    picture = np.clip((picture + black) * gain, 0, 255).astype(np.uint8)
    if canvas.chance(0.7):
        encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, canvas.count(65, 98)])[1]
        picture = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    canvas.image = picture.astype(np.float32)
