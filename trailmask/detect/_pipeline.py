"""The steps of detection, in order."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from trailmask._geometry import inside, length_of, points_at, resample, whole
from trailmask._labels import KINDS
from trailmask._trail import Trail
from trailmask.detect._candidates import Candidates
from trailmask.detect._network import Network
from trailmask.detect._prepare import Pyramid
from trailmask.detect._profile import Profile, measure
from trailmask.detect._refine import line_height, refine
from trailmask.detect._seeded import seeded_tracks
from trailmask.detect._selection import accepted, adds_something, is_a_slope, without_parts
from trailmask.detect._track import Track
from trailmask.detect._verifier import Verifier
from trailmask.detect._views import Viewer

SMALLEST_SIDE = 16
LIMIT_FWHM = 4.0  # the detection limit is stated for a trail this wide
LIMIT_SNR = 10.0
_STRONG = 70


class Detection(NamedTuple):
    trails: list[Trail]  # strongest first
    limit: float
    empty_seeds: list[np.ndarray]


def detect(
    grey: np.ndarray, network: Network, verifier: Verifier, seeds: list[np.ndarray], pool: Executor
) -> Detection:
    """Find the trails in a grey float32 frame."""
    if min(grey.shape) < SMALLEST_SIDE:
        return Detection([], np.nan, seeds)
    pyramid = Pyramid(grey)
    if not pyramid[2].significance.any():
        return Detection([], np.nan, seeds)
    candidates = Candidates(pyramid, network, pool)
    limit, viewer = pool.submit(_detection_limit, pyramid), Viewer(pyramid, candidates)

    @cache
    def verdict(track: Track) -> tuple[float, np.ndarray]:
        return verifier.judge(*viewer.describe(track))

    @cache
    def measured(track: Track) -> Trail | None:
        score, kinds = verdict(track)
        if (profile := measure(track, pyramid, flashing=KINDS[kinds.argmax()] == "aircraft")) is None:
            return None
        probabilities = dict(zip(KINDS, kinds.tolist()))
        return replace(_trail(track, profile, grey.shape), score=score, probabilities=probabilities)

    # Strong tracks needn't wait to be compared with the lines of chance.
    for track in candidates.tracks:
        if track.snr > _STRONG and verdict(track)[0] > 0.5:
            measured(track)
    seeded = seeded_tracks(seeds, pyramid)
    tracks = sorted([*candidates.finish(), *filter(None, seeded)], key=lambda track: -track.snr)
    passed = accepted(tracks, np.array([verdict(track)[0] for track in tracks]), grey)

    trails: list[Trail] = []
    for track, is_trail in zip(tracks, passed):
        # The user's word overrules the verifier's.
        wanted = (is_trail or track in seeded) and adds_something(track, trails, pyramid)
        if wanted and (trail := measured(track)) and (track in seeded or not is_a_slope(track, trail)):
            trails = [*without_parts(trails, trail), trail]
    return Detection(trails, limit.result(), [line for line, track in zip(seeds, seeded) if track is None])


def measured_trail(points: np.ndarray, pyramid: Pyramid) -> Trail | None:
    """The trail along a drawn line, or None if nothing can be measured there."""
    if min(pyramid.shape) < SMALLEST_SIDE:
        return None
    level = pyramid[2]
    track = refine(Track(points, 4.0, 2), level, level.significance, slack=2.5, keep_ends=True)
    profile = track and measure(track := replace(track, points=points), pyramid)
    return _trail(track, profile, pyramid.shape) if track and profile else None


def _trail(track: Track, profile: Profile, shape: tuple[int, int]) -> Trail:
    points = _within_frame(profile.points, shape, snap=2.0 * track.factor + 1)
    length = length_of(points)
    return Trail(
        points=points,
        widths=2 * profile.reach,
        shape=shape,
        fwhm=profile.section.fwhm,
        snr=float(track.snr),
        brightness=profile.brightness,
        flux_err=float(profile.brightness_error * length),
        surface_brightness=float(profile.peak),
        surface_brightness_err=float(profile.peak_error),
        width_capped=profile.capped,
    )


def _within_frame(points: np.ndarray, shape: tuple[int, int], snap: float) -> np.ndarray:
    """A line cut to the frame. Ends within `snap` of an edge move on to it."""
    length, last = length_of(points), np.array(shape[::-1]) - 1
    reach = min(length / 2, 0.1 * length + 40)
    steps = np.linspace(-snap, reach, whole(2 * (reach + snap)) + 1)
    along = np.concatenate([steps, length - steps[::-1]])
    within = inside(points_at(points, along), shape)
    if not within.any():
        return points.clip(0, last)
    start = 0 if within[0] else along[within][0]
    stop = length if within[-1] else along[within][-1]
    return points_at(points, np.linspace(start, stop, len(points))).clip(0, last)


def _detection_limit(pyramid: Pyramid) -> float:
    """The peak of the faintest trail that would be found across the frame's shorter side."""
    level = pyramid[2]
    rows, columns = level.pixels.shape
    reach = min(rows, columns, 600) / 2
    limits = []
    for x, y, angle in [(0.3, 0.3, 0.4), (0.7, 0.3, 1.2), (0.5, 0.5, 2.0), (0.3, 0.7, 2.7), (0.7, 0.7, 0.7)]:
        line = (
            np.array([x * columns, y * rows]) + np.outer([-reach, reach], [np.cos(angle), np.sin(angle)]) / 2
        )
        if level.significance[int(y * rows), int(x * columns) :][:16].any():
            noise = line_height(level.significance, line, LIMIT_FWHM / 2)[1]
            limits.append(noise * np.median(level.noise_at(level.to_frame(resample(line, 32)))))
    return float(LIMIT_SNR * np.median(limits) * np.sqrt(reach / min(rows, columns))) if limits else np.nan
