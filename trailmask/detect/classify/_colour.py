"""Features of a candidate's colour. A satellite has the Sun's all along; meteors and aircraft don't."""

from __future__ import annotations

import numpy as np

from trailmask.detect.classify._context import ColourSampler, FrameContext
from trailmask.detect.fit import Candidate
from trailmask.imaging import gaussian, line_normals, nan_to_zero, points_at, robust_std, strip_offsets

_NAMES = ("has_colour", "redness", "greenness", "colour_change", "colour_flicker", "colour_across")
_MAX_SAMPLES = 400  # along a candidate
_PARTS = 4  # between which a slow change of colour is measured
_MAX_STARS = 60
_MIN_STARS = 8  # to set the white balance by
_SKY_RING = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
_STAR_CORE = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])
# Red less blue, and green less their mean.
_COLOUR_AXES = np.array([[1, 0, -1], [-0.5, 1, -0.5]])


def describe_colour(candidate: Candidate, context: FrameContext) -> dict[str, float]:
    """Measure a candidate's colours against the stars'. All features are 0 for a frame without colour."""
    if context.colour is None:
        return dict.fromkeys(_NAMES, 0.0)
    count = int(np.clip(candidate.length / candidate.fwhm * 2, 4 * _PARTS, _MAX_SAMPLES)) // _PARTS * _PARTS
    centres = points_at(candidate.points, np.linspace(0, candidate.length, count))
    width = max(2 * candidate.fwhm, candidate.span)
    across = strip_offsets(2 * width, step=width / 5)
    strip = context.colour(centres[:, None] + across[:, None] * line_normals(centres)[:, None])
    if np.array_equal(strip[0], strip[2], equal_nan=True):  # a grey picture, saved as colour
        return dict.fromkeys(_NAMES, 0.0)

    is_sky = np.abs(across) > 1.3 * width
    strip = nan_to_zero(strip - np.median(strip[..., is_sky], axis=-1, keepdims=True))
    strip = strip / _measure_white(context, context.colour)[:, None, None]
    aperture = gaussian(across, fwhm=width)
    flux = (strip @ aperture).mean(axis=0)
    colours = np.einsum("cp,pla->cla", _COLOUR_AXES, strip)
    excess = colours @ aperture  # (colour, along)
    noise = robust_std(colours[:, ::2, is_sky]) * aperture.sum() / 2
    # Noise must not pass for colour in a faint trail.
    scale = abs(flux.mean()) + 3 * noise / np.sqrt(count) + 1e-30
    redness, greenness = excess.mean(axis=1) / scale

    residuals = excess - np.outer([redness, greenness], flux)
    slow = residuals.reshape(2, _PARTS, -1).mean(axis=-1)
    fast = residuals - np.repeat(slow, count // _PARTS, axis=1)
    change = np.sqrt(np.mean(slow**2)) - noise / np.sqrt(count / _PARTS)
    flicker = np.quantile(np.abs(fast), 0.9) - 1.6 * noise
    tilt = np.linalg.norm(colours.mean(axis=1) @ (aperture * np.sign(across))) - noise / np.sqrt(count)
    values = [3 * redness, 6 * greenness, *(10 * max(value, 0) / scale for value in (change, flicker, tilt))]
    return dict(zip(_NAMES, [1.0, *np.arcsinh(values).clip(-3, 3)]))


def _measure_white(context: FrameContext, sample: ColourSampler) -> np.ndarray:
    """Measure the stars' red, green and blue, relative to their mean."""
    stars = context.stars
    step = 1 + len(stars.positions) // _MAX_STARS
    positions = stars.positions[::step, None]
    widths = stars.widths[::step, None, None]
    sky = np.median(sample(positions + (2 * widths + 2) * _SKY_RING), axis=-1)
    heights = sample(positions + widths / 2 * _STAR_CORE).mean(axis=-1) - sky
    heights = heights[:, (heights > 0).all(axis=0)]
    if heights.shape[1] < _MIN_STARS:
        return np.ones(3)
    return np.median(heights / heights.mean(axis=0), axis=1)
