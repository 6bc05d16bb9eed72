"""Random trails: their brightness, their light on a canvas, and their labels."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from trailmask.core import KINDS, Label, LabelledFrame
from trailmask.imaging import is_inside, line_length, line_normals, points_at
from trailmask.simulate._canvas import FWHM_PER_SIGMA, GAUSSIAN_AREA, Canvas
from trailmask.simulate._light_curves import (
    STEP,
    Light,
    LightCurve,
    sample_aircraft,
    sample_meteor,
    sample_satellite,
)
from trailmask.simulate._render import Psf, draw_lights, draw_points
from trailmask.simulate._tracks import TrailMix, sample_track, simplify_line

MIN_LENGTH = 14  # pixels. Anything shorter could be a double star or a cosmic ray.
_LOCAL_SPAN = 150  # pixels. Most trails are bright enough to show within this length.
_LIGHT_CURVES = {"satellite": sample_satellite, "meteor": sample_meteor, "aircraft": sample_aircraft}


def add_random_trail(
    canvas: Canvas,
    truth: LabelledFrame,
    mix: TrailMix,
    *,
    noise: np.ndarray | None = None,
    faint: bool = False,
) -> None:
    """Draw one random trail, or a train of them, and list it in `truth`.

    `noise` is a coarse map of the frame's noise, where that is not 1. A `faint` trail is a long
    satellite's, near the limit of the line search.
    """
    kind = "satellite" if faint else str(canvas.rng.choice(KINDS, p=mix.kinds))
    track = sample_track(canvas, kind, mix, long=faint)
    length = line_length(track)
    if length < MIN_LENGTH:
        return
    along = np.arange(0, length, STEP)
    curve, psf = _sample_appearance(canvas, kind, along, mix, length=length)
    offsets = [light.offset for light in curve.lights]
    width = psf.fwhm + max(offsets) - min(offsets)

    total = np.sum([light.brightness for light in curve.lights], axis=0)
    apparent = gaussian_filter1d(total, psf.fwhm / FWHM_PER_SIGMA / STEP, mode="constant") * psf.fwhm / width
    positions = points_at(track, along)
    in_frame = apparent * is_inside(positions, canvas.shape)
    if np.count_nonzero(in_frame) < 4 or in_frame.max() < 1e-3 * apparent.max():
        return
    peak = _sample_peak(canvas, in_frame / in_frame.max(), width, curve, faint=faint) + mix.threshold
    gain = peak / in_frame.max()
    # A meteor ends where it sinks into the noise. Other trails end where their light is cut off.
    floor = min(0.7, 0.2 * peak) + mix.threshold if kind == "meteor" else min(0.2, 0.01 * peak)
    shows = gain * apparent > floor
    gain *= _look_up_noise(canvas, noise, positions)

    field_length = 0.0
    if mix.interlaced:
        field_length = canvas.log_uniform(1, 14) if kind == "meteor" else STEP

    copies = canvas.count(2, 6) if kind == "satellite" and length > 200 and canvas.chance(0.1) else 1
    for _ in range(copies):
        draw_lights(canvas, positions, curve.lights, psf, gain=gain, peak=peak, field_length=field_length)
        if kind != "aircraft" and not mix.threshold and canvas.chance(0.12):
            _add_stars_beneath(canvas, positions, noise=gain * in_frame.max() / peak)
        whole = Label(positions, width, curve.kind)
        _add_labels(truth, whole, np.where(shows, apparent, 0), segments=len(track) - 1)
        # The next satellite of a train. Unlike an aircraft's lights, they are not abreast.
        positions = positions + line_normals(track)[0] * width * canvas.log_uniform(5, 40)
        positions += canvas.uniform(-0.3, 0.3) * (track[-1] - track[0])


def _sample_appearance(
    canvas: Canvas, kind: str, along: np.ndarray, mix: TrailMix, *, length: float
) -> tuple[LightCurve, Psf]:
    # Satellites are near enough to be resolved or defocused by a telescope.
    fwhm = canvas.fwhm * canvas.log_uniform(0.75, 2.3 if kind == "satellite" else 1.5)
    psf = Psf(fwhm=max(1.0, min(fwhm, length / 6)), wing=canvas.log_uniform(0.015, 0.2))
    curve = _LIGHT_CURVES[kind](canvas, along, psf.fwhm)
    if curve.fireball:
        psf = psf._replace(wing=canvas.uniform(0.04, 0.28))
    if kind == "satellite" and length > 200 and canvas.chance(mix.defocused):
        psf = psf._replace(fwhm=min(canvas.uniform(4, 14), length / 25))
        curve = _defocus(canvas, curve, fwhm=psf.fwhm)
    return curve, psf


def _defocus(canvas: Canvas, curve: LightCurve, *, fwhm: float) -> LightCurve:
    """A near object images the pupil: a flat-topped band, with a dip if the telescope is obstructed."""
    (light,) = curve.lights
    offsets = np.linspace(-1, 1, 5)
    weights = 1 - canvas.uniform(0, 0.5) * (1 - offsets**2)
    half_width = fwhm * canvas.uniform(0.3, 1.2)
    lights = [
        Light(light.brightness * weight, light.tint, half_width * x) for x, weight in zip(offsets, weights)
    ]
    return curve._replace(lights=lights)


def _sample_peak(canvas: Canvas, light: np.ndarray, width: float, curve: LightCurve, *, faint: bool) -> float:
    """A trail's peak in units of the noise, drawn by its matched-filter S/N. `light` has a maximum of 1."""
    if curve.fireball:
        return canvas.log_uniform(200, 2e5)
    length = np.count_nonzero(light) * STEP
    if curve.kind == "meteor":
        # It must show without its flares, which alone would pass for stars.
        light = np.minimum(light, np.quantile(light[light > 0], 0.75))
    snr_per_peak = float(np.sqrt(0.75 * width * (light**2).sum() * STEP))
    if faint or (curve.kind == "satellite" and length > 250 and canvas.chance(0.2)):
        return canvas.log_uniform(8, 30) / snr_per_peak
    # Taper and flashes need more light than the bare line does, and so does a short trail.
    min_snr = 12 if curve.kind == "satellite" else 24
    if length < 100:
        min_snr += 5
    max_snr = 10 * min_snr if canvas.chance(0.55) else 5000
    return canvas.log_uniform(min_snr, max_snr) / (snr_per_peak * min(1, _LOCAL_SPAN / length) ** 0.5)


def _look_up_noise(canvas: Canvas, noise: np.ndarray | None, positions: np.ndarray) -> float:
    if noise is None:
        return 1.0
    positions = positions[is_inside(positions, canvas.shape)]
    columns, rows = (np.clip(positions / canvas.shape[::-1], 0, 0.999) * noise.shape[::-1]).astype(int).T
    return float(np.median(noise[rows, columns]))


def _add_labels(truth: LabelledFrame, whole: Label, light: np.ndarray, *, segments: int) -> None:
    """Label the stretch of a track that shows: where `light`, one value for each point, is above 0."""
    inside = is_inside(whole.points, truth.data.shape)
    if inside.sum() > 1:
        truth.ignore.append(Label(simplify_line(whole.points[inside], segments), 2 * whole.width))
    seen = np.flatnonzero(inside & (light > 0))
    if len(seen) == 0 or (seen[-1] - seen[0]) * STEP < MIN_LENGTH:
        return
    kind = whole.kind
    if kind == "meteor" and light[seen[[0, -1]]].min() > 0.6 * light[seen].max():
        kind = None  # its taper is outside the frame
    points = simplify_line(whole.points[seen[0] : seen[-1] + 1], segments)
    truth.trails.append(Label(points, whole.width, kind))


def _add_stars_beneath(canvas: Canvas, positions: np.ndarray, *, noise: float) -> None:
    """Unlike an aircraft's flashes, stars under a trail are unevenly spaced and off its centre line."""
    count = min(canvas.count(1, 12), 1 + int(len(positions) * STEP / canvas.fwhm / 12))
    stars = canvas.rng.choice(positions, count) + canvas.rng.normal(0, canvas.fwhm, (count, 2))
    peaks = noise * canvas.log_uniform(5, 150) * canvas.rng.lognormal(0, canvas.uniform(0, 1), count)
    draw_points(canvas, stars, peaks * GAUSSIAN_AREA * canvas.fwhm**2, fwhm=canvas.fwhm)
