"""Series of aligned frames, with all that makes a mover search raise false alarms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from trailmask.simulate import _optics, _sensor, _sky, _stars
from trailmask.simulate._cameras import Effects, apply_effects
from trailmask.simulate._canvas import FWHM_PER_SIGMA, Canvas, blur, unit_vector

_MARGIN = 12  # pixels drawn around each frame and cut off, so that shifts leave no edge
_SKY: Effects = {_sky.add_galaxies: 0.6, _sky.add_nebula: 0.25, _stars.add_cluster: 0.1}
_DEFECTS: Effects = {_sensor.add_bad_columns: 0.3, _optics.add_dust_rings: 0.2, _sensor.add_smears: 0.2}


class SimulatedSeries(NamedTuple):
    """Aligned frames and their times.

    Attributes
    ----------
    cube : `~numpy.ndarray`
        (frames, rows, columns) float32, in units of the sky noise, with NaN where it is masked.
    times : `~numpy.ndarray`
        (frames,) mid-exposure times, which run from -0.5 to 0.5.
    duration : float
        The length of an exposure, in the same units.
    """

    cube: np.ndarray
    times: np.ndarray
    duration: float


@dataclass(frozen=True)
class _Night:
    """What changes from frame to frame, and by how much. Rates are per length of the series."""

    drift: np.ndarray  # of the detector against the sky, in pixels
    dither: float  # pixels
    field_rotation: float  # degrees
    seeing_change: float  # as a fraction of the FWHM
    extinction: float  # the mean optical depth of haze
    alignment_error: float  # pixels
    gain: float  # the light whose photon noise equals the sky's
    full_well: float
    cosmic_rays: int  # the most in a frame
    debayered: bool
    variable_stars: np.ndarray
    focus_trend: float  # from -1 to 1
    flare_fraction: float  # of each star's light
    flare_offset: np.ndarray  # pixels
    flare_drift: np.ndarray  # pixels
    halos: np.ndarray
    banding: np.ndarray  # its amplitude in each column


def simulated_series(size: int, rng: np.random.Generator) -> SimulatedSeries:
    """Simulate a night from an imaginary telescope, with no mover in it.

    Parameters
    ----------
    size : int
        The number of rows and of columns.
    rng : `~numpy.random.Generator`
        Decides everything in the series, which has 3 to 24 frames.

    Returns
    -------
    `SimulatedSeries`

    Examples
    --------
    >>> import numpy as np
    >>> from trailmask.simulate import simulated_series
    >>> series = simulated_series(64, np.random.default_rng(0))
    >>> series.cube.shape == (len(series.times), 64, 64)
    True
    """
    side = size + 2 * _MARGIN
    fwhm = float(np.clip(rng.lognormal(0.95, 0.35), 1.4, 6))
    sky = Canvas(np.zeros((side, side), np.float32), fwhm, rng)
    _stars.add_stars(sky, density=sky.log_uniform(3e-3, 0.08) / fwhm**2)
    apply_effects(sky, _SKY)
    # Spikes turn against the sky on an alt-az mount, and the detector's defects drift across it.
    spikes = sky.blank()
    if sky.chance(0.5):
        _stars.add_bright_stars(spikes)
    defects = sky.blank()
    _add_defects(defects)

    count = sky.count(3, 24)
    gaps = np.exp(sky.log_uniform(0.01, 1) * rng.standard_normal(count))
    times = (gaps.cumsum() - gaps[0]) / gaps[1:].sum() - 0.5
    night = _draw_night(sky)
    frames = []
    for time in times:
        frame = _expose(sky, spikes.image, night, time)
        _read_out(frame, defects.image, night, time)
        _add_weather(frame)
        frames.append(np.minimum(frame.image, night.full_well)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN])
    duration = float(np.diff(times).min() * sky.uniform(0.1, 1))
    return SimulatedSeries(np.array(frames), times, duration)


def _draw_night(sky: Canvas) -> _Night:
    def sometimes(value: float | np.ndarray, *, probability: float) -> np.ndarray:
        return np.asarray(value) if sky.chance(probability) else np.zeros_like(value)

    return _Night(
        drift=sky.log_uniform(1, 40) * unit_vector(sky.angle()),
        dither=sky.log_uniform(0.05, 5),
        field_rotation=sky.sign() * sky.log_uniform(0.02, 8),
        seeing_change=sky.log_uniform(0.1, 0.8),
        extinction=sky.log_uniform(0.01, 0.25),
        alignment_error=sky.log_uniform(0.01, 0.2),
        gain=sky.log_uniform(10, 300),
        full_well=sky.log_uniform(300, 2e4),
        cosmic_rays=int(sometimes(sky.count(1, 60), probability=0.5)),
        debayered=sky.chance(0.2),
        variable_stars=sometimes(
            np.maximum(sky.image, 0) * (sky.fractal_noise(scale=12) > 2.2), probability=0.4
        ),
        focus_trend=sky.uniform(-1, 1),
        flare_fraction=float(sometimes(sky.log_uniform(0.002, 0.04), probability=0.6)),
        flare_offset=sky.rng.normal(0, 1.5 * sky.fwhm, 2),
        flare_drift=0.3 * sky.rng.normal(0, 1.5 * sky.fwhm, 2),
        halos=blur(sky.image, sky.fwhm * sky.uniform(0.3, 3)),
        banding=float(sometimes(sky.log_uniform(0.1, 0.8), probability=0.25))
        * np.exp(0.5 * sky.smooth_noise(sky.shape[1], knots=2)),
    )


def _expose(sky: Canvas, spikes: np.ndarray, night: _Night, time: float) -> Canvas:
    """The light of one frame, before any noise."""
    rng = sky.rng
    light = sky.image + night.variable_stars * sky.uniform(-0.3, 0.3)
    if night.flare_fraction:
        # Focus and flexure drift through a night, and with them the flare beside every star.
        fraction = night.flare_fraction * (1 + 2 * night.focus_trend * time + rng.normal(0, 0.2))
        light += fraction * _shift(night.halos, night.flare_offset + time * night.flare_drift)
    if spikes.any():
        light = light + _rotate_about_peak(spikes, degrees=night.field_rotation * time)
    offset = rng.normal(0, night.alignment_error, 2)
    degrees = rng.normal(0, night.alignment_error / (sky.size - 2 * _MARGIN) * 60)
    light = _shift(light, offset, degrees=degrees)

    defocus = np.clip(0.5 + night.focus_trend * time + rng.normal(0, 0.2), 0, 1)
    sigma = sky.fwhm / FWHM_PER_SIGMA * night.seeing_change * defocus
    sigma_x, sigma_y = np.maximum(sigma * rng.uniform(0.6, 1.4, 2), 0.05)
    light = cv2.GaussianBlur(light, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    light *= np.exp(-night.extinction * rng.exponential())
    return Canvas(light, sky.fwhm, rng)


def _read_out(frame: Canvas, defects: np.ndarray, night: _Night, time: float) -> None:
    """Add all that the detector contributes, resampled as alignment leaves it."""
    rng = frame.rng
    noise = Canvas(frame.white_noise(), frame.fwhm, rng)
    noise.image *= np.sqrt(np.maximum(frame.image / night.gain + frame.uniform(1, 1.3) ** 2, 0.3))
    noise.image += night.banding * rng.standard_normal(frame.shape[1], np.float32)
    if night.cosmic_rays and frame.chance(0.5):
        _sensor.add_cosmic_rays(noise, max_hits=night.cosmic_rays)
    noise.image += _shift(defects, np.rint(night.drift * time + rng.normal(0, night.dither, 2)))
    if night.debayered:
        noise.image = 2 * blur(noise.image, fwhm=1.7)
    frame.image += _shift(noise.image, rng.random(2))


def _add_defects(detector: Canvas) -> None:
    if detector.chance(0.6):
        # Hot pixels.
        count = detector.count(3, 300)
        rows, columns = detector.rng.integers(detector.shape[0], size=(2, count))
        detector.image[rows, columns] += np.exp(detector.rng.uniform(0.5, detector.uniform(2, 6), count))
        detector.image = blur(detector.image, detector.uniform(0.1, 0.9))
    apply_effects(detector, _DEFECTS)
    if detector.chance(0.15):
        # The edge of the overscan, or of a vignette.
        from_edge = detector.x - detector.uniform(_MARGIN, 60) + detector.rng.choice([0, 0.05]) * detector.y
        depth = detector.log_uniform(3, 200)
        softness = detector.log_uniform(0.2, 8)
        detector.image -= depth / (1 + np.exp(np.clip(from_edge / softness, -30, 30)))


def _add_weather(frame: Canvas) -> None:
    """Cloud, a trail that was masked, and one that was too faint to be."""
    if frame.chance(0.08):
        frame.image += frame.log_uniform(0.2, 3) * frame.fractal_noise(scale=frame.log_uniform(60, 300))
    for masked in (True, False):
        if frame.chance(0.06):
            line = frame.position() + np.outer([-1, 1], frame.size * unit_vector(frame.angle()))
            frame.draw_line(line, peak=frame.log_uniform(0.3, 3), fwhm=frame.fwhm * frame.uniform(1, 2.5))
            if masked:
                cv2.line(frame.image, *line.astype(int), color=np.nan, thickness=frame.count(3, 30))


def _shift(image: np.ndarray, offset: np.ndarray, *, degrees: float = 0.0) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D((len(image) / 2, len(image) / 2), angle=degrees, scale=1)
    matrix[:, 2] += offset
    return cv2.warpAffine(image, matrix, image.shape, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _rotate_about_peak(image: np.ndarray, *, degrees: float) -> np.ndarray:
    _, _, _, peak_position = cv2.minMaxLoc(image)
    matrix = cv2.getRotationMatrix2D(peak_position, angle=degrees, scale=1)
    return cv2.warpAffine(image, matrix, image.shape, borderMode=cv2.BORDER_REPLICATE)
