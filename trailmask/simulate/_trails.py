"""Random trails: their tracks, their brightness, and their images before the camera's processing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from trailmask.core import KINDS, Label, LabelledFrame
from trailmask.imaging import is_inside, line_length, line_normals, points_at, resample_line
from trailmask.simulate._canvas import FWHM_PER_SIGMA, GAUSSIAN_AREA, Canvas, unit_vector
from trailmask.simulate._light_curves import (
    STEP,
    Light,
    LightCurve,
    draw_aircraft,
    draw_meteor,
    draw_satellite,
)
from trailmask.simulate._render import LINE_AREA, draw_points

MIN_LENGTH = 14  # pixels. Anything shorter could be a double star or a cosmic ray.
_LOCAL_SPAN = 150  # pixels. Most trails are bright enough to show within this length.
_WING_RATIO = 2.3  # of the widths of successive Gaussians in the PSF, which mimic power-law wings
_FAINTEST_WING = 0.1  # in units of the noise
_CHUNK = 400  # samples drawn at a time, so that a diagonal's bounding boxes stay small
_LIGHT_CURVES = {"satellite": draw_satellite, "meteor": draw_meteor, "aircraft": draw_aircraft}


@dataclass(frozen=True)
class TrailMix:
    """The trails that one type of camera records.

    Attributes
    ----------
    kinds : tuple of float
        The probabilities of a satellite, a meteor and an aircraft.
    crossing, short, curved, defocused : float
        The probabilities that a satellite crosses the whole frame, is under 70 pixels long, is bent by the
        lens, or is out of focus.
    interlaced : bool
        Whether alternate rows are exposed in turn.
    threshold : float
        The light that a trail loses, in units of the noise. In the maximum over many video frames, it shows
        only where it outshines the brightest noise of all the other frames.
    """

    kinds: tuple[float, float, float]
    crossing: float
    short: float
    curved: float
    defocused: float = 0.0
    interlaced: bool = False
    threshold: float = 0.0


class _Psf(NamedTuple):
    """A Gaussian core of `fwhm` pixels, and wider Gaussians, each `wing` times as high as the last."""

    fwhm: float
    wing: float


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
    track = _draw_track(canvas, kind, mix, long=faint)
    length = line_length(track)
    if length < MIN_LENGTH:
        return
    fwhm = canvas.fwhm * canvas.log_uniform(0.75, 2.3 if kind == "satellite" else 1.5)
    psf = _Psf(fwhm=max(1.0, min(fwhm, length / 6)), wing=canvas.log_uniform(0.015, 0.2))
    along = np.arange(0, length, STEP)
    curve = _LIGHT_CURVES[kind](canvas, along, psf.fwhm)
    if curve.fireball:
        psf = psf._replace(wing=canvas.uniform(0.04, 0.28))
    if kind == "satellite" and length > 200 and canvas.chance(mix.defocused):
        psf = psf._replace(fwhm=min(canvas.uniform(4, 14), length / 25))
        curve = _defocus(canvas, curve, fwhm=psf.fwhm)
    offsets = [light.offset for light in curve.lights]
    width = psf.fwhm + max(offsets) - min(offsets)

    total = np.sum([light.brightness for light in curve.lights], axis=0)
    apparent = gaussian_filter1d(total, psf.fwhm / FWHM_PER_SIGMA / STEP, mode="constant") * psf.fwhm / width
    positions = points_at(track, along)
    in_frame = apparent * is_inside(positions, canvas.shape)
    if np.count_nonzero(in_frame) < 4 or in_frame.max() < 1e-3 * apparent.max():
        return
    peak = _draw_peak(canvas, in_frame / in_frame.max(), width, curve, faint=faint) + mix.threshold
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
        _render(canvas, positions, curve.lights, psf, gain=gain, peak=peak, field_length=field_length)
        if kind != "aircraft" and not mix.threshold and canvas.chance(0.12):
            _add_stars_beneath(canvas, positions, noise=gain * in_frame.max() / peak)
        inside = is_inside(positions, canvas.shape)
        segments = len(track) - 1
        if inside.sum() > 1:
            truth.ignore.append(Label(_simplify(positions[inside], segments), 2 * width))
        seen = np.flatnonzero(inside & shows)
        if len(seen) and (seen[-1] - seen[0]) * STEP >= MIN_LENGTH:
            stretch = slice(seen[0], seen[-1] + 1)
            apparent_kind = _name_kind(curve, apparent[stretch])
            truth.trails.append(Label(_simplify(positions[stretch], segments), width, apparent_kind))
        # The next satellite of a train. Unlike an aircraft's lights, they are not abreast.
        positions = positions + line_normals(track)[0] * width * canvas.log_uniform(5, 40)
        positions += canvas.uniform(-0.3, 0.3) * (track[-1] - track[0])


def _draw_track(canvas: Canvas, kind: str, mix: TrailMix, *, long: bool) -> np.ndarray:
    """A centre line. A meteor's is not cut to the frame, so that it can leave at any brightness."""
    crosses = canvas.chance(mix.crossing * {"satellite": 1, "meteor": 0.2, "aircraft": 0.8}[kind])
    if crosses:
        length = 3 * canvas.size
    elif long:
        length = canvas.size * canvas.log_uniform(0.7, 2)
    elif canvas.chance(mix.short * {"satellite": 1, "meteor": 0.6, "aircraft": 0.4}[kind]):
        length = canvas.log_uniform(16 if kind == "satellite" else 26, 70)
    else:
        length = canvas.log_uniform(30 if kind == "satellite" else 60, max(1.2 * canvas.size, 70))
    angle = canvas.angle()
    if canvas.chance(0.25 if crosses else 0.04):
        # Nearly along the rows or columns, where the detector's defects are.
        angle = canvas.axis_angle()
        if canvas.chance(0.85):
            angle += canvas.sign() * canvas.log_uniform(0.002, 0.04)

    along = np.linspace(-length / 2, length / 2, 400)
    across = np.zeros_like(along)
    segments = 1
    if canvas.chance(0.05 if long else mix.curved + 0.15 * (kind == "aircraft")):
        max_curvature = 1.6 if kind == "aircraft" else 0.7  # radians in a frame's width
        across += canvas.sign() * canvas.log_uniform(0.02, max_curvature) / canvas.size * along**2 / 2
        segments = 24
    if kind != "meteor" and canvas.chance(0.08):
        # The mount shakes, or the aircraft does.
        across += (
            canvas.uniform(0.1, 0.4) * canvas.fwhm * canvas.smooth_noise(400, knots=int(length / 60) + 1)
        )
        segments = 24
    points = canvas.position(margin=-0.04) + np.outer(along, unit_vector(angle))
    points += np.outer(across, unit_vector(angle + np.pi / 2))
    if kind != "meteor":
        # It runs on a little past the edge, so that it does not fade there.
        margin = 4 * canvas.fwhm + length / len(along)
        near = np.flatnonzero(is_inside(points + margin, tuple(np.add(canvas.shape, 2 * margin))))
        points = points[near[0] : near[-1] + 1]
    return _simplify(points, segments)


def _simplify(points: np.ndarray, segments: int) -> np.ndarray:
    """The same line in at most `segments` pieces, none of them needlessly short."""
    if segments == 1:
        return points[[0, -1]]
    return resample_line(points, max(line_length(points) / (segments - 1), 25))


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


def _draw_peak(canvas: Canvas, light: np.ndarray, width: float, curve: LightCurve, *, faint: bool) -> float:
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


def _name_kind(curve: LightCurve, visible_light: np.ndarray) -> str | None:
    """A meteor gives itself away only if the part that shows changes in brightness."""
    if curve.kind == "meteor" and min(visible_light[0], visible_light[-1]) > 0.6 * visible_light.max():
        return None
    return curve.kind


def _render(
    canvas: Canvas,
    positions: np.ndarray,
    lights: list[Light],
    psf: _Psf,
    *,
    gain: float,
    peak: float,
    field_length: float,
) -> None:
    """Draw each light through the PSF. Only bright trails need its outer Gaussians, which make them bloom.

    `field_length` is how far the object moves during one field of interlaced video, in pixels, or else 0.
    """
    normals = line_normals(positions)
    # As (sample, light, ...).
    points = np.stack([positions + light.offset * normals for light in lights], axis=1)
    brightness = np.stack([light.brightness for light in lights], axis=1)
    tints = np.stack([np.broadcast_to(light.tint, positions.shape) for light in lights], axis=1)
    fields: dict[int | None, np.ndarray] = {None: brightness}
    if field_length:
        parity = (np.arange(len(positions))[:, None] * STEP // field_length) % 2
        fields = {field: 1.5 * brightness * (parity == field) for field in (0, 1)}

    for order in range(5):
        height = psf.wing**order
        fwhm = psf.fwhm * _WING_RATIO**order
        if order > 0 and (peak * height < _FAINTEST_WING or fwhm > canvas.size / 3):
            break
        scale = gain * height * (1 - psf.wing) * LINE_AREA * fwhm * STEP
        chunk_size = _CHUNK * max(1, int(fwhm / 5))
        for start in range(0, len(positions), chunk_size):
            chunk = slice(start, start + chunk_size)
            for field, light in fields.items():
                flux = scale * light[chunk].ravel()
                tint = tints[chunk].reshape(-1, 2)
                draw_points(canvas, points[chunk].reshape(-1, 2), flux, fwhm=fwhm, tint=tint, field=field)


def _add_stars_beneath(canvas: Canvas, positions: np.ndarray, *, noise: float) -> None:
    """Unlike an aircraft's flashes, stars under a trail are unevenly spaced and off its centre line."""
    count = min(canvas.count(1, 12), 1 + int(len(positions) * STEP / canvas.fwhm / 12))
    stars = canvas.rng.choice(positions, count) + canvas.rng.normal(0, canvas.fwhm, (count, 2))
    peaks = noise * canvas.log_uniform(5, 150) * canvas.rng.lognormal(0, canvas.uniform(0, 1), count)
    draw_points(canvas, stars, peaks * GAUSSIAN_AREA * canvas.fwhm**2, fwhm=canvas.fwhm)
