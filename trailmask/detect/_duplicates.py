"""List each trail once, however many candidates lie on it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from trailmask.core import Trail
from trailmask.detect.fit import Candidate, measure_snr
from trailmask.imaging import (
    Pyramid,
    distances_to,
    distances_to_each,
    fit_curve,
    fraction_near,
    line_length,
    resample_line,
    sample_line,
)

_MAX_CROSSED = 0.25  # a trail has at most this fraction under others that only cross it
_MIN_CONTAINED = 0.85  # and at least this fraction under one that it is a part of
_MIN_EXTENSION_SNR = 4.0
_MIN_OVERLAP = 0.1  # of the shorter of two pieces of one trail
_MAX_WIDTH_RATIO = 2.5  # between two pieces of one trail


def join_pieces(candidates: list[Candidate], pyramid: Pyramid) -> dict[Candidate, Candidate]:
    """Join the candidates that overlap along one line, given strongest first.

    Returns
    -------
    dict
        Each joined or untouched candidate, with its longest piece.
    """
    joined: dict[Candidate, Candidate] = {}
    for candidate in candidates:
        longest = candidate
        for other in _find_overlapping(candidate, list(joined)):
            whole = _try_joining(other, candidate, pyramid)
            if whole is not None:
                longest = max(joined.pop(other), longest, key=lambda piece: piece.length)
                candidate = whole
        joined[candidate] = longest
    return dict(sorted(joined.items(), key=lambda pair: -pair[0].snr))


def adds_light(candidate: Candidate, trails: list[Trail], pyramid: Pyramid) -> bool:
    """Tell whether a candidate has light of its own, beyond the stronger trails that it overlaps."""
    probes = sample_line(candidate.points)
    max_distances = (np.array([trail.width for trail in trails]) + candidate.fwhm) / 2
    is_under = distances_to_each(probes, [trail.points for trail in trails]) <= max_distances[:, None]
    is_covered = is_under.any(axis=0)
    if is_covered.mean() <= _MAX_CROSSED:
        return True
    if is_covered.mean() > _MIN_CONTAINED:
        return False
    if candidate.fwhm > 5 * trails[is_under.sum(axis=1).argmax()].fwhm:  # the stronger trail, blurred
        return False

    return _has_light_beyond(candidate, is_covered, pyramid)


def drop_parts(trails: list[Trail], whole: Trail) -> list[Trail]:
    """Leave out the trails that are only a stretch of `whole`."""
    max_distance = whole.width / 2 + 1
    starts = np.array([trail.points[:2].mean(axis=0) for trail in trails]).reshape(-1, 2)
    is_near = distances_to(starts, whole.points) <= max_distance + 0.15 * whole.length

    def is_part(trail: Trail) -> bool:
        is_like_whole = whole.snr > 0.5 * trail.snr and trail.widths.max() < 2 * whole.width
        return is_like_whole and fraction_near(trail.points, whole.points, max_distance) > _MIN_CONTAINED

    return [trail for trail, near in zip(trails, is_near) if not (near and is_part(trail))]


def lies_under(trail: Trail, others: list[Trail]) -> bool:
    """Tell whether most of a trail's centre line is inside the masks of others."""
    distances = distances_to_each(sample_line(trail.points), [other.points for other in others])
    half_widths = np.array([other.width / 2 for other in others])
    return bool((distances <= half_widths[:, None]).any(axis=0).mean() > 0.5)


def _has_light_beyond(candidate: Candidate, is_covered: np.ndarray, pyramid: Pyramid) -> bool:
    """Tell whether a candidate shows in a stretch that isn't covered, as marked for its `sample_line`."""
    level = pyramid[2]
    probes = level.from_frame(sample_line(candidate.points))
    free = np.flatnonzero(~is_covered)
    runs = [probes[run] for run in np.split(free, np.flatnonzero(np.diff(free) > 1) + 1) if len(run) > 1]
    snrs = [measure_snr(level.snr_image, run, candidate.fwhm_at(2)) for run in runs if line_length(run) > 4]
    # A short extension is more often a star.
    min_snr = _MIN_EXTENSION_SNR + (2 if is_covered.mean() > 0.7 else 0)
    return max(snrs, default=0) > min_snr


def _find_overlapping(candidate: Candidate, others: list[Candidate]) -> list[Candidate]:
    """Find the others that run along a part of a candidate, but not along all of it."""
    distances = distances_to_each(sample_line(candidate.points), [other.points for other in others])
    overlaps = (distances < candidate.fwhm / 2 + 1.5).mean(axis=1)
    return [
        other
        for other, overlap in zip(others, overlaps)
        if _MIN_OVERLAP * min(1, other.length / candidate.length) < overlap < 0.95
        and abs(np.log(other.fwhm / candidate.fwhm)) < np.log(_MAX_WIDTH_RATIO)
    ]


def _try_joining(stronger: Candidate, weaker: Candidate, pyramid: Pyramid) -> Candidate | None:
    step = (stronger.length + weaker.length) / 100
    probes = np.concatenate([resample_line(piece.points, step) for piece in (stronger, weaker)])
    is_straight = len(stronger.points) == len(weaker.points) == 2
    curve = fit_curve(probes, np.ones(len(probes)), degree=2 if is_straight else 4, penalty=8.0)
    along, across = curve.project(probes)
    if np.abs(across).max() > 1 + 0.3 * max(stronger.fwhm, weaker.fwhm):
        return None
    is_covered = distances_to(sample_line(weaker.points), stronger.points) < weaker.fwhm + 2
    if not _has_light_beyond(weaker, is_covered, pyramid):
        return None
    points = curve.polyline(along.min(), along.max())
    level = pyramid[2]
    snr = measure_snr(level.snr_image, level.from_frame(points), stronger.fwhm_at(2))
    return replace(stronger, points=points, snr=max(snr, stronger.snr), span=max(stronger.span, weaker.span))
