"""Series of aligned frames, with all that makes a mover search raise false alarms."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from trailmask.simulate import _optics, _sensor, _sky, _stars
from trailmask.simulate._canvas import Canvas, blur, unit_vector

_MARGIN = 12


class SimulatedSeries(NamedTuple):
    """`cube` is in units of the sky noise, with NaN where it is masked. Times run from -0.5 to 0.5."""

    cube: np.ndarray
    times: np.ndarray
    duration: float


def simulated_series(size: int, rng: np.random.Generator) -> SimulatedSeries:
    """A night from an imaginary telescope, with no mover in it."""
    shape = (size + 2 * _MARGIN,) * 2
    static = Canvas(np.zeros(shape, np.float32), float(np.clip(rng.lognormal(0.95, 0.35), 1.4, 6)), rng)
    _stars.add_stars(static, density=static.log_uniform(3e-3, 0.08) / static.fwhm**2)
    for effect, chance in {_sky.add_galaxies: 0.6, _sky.add_nebula: 0.25, _stars.add_cluster: 0.1}.items():
        if static.chance(chance):
            effect(static)
    turning, detector = (Canvas(np.zeros(shape, np.float32), static.fwhm, rng) for _ in range(2))
    if static.chance(0.5):
        _stars.add_bright_stars(turning)
    _add_defects(detector)

    count = static.count(3, 24)
    gaps = np.exp(static.log_uniform(0.01, 1) * rng.standard_normal(count))
    times = (gaps.cumsum() - gaps[0]) / gaps[1:].sum() - 0.5
    drift = static.log_uniform(1, 40) * unit_vector(static.angle())
    dither, rotation = static.log_uniform(0.05, 5), static.sign() * static.log_uniform(0.02, 8)
    seeing, haze, misfit = (
        static.log_uniform(0.1, 0.8),
        static.log_uniform(0.01, 0.25),
        static.log_uniform(0.01, 0.2),
    )
    gain, full_well = static.log_uniform(10, 300), static.log_uniform(300, 2e4)
    hits, debayered = static.count(1, 60) * static.chance(0.5), static.chance(0.2)
    variables = np.maximum(static.image, 0) * (static.fractal_noise(12) > 2.2) * static.chance(0.4)

    # Focus and flexure drift through a night, and with them the halo and flare of every star.
    trend, flare = static.uniform(-1, 1), static.log_uniform(0.002, 0.04) * static.chance(0.6)
    flare_offsets = rng.normal(0, 1.5 * static.fwhm, (2, 2)) * [[1], [0.3]]
    halo = blur(static.image, static.fwhm * static.uniform(0.3, 3))
    banding = (
        static.log_uniform(0.1, 0.8)
        * static.chance(0.25)
        * np.exp(0.5 * static.smooth_noise(shape[1], knots=2))
    )

    frames = []
    for time in times:
        # The optics turn against the sky on an alt-az mount, and the detector drifts.
        light = static.image + variables * static.uniform(-0.3, 0.3)
        if flare:
            share = flare * (1 + 2 * trend * time + rng.normal(0, 0.2))
            light += share * _moved(halo, flare_offsets[0] + time * flare_offsets[1], 0)
        if turning.image.any():
            light = light + _turned_about_peak(turning.image, rotation * time)
        light = _moved(light, rng.normal(0, misfit, 2), rng.normal(0, misfit / size * 60))
        blurs = np.maximum(
            static.fwhm
            / 2.355
            * seeing
            * np.clip(0.5 + trend * time + rng.normal(0, 0.2), 0, 1)
            * rng.uniform(0.6, 1.4, 2),
            0.05,
        )
        frame = Canvas(cv2.GaussianBlur(light, (0, 0), blurs[0], sigmaY=blurs[1]), static.fwhm, rng)
        frame.image *= np.exp(-haze * rng.exponential())
        noise = Canvas(rng.standard_normal(shape, np.float32), static.fwhm, rng)
        noise.image *= np.sqrt(np.maximum(frame.image / gain + frame.uniform(1, 1.3) ** 2, 0.3))
        noise.image += banding * rng.standard_normal(shape[1], np.float32)
        if hits and frame.chance(0.5):
            _sensor.add_cosmic_rays(noise, hits)
        noise.image += _moved(detector.image, np.rint(drift * time + rng.normal(0, dither, 2)), 0)
        frame.image += _moved(blur(noise.image, 1.7) * 2 if debayered else noise.image, rng.random(2), 0)
        _add_weather(frame)
        frames.append(np.minimum(frame.image, full_well)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN])
    return SimulatedSeries(np.array(frames), times, float(np.diff(times).min() * static.uniform(0.1, 1)))


def _add_defects(detector: Canvas) -> None:
    if detector.chance(0.6):
        count = detector.count(3, 300)
        places = tuple(detector.rng.integers(detector.shape[0], size=(2, count)))
        detector.image[places] += np.exp(detector.rng.uniform(0.5, detector.uniform(2, 6), count))
        detector.image[:] = blur(detector.image, detector.uniform(0.1, 0.9))
    for effect, chance in {
        _sensor.add_bad_columns: 0.3,
        _optics.add_dust_rings: 0.2,
        _sensor.add_smears: 0.2,
    }.items():
        if detector.chance(chance):
            effect(detector)
    if detector.chance(0.15):
        # The edge of the overscan, or of a vignette.
        depth = detector.x - detector.uniform(_MARGIN, 60) + detector.rng.choice([0, 0.05]) * detector.y
        detector.image -= detector.log_uniform(3, 200) / (
            1 + np.exp(np.clip(depth / detector.log_uniform(0.2, 8), -30, 30))
        )


def _add_weather(frame: Canvas) -> None:
    """Cloud, a trail too faint to be masked, and one that was."""
    if frame.chance(0.08):
        frame.image += frame.log_uniform(0.2, 3) * frame.fractal_noise(frame.log_uniform(60, 300))
    for masked in (True, False):
        if frame.chance(0.06):
            line = frame.position() + np.outer([-1, 1], frame.size * unit_vector(frame.angle()))
            frame.draw_line(line, frame.log_uniform(0.3, 3), frame.fwhm * frame.uniform(1, 2.5))
            if masked:
                cv2.line(frame.image, *line.astype(int), np.nan, frame.count(3, 30))


def _moved(image: np.ndarray, shift: np.ndarray, degrees: float) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D((len(image) / 2, len(image) / 2), degrees, 1)
    matrix[:, 2] += shift
    return cv2.warpAffine(image, matrix, image.shape, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _turned_about_peak(image: np.ndarray, degrees: float) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(tuple(cv2.minMaxLoc(image)[3]), degrees, 1)
    return cv2.warpAffine(image, matrix, image.shape, borderMode=cv2.BORDER_REPLICATE)
