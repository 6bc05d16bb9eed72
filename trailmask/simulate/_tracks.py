"""The paths of satellites, meteors and aircraft across a frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.imaging import is_inside, line_length, resample_line
from trailmask.simulate._canvas import Canvas, unit_vector

_SAMPLES = 400  # along a track, before it is simplified
_CURVE_SEGMENTS = 24  # which keep a curved track within a fraction of a pixel
_MIN_SEGMENT = 25  # pixels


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


def sample_track(canvas: Canvas, kind: str, mix: TrailMix, *, long: bool) -> np.ndarray:
    """Choose a centre line, as (points, 2) x and y. A `long` one spans most of the frame.

    A meteor's is not cut to the frame, so that it can leave at any brightness.
    """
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

    along = np.linspace(-length / 2, length / 2, _SAMPLES)
    across = np.zeros_like(along)
    segments = 1
    if canvas.chance(0.05 if long else mix.curved + 0.15 * (kind == "aircraft")):
        max_curvature = 1.6 if kind == "aircraft" else 0.7  # radians in a frame's width
        across += canvas.sign() * canvas.log_uniform(0.02, max_curvature) / canvas.size * along**2 / 2
        segments = _CURVE_SEGMENTS
    if kind != "meteor" and canvas.chance(0.08):
        # The mount shakes, or the aircraft does.
        across += (
            canvas.uniform(0.1, 0.4) * canvas.fwhm * canvas.smooth_noise(_SAMPLES, knots=int(length / 60) + 1)
        )
        segments = _CURVE_SEGMENTS
    points = canvas.position(margin=-0.04) + np.outer(along, unit_vector(angle))
    points += np.outer(across, unit_vector(angle + np.pi / 2))
    if kind != "meteor":
        # It runs on a little past the edge, so that it does not fade there.
        margin = 4 * canvas.fwhm + length / len(along)
        near = np.flatnonzero(is_inside(points + margin, tuple(np.add(canvas.shape, 2 * margin))))
        points = points[near[0] : near[-1] + 1]
    return simplify_line(points, segments)


def simplify_line(points: np.ndarray, segments: int) -> np.ndarray:
    """Resample a line into at most `segments` pieces, none of them needlessly short."""
    if segments == 1:
        return points[[0, -1]]
    return resample_line(points, max(line_length(points) / (segments - 1), _MIN_SEGMENT))
