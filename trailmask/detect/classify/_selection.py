"""Choose among candidates that the verifier has judged one by one, by looking at them together."""

from __future__ import annotations

import numpy as np

from trailmask.core import Trail
from trailmask.detect.fit import Candidate, measure_snr
from trailmask.imaging import (
    Pyramid,
    distances_to,
    distances_to_each,
    fraction_near,
    line_length,
    line_normals,
    sample_line,
    strip_offsets,
)

_SHORT = 150
_CLUTTER = 15  # short lookalikes in one frame
_LEAST_TWINS = 4
_EXTENSION_SNR = 4.0
_SPINDLE_SCORE = 0.97  # a few meteors have that shape too


def accepted(tracks: list[Candidate], scores: np.ndarray, grey: np.ndarray) -> list[bool]:
    chords = np.array([track.points[-1] - track.points[0] for track in tracks]).reshape(-1, 2)
    lookalikes = sum(track.length <= _SHORT and score < 0.5 for track, score in zip(tracks, scores))
    return [
        score >= _least_score(track, grey.shape, cluttered=lookalikes >= _CLUTTER)
        and not _is_trailed_star(chord, chords, scores)
        and not _flanks_bad_pixels(track, grey)
        for track, chord, score in zip(tracks, chords, scores)
    ]


def has_a_chance(track: Candidate, shape: tuple[int, ...]) -> bool:
    """Whether any score would do, so that it is worth the verifier's time."""
    return _least_score(track, shape, cluttered=False) <= 1


def _least_score(track: Candidate, shape: tuple[int, ...], cluttered: bool) -> float:
    """Frames hold many short lookalikes, and weak ones near the axes, but few that run from edge to edge."""
    drift = np.ptp(track.points, axis=0).min()
    if _is_weak(track) and drift < 0.04 * track.length:
        return np.inf if drift < track.fwhm else 0.9
    if track.length > _SHORT and drift < track.fwhm:  # bad columns are far commoner than such trails
        return 0.45 if track.crosses(shape) else 0.8
    if track.crosses(shape):
        return 0.25
    if _is_weak(track) and track.snr < 8:  # noise has many more stretches to choose from than whole lines
        return 0.9 if track.snr > 7.2 else np.inf
    if track.length > 100 and track.snr > 50:
        return 0.45
    return 0.6 if track.length > _SHORT else 0.7 if track.snr > 10 and not cluttered else 0.9


def _is_weak(track: Candidate) -> bool:
    """Long, and seen only in the sum."""
    return track.length > _SHORT and track.snr < 15


def looks_false_once_measured(track: Candidate, trail: Trail) -> bool:
    return _is_a_slope(track, trail) or (_is_a_spindle(trail) and trail.score < _SPINDLE_SCORE)


def _is_a_spindle(trail: Trail) -> bool:
    """Whether it is stubby and clearly fades both ways from its middle, as an edge-on galaxy does."""
    light = np.interp(np.linspace(0, 1, 5), np.linspace(0, 1, len(trail.brightness)), trail.brightness)
    ends, top = light[[0, -1]], light[1:-1].max()
    fades = ends.mean() < 0.65 * top and ends.max() < 0.8 * top and light[2] > 0.8 * top
    return bool(fades and trail.length < 25 * trail.fwhm and trail.snr > 25)


def _is_a_slope(track: Candidate, trail: Trail) -> bool:
    """Whether a weak ridge turned out to be the shoulder of something far wider, such as a vignette."""
    return _is_weak(track) and trail.fwhm > 3.5 * track.fwhm


def _is_trailed_star(chord: np.ndarray, chords: np.ndarray, scores: np.ndarray) -> bool:
    """Whether many candidates have this one's length and direction, and most of them are no trails."""
    difference = np.minimum(np.hypot(*(chords - chord).T), np.hypot(*(chords + chord).T))
    twins = difference < 0.12 * np.hypot(*chord) + 2
    return bool(twins.sum() > _LEAST_TWINS and np.mean(scores[twins] < 0.5) > 0.6 and np.hypot(*chord) < 300)


def _flanks_bad_pixels(track: Candidate, grey: np.ndarray) -> bool:
    """Whether a track runs beside a masked line: then it is the rim of a bad column or of a masked trail."""
    probes = sample_line(track.points)
    places = probes[:, None] + strip_offsets(track.fwhm + 2, 1)[:, None] * line_normals(probes)[:, None]
    x, y = np.rint(places).clip(0, np.array(grey.shape[::-1]) - 1).astype(int).T
    return bool(np.isnan(grey[y, x]).mean(axis=1).max() > 0.8)


def adds_something(track: Candidate, trails: list[Trail], pyramid: Pyramid) -> bool:
    """Whether a track has light of its own, beyond the stronger trails that it overlaps."""
    probes = sample_line(track.points)
    reaches = (np.array([trail.width for trail in trails]) + track.fwhm) / 2
    near = distances_to_each(probes, [trail.points for trail in trails]) <= reaches[:, None]
    covered = near.any(axis=0)
    if not 0.25 < covered.mean() <= 0.85:
        return bool(covered.mean() <= 0.25)
    if track.fwhm > 5 * trails[near.sum(axis=1).argmax()].fwhm:  # the stronger trail, blurred
        return False
    level = pyramid[2]
    free = np.flatnonzero(~covered)
    runs = [level.from_frame(probes[run]) for run in np.split(free, np.flatnonzero(np.diff(free) > 1) + 1)]
    fwhm = track.fwhm_at(2)
    needed = _EXTENSION_SNR + 2 * (covered.mean() > 0.7)
    return any(line_length(run) > 4 and measure_snr(level.snr_image, run, fwhm) > needed for run in runs)


def without_parts(trails: list[Trail], whole: Trail) -> list[Trail]:
    """The trails that aren't just a stretch of `whole`."""
    reach = whole.width / 2 + 1
    middles = np.array([trail.points[(len(trail.points) - 1) // 2 :][:2].mean(axis=0) for trail in trails])
    return [
        part
        for part, distance in zip(trails, distances_to(middles.reshape(-1, 2), whole.points))
        if distance > reach
        or whole.snr <= 0.5 * part.snr
        or part.widths.max() >= 2 * whole.width
        or fraction_near(part.points, whole.points, reach) <= 0.85
    ]
