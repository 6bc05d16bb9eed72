"""Judge and measure candidates.

Most work on one track holds Python's lock, so more threads don't hasten it. The two steps that don't, the
verifier and the sampling of the frame, run in the pool while the caller goes on to the next track.
"""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trailmask.core import KINDS, Trail
from trailmask.detect.classify import Verifier, Viewer
from trailmask.detect.fit import Candidate
from trailmask.detect.measure import CrossSections, measure_trail, sample_cross_sections
from trailmask.imaging import Pyramid

_LIKELY = 0.5


class _Verdict(NamedTuple):
    score: float
    kinds: np.ndarray
    sample: CrossSections | None = None


class Examiner:
    """Does each step once for each track."""

    def __init__(self, pyramid: Pyramid, viewer: Viewer, verifier: Verifier, pool: Executor) -> None:
        self._pyramid, self._viewer, self.classify, self._pool = pyramid, viewer, verifier, pool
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
            trail = measure_trail(track, self._pyramid, sample or self._sample(track, kinds))
            verdict: dict = {"score": score, "probabilities": dict(zip(KINDS, kinds.tolist()))}
            self._trails[track] = replace(trail, **verdict) if trail else None
        return self._trails[track]

    def _judge(self, track: Candidate, views: np.ndarray, numbers: np.ndarray) -> _Verdict:
        score, kinds = self.classify.judge(views, numbers)
        return _Verdict(score, kinds, self._sample(track, kinds) if score > _LIKELY else None)

    def _sample(self, track: Candidate, kinds: np.ndarray) -> CrossSections:
        return sample_cross_sections(track, self._pyramid, flashing=KINDS[kinds.argmax()] == "aircraft")
