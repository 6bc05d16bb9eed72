"""Judge and measure candidates.

Most work on one track holds Python's lock, so more threads don't hasten it. The two steps that don't, the
verifier and the sampling of the frame, run in the pool while the caller goes on to the next track.
"""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trailmask.core import KINDS, Trail
from trailmask.detect._measure import Profile, Sample, measure_profile, sample_candidate
from trailmask.detect._refine import refine
from trailmask.detect._track import Candidate
from trailmask.detect._verifier import Verifier
from trailmask.detect._views import Viewer
from trailmask.imaging import MIN_SIDE, Pyramid, is_inside, line_length, points_at, stable_floor

_LIKELY = 0.5


class _Verdict(NamedTuple):
    score: float
    kinds: np.ndarray
    sample: Sample | None = None


class Examiner:
    """Does each step once for each track."""

    def __init__(self, pyramid: Pyramid, viewer: Viewer, verifier: Verifier, pool: Executor) -> None:
        self._pyramid, self._viewer, self._verifier, self._pool = pyramid, viewer, verifier, pool
        self._verdicts: dict[Candidate, Future[_Verdict]] = {}
        self._trails: dict[Candidate, Trail | None] = {}

    def start(self, tracks: Iterable[Candidate]) -> None:
        for track in tracks:
            if track not in self._verdicts:
                self._verdicts[track] = self._pool.submit(self._judge, track, *self._viewer.describe(track))

    def measure_likely(self) -> None:
        """Get ahead with the tracks started so far."""
        for track in self._verdicts:
            if self.score(track) > _LIKELY:
                self.trail(track)

    def score(self, track: Candidate) -> float:
        return self._verdicts[track].result().score

    def trail(self, track: Candidate) -> Trail | None:
        """The measured trail, or None if too little of it has good pixels."""
        if track not in self._trails:
            score, kinds, sample = self._verdicts[track].result()
            profile = measure_profile(track, self._pyramid, sample or self._sample(track, kinds))
            verdict = {"score": score, "probabilities": dict(zip(KINDS, kinds.tolist()))}
            self._trails[track] = _trail(track, profile, self._pyramid.shape, **verdict) if profile else None
        return self._trails[track]

    def _judge(self, track: Candidate, views: np.ndarray, numbers: np.ndarray) -> _Verdict:
        score, kinds = self._verifier.judge(views, numbers)
        return _Verdict(score, kinds, self._sample(track, kinds) if score > _LIKELY else None)

    def _sample(self, track: Candidate, kinds: np.ndarray) -> Sample:
        return sample_candidate(track, self._pyramid, flashing=KINDS[kinds.argmax()] == "aircraft")


def measure_line(points: np.ndarray, pyramid: Pyramid) -> Trail | None:
    """The trail along a drawn line, or None if nothing can be measured there."""
    if min(pyramid.shape) < MIN_SIDE:
        return None
    level = pyramid[2]
    track = refine(Candidate(points, 4.0, 2), level, level.snr_image, slack=2.5, keep_ends=True)
    if track is None:
        return None
    track = replace(track, points=points)
    profile = measure_profile(track, pyramid, sample_candidate(track, pyramid))
    return _trail(track, profile, pyramid.shape) if profile else None


def _trail(track: Candidate, profile: Profile, shape: tuple[int, int], **verdict: Any) -> Trail:
    points = _within_frame(profile.points, shape, snap=2.0 * track.factor + 1)
    length = line_length(points)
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
        **verdict,
    )


def _within_frame(points: np.ndarray, shape: tuple[int, int], snap: float) -> np.ndarray:
    """A line cut to the frame. Ends within `snap` of an edge move on to it."""
    length, last = line_length(points), np.array(shape[::-1]) - 1
    reach = min(length / 2, 0.1 * length + 40)
    steps = np.linspace(-snap, reach, stable_floor(2 * (reach + snap)) + 1)
    along = np.concatenate([steps, length - steps[::-1]])
    within = is_inside(points_at(points, along), shape)
    if not within.any():
        return points.clip(0, last)
    start = 0 if within[0] else along[within][0]
    stop = length if within[-1] else along[within][-1]
    return points_at(points, np.linspace(start, stop, len(points))).clip(0, last)
