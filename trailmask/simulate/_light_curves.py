"""How satellites, meteors and aircraft shine along their tracks.

Each function takes `along`, the distances in pixels of evenly spaced samples from the start of the track, and
the FWHM of the object's image. Brightness is relative, and not yet blurred by the optics.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.simulate._canvas import Canvas, gaussian

STEP = 0.5  # pixels between the samples of a light curve

# Tints are the excess of red and of blue over grey, as fractions of it.
_WHITE = np.array([0.0, 0.0])
_RED = np.array([1.3, -0.65])
_GREEN = np.array([-0.6, -0.2])
_AMBER = np.array([0.5, -0.5])
_BLUE = np.array([-0.6, 1.0])
_PINK = np.array([0.3, 0.05])


class Light(NamedTuple):
    """One light on a moving object, `offset` pixels to the side of its track.

    `brightness` has shape (samples,), and `tint` (2,) or (samples, 2).
    """

    brightness: np.ndarray
    tint: np.ndarray
    offset: float = 0.0


class LightCurve(NamedTuple):
    """An object's lights. `kind` is None if objects of another kind look the same."""

    lights: list[Light]
    kind: str | None
    fireball: bool = False


def _flicker(canvas: Canvas, along: np.ndarray, *, amplitude: float, knots: int) -> np.ndarray:
    return np.exp(amplitude * canvas.smooth_noise(len(along), knots=knots)).astype(float)


def _flash(cycles: np.ndarray, *, fwhm: float) -> np.ndarray:
    """An instant flash at each whole number of `cycles`, which the optics will blur to a peak of about 1."""
    return np.diff(np.floor(cycles), prepend=np.floor(cycles[0])) * fwhm / STEP


def sample_satellite(canvas: Canvas, along: np.ndarray, fwhm: float) -> LightCurve:
    """Choose sunlight that is steady from shutter to shutter, or tumbles, glints, flares or is eclipsed."""
    length = along[-1]
    phase = along / length
    kind: str | None = "satellite"
    light = _flicker(canvas, along, amplitude=canvas.log_uniform(0.01, 0.35), knots=canvas.count(1, 12))
    behaviour = canvas.rng.choice(
        ["steady", "tumbling", "flaring", "eclipsed", "glinting", "stacked"],
        p=[0.47, 0.17, 0.14, 0.1, 0.08, 0.04],
    )
    if behaviour == "tumbling":
        wave = np.sin(2 * np.pi * along / (fwhm * canvas.log_uniform(10, 200)) + canvas.angle())
        depth = canvas.uniform(0.3, 0.97)
        light *= 1 - depth + depth * ((1 + wave) / 2) ** canvas.log_uniform(0.7, 4)
    elif behaviour == "flaring":
        floor = canvas.log_uniform(0.03, 0.4)
        light *= floor + 1 / (1 + ((phase - canvas.uniform(0, 1)) / canvas.uniform(0.1, 0.5)) ** 2) ** 2
        if max(light[0], light[-1]) < 0.15 * light.max():
            kind = None  # it tapers at both ends, as a meteor does
    elif behaviour == "eclipsed":
        light *= np.clip((1.03 - phase) / canvas.uniform(0.15, 0.9), 0, 1)
    elif behaviour == "glinting" and length > 30 * fwhm:
        light *= _sample_glints(canvas, along, fwhm)
    elif behaviour == "stacked" and length > 60 * fwhm:
        # The shutter closed briefly between the exposures of a stack.
        exposures = canvas.uniform(1.5, 5)
        light *= (phase * exposures + canvas.uniform(0, 1)) % 1 > canvas.uniform(0.03, 0.2)
    if canvas.chance(0.3):
        # Scintillation.
        light *= _flicker(
            canvas, along, amplitude=canvas.uniform(0.05, 0.35), knots=int(length / fwhm / 2) + 1
        )

    tint = canvas.rng.normal(0, 0.08, 2) + canvas.uniform(-0.15, 0.4) * _AMBER
    if canvas.chance(0.06):
        # In a composite of filtered exposures, a trail has the colour of one filter.
        tint = canvas.rng.choice([_RED, _GREEN, _BLUE])
    return LightCurve([Light(light, tint)], kind)


def _sample_glints(canvas: Canvas, along: np.ndarray, fwhm: float) -> np.ndarray:
    """Unlike strobes, the glints of a spinning satellite last a while and differ in brightness."""
    period = min(fwhm * canvas.log_uniform(5, 40), along[-1] / 6)
    cycles = along / period + canvas.uniform(0, 1)
    duration = max(canvas.log_uniform(0.02, 0.15), STEP / period)
    peaks = canvas.rng.lognormal(0, canvas.uniform(0.25, 0.7), int(cycles[-1]) + 1)
    glints = gaussian((cycles % 1 - 0.5) / duration) * peaks[cycles.astype(int)]
    if canvas.chance(0.5):
        glints += canvas.log_uniform(0.01, 0.2)
    return glints


def sample_meteor(canvas: Canvas, along: np.ndarray, fwhm: float) -> LightCurve:
    """Choose a slow rise from nothing and a faster fall, with flares and perhaps a terminal burst."""
    length = along[-1]
    phase = (along + 0.5) / (length + 1)
    fireball = length > 20 * fwhm and canvas.chance(0.38)
    light = phase ** canvas.uniform(0.7, 3.5) * (1 - phase) ** canvas.log_uniform(0.15, 2.2)
    if fireball:
        light *= phase * np.exp(canvas.uniform(0, 6) * phase)
    if canvas.chance(0.2):
        light = np.minimum(light, light.max() * canvas.uniform(0.3, 0.8))
    light *= _flicker(canvas, along, amplitude=canvas.uniform(0, 0.35), knots=canvas.count(4, 30))

    max_flare = 25 if fireball else 5
    for _ in range(canvas.rng.choice([0, 0, 1, 1, 2, 4])):
        duration = max(canvas.log_uniform(0.005, 0.07), 0.5 * fwhm / length)
        light *= 1 + canvas.log_uniform(0.5, max_flare) * gaussian(
            (phase - canvas.uniform(0.35, 0.97)) / duration
        )
    if canvas.chance(0.45 if fireball else 0.12):
        duration = max(canvas.log_uniform(0.004, 0.04), 0.5 * fwhm / length)
        burst = gaussian((phase - 1) / duration + canvas.uniform(1, 4))
        light += light.max() * canvas.log_uniform(1, max_flare) * burst
    if canvas.chance(0.14):
        # Breaks from a rotating shutter, or from the dead time between video frames.
        period = min(fwhm * canvas.log_uniform(1.5, 8), length / 6)
        light *= (along / period) % 1 < canvas.uniform(0.4, 0.85)

    # Oxygen makes the start green, and metals the rest amber, pink or green.
    start = canvas.uniform(0, 1) * _GREEN
    end = canvas.uniform(0.1, 1) * canvas.rng.choice([_AMBER, _AMBER, _PINK, _PINK, _GREEN, 0.4 * _BLUE])
    blend = np.clip((phase - canvas.uniform(0.1, 0.5)) / 0.25, 0, 1)
    return LightCurve([Light(light, start + np.outer(blend, end - start))], "meteor", fireball)


def sample_aircraft(canvas: Canvas, along: np.ndarray, fwhm: float) -> LightCurve:
    """Choose steady navigation lights side by side, a red beacon, white strobes, or any mixture of them."""
    length = along[-1]
    span = min(fwhm * canvas.log_uniform(1.8, 14), length / 7) if canvas.chance(0.5) else 0.0
    resolved = span > 1.6 * fwhm
    lights = []
    if resolved and canvas.chance(0.85):
        lights += _sample_navigation_lights(canvas, len(along), span)
    elif canvas.chance(0.68):
        tint = canvas.uniform(0.3, 1) * canvas.rng.choice([_WHITE, _AMBER, _AMBER, _RED, _GREEN])
        lights.append(Light(np.ones(len(along)), tint))

    kind: str | None = "aircraft"
    if not lights or canvas.chance(0.6 if len(lights) > 1 else 0.93):
        lights += _sample_flashing_lights(canvas, along, fwhm, span)
    elif len(lights) == 1:
        kind = None  # one steady light, as a satellite has

    # The lights are beamed, and the aircraft comes nearer or draws away.
    fading = _flicker(canvas, along, amplitude=canvas.uniform(0, 0.25), knots=canvas.count(1, 15))
    fading *= np.exp(canvas.rng.normal(0, 0.7) * along / length)
    return LightCurve([light._replace(brightness=light.brightness * fading) for light in lights], kind)


def _sample_navigation_lights(canvas: Canvas, samples: int, span: float) -> list[Light]:
    coloured = canvas.uniform(0.4, 1) if canvas.chance(0.7) else 0
    places = [(-span / 2, coloured * _RED), (span / 2, coloured * _GREEN)]
    for _ in range(canvas.rng.choice([0, 0, 1, 1, 1, 2, 3])):
        places.append((span * canvas.uniform(-0.25, 0.25), canvas.uniform(0, 1) * _AMBER))
    spread = canvas.uniform(0, 0.6)
    return [Light(np.full(samples, canvas.rng.lognormal(0, spread)), tint, offset) for offset, tint in places]


def _sample_flashing_lights(canvas: Canvas, along: np.ndarray, fwhm: float, span: float) -> list[Light]:
    length = along[-1]
    period = min(max(fwhm * canvas.log_uniform(2.8, 30), span), length / 4.5)
    perspective = canvas.uniform(-0.3, 0.3) if canvas.chance(0.4) else 0
    cycles = along / period * (1 + perspective * (along / length - 1)) + canvas.uniform(0, 1)
    has_strobes = canvas.chance(0.75)
    lights = []
    if has_strobes:
        strobes = _flash(cycles, fwhm=fwhm)
        delay = canvas.uniform(0.08, 0.3)
        for repeat in range(canvas.rng.choice([0, 0, 0, 1, 1, 2])):
            strobes += _flash(cycles + (repeat + 1) * delay, fwhm=fwhm)
        strobes *= canvas.log_uniform(1.2, 25)
        offsets = [-span / 2, span / 2] if span and canvas.chance(0.7) else [0.0]
        lights += [Light(strobes, canvas.rng.normal(0, 0.07, 2), offset) for offset in offsets]
    if not has_strobes or canvas.chance(0.4):
        cycles = cycles * canvas.rng.choice([1, canvas.uniform(0.8, 1.3)]) + canvas.uniform(0.2, 0.8)
        beacon = (
            (cycles % 1 < canvas.uniform(0.2, 0.65)) * 1.0
            if canvas.chance(0.55)
            else _flash(cycles, fwhm=fwhm)
        )
        lights.append(Light(canvas.log_uniform(1, 8) * beacon, canvas.uniform(0.4, 1) * _RED))
    return lights
