"""What a trail's length on the sky, and the exposure, say of its kind."""

from __future__ import annotations

from dataclasses import replace

from trailmask.core import Trail
from trailmask.imaging import distances_to_edge

_MAX_SATELLITE_SPEED = 2.5  # degrees a second; an orbit 200 km overhead gives 2.2
_MIN_METEOR_LENGTH = 0.15  # degrees; a meteor that glows for 1 km is longer unless it comes head on
_CHANCE_OF_EXCEPTION = 0.02  # such as a stack whose header gives the exposure of one frame


def weigh_kinds_by_speed(trail: Trail, *, pixel_scale: float, exposure: float | None) -> Trail:
    """Make the kinds less likely that can't leave such a trail.

    Parameters
    ----------
    trail : `~trailmask.Trail`
    pixel_scale : float
        In degrees.
    exposure : float or None
        In seconds.
    """
    weights = dict(trail.probabilities)
    length = trail.length * pixel_scale
    # It may have taken less than the exposure, and gone on beyond the frame, so it was at least this fast.
    if exposure and exposure > 0 and length / exposure > _MAX_SATELLITE_SPEED:
        weights["satellite"] *= _CHANCE_OF_EXCEPTION
    is_whole = distances_to_edge(trail.points[[0, -1]], trail.shape).min() > 3 * trail.fwhm
    if is_whole and length < _MIN_METEOR_LENGTH:
        weights["meteor"] *= _CHANCE_OF_EXCEPTION
    total = sum(weights.values())
    return replace(trail, probabilities={kind: weight / total for kind, weight in weights.items()})
