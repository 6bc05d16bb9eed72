"""The steps of detection, in order."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from trailmask.core import Trail
from trailmask.detect._examiner import Examiner
from trailmask.detect.classify import (
    Verifier,
    Viewer,
    accepted,
    adds_something,
    has_a_chance,
    looks_false_once_measured,
    without_parts,
)
from trailmask.detect.fit import measure_ridge_height
from trailmask.detect.propose import CandidateSearch, Network, follow_seeds
from trailmask.imaging import MIN_SIDE, Pyramid, resample_line

LIMIT_FWHM = 4.0  # the detection limit is stated for a trail this wide
LIMIT_SNR = 10.0
_STRONG = 30


class Detection(NamedTuple):
    trails: list[Trail]  # strongest first
    limit: float
    empty_seeds: list[np.ndarray]


def detect(
    grey: np.ndarray, network: Network, verifier: Verifier, seeds: list[np.ndarray], pool: Executor
) -> Detection:
    """Find the trails in a grey float32 frame."""
    if min(grey.shape) < MIN_SIDE:
        return Detection([], np.nan, seeds)
    pyramid = Pyramid(grey)
    if not pyramid[2].snr_image.any():
        return Detection([], np.nan, seeds)
    candidates = CandidateSearch(pyramid, network, pool)
    limit = pool.submit(_detection_limit, pyramid)
    examiner = Examiner(pyramid, Viewer(pyramid, candidates), verifier, pool)

    # Strong tracks needn't wait to be compared with the lines of chance.
    examiner.start(track for track in candidates.candidates if track.snr > _STRONG)
    searched = pool.submit(candidates.finish)
    examiner.measure_likely()
    seeded = follow_seeds(seeds, pyramid)
    tracks = [track for track in searched.result() if has_a_chance(track, grey.shape)]
    tracks = sorted([*tracks, *filter(None, seeded)], key=lambda track: -track.snr)
    examiner.start(tracks)
    passed = accepted(tracks, np.array([*map(examiner.score, tracks)]), grey)

    trails: list[Trail] = []
    for track, is_trail in zip(tracks, passed):
        # The user's word overrules the verifier's.
        wanted = (is_trail or track in seeded) and adds_something(track, trails, pyramid)
        trail = examiner.trail(track) if wanted else None
        if trail and (track in seeded or not looks_false_once_measured(track, trail)):
            trails = [*without_parts(trails, trail), trail]
    return Detection(trails, limit.result(), [line for line, track in zip(seeds, seeded) if track is None])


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
        if level.snr_image[int(y * rows), int(x * columns) :][:16].any():
            noise = measure_ridge_height(level.snr_image, line, LIMIT_FWHM / 2)[1]
            limits.append(noise * np.median(level.rms_at(level.to_frame(resample_line(line, 32)))))
    return float(LIMIT_SNR * np.median(limits) * np.sqrt(reach / min(rows, columns))) if limits else np.nan
