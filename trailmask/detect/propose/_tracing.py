"""Turn a probability map into lines: crossing trails come apart, and broken ones are joined."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.detect.fit import Candidate
from trailmask.detect.propose._segmenter import STRIDE
from trailmask.detect.propose._segments import MAX_DEGREE, MIN_LENGTH, Segment, deblend, find_segments

_BLUR = 2.5  # map pixels by which the segmenter's band is wider than the trail
_JOIN_TOLERANCE = 0.6  # square map pixels by which joining may raise either part's mean square offset


def trace_lines(probability: np.ndarray, factor: int, known: list[Candidate]) -> list[Candidate]:
    """Trace the lines in the segmenter's map of a frame binned by `factor`, strongest first.

    Segments that consist of `known` candidates aren't taken apart again.
    """
    scale = STRIDE * factor
    explained = np.zeros(probability.shape, np.uint8)
    for candidate in known:
        points = np.rint((candidate.points + 0.5) / scale - 0.5).astype(np.int32)
        cv2.polylines(explained, [points], isClosed=False, color=1, thickness=5 + int(candidate.fwhm / scale))
    parts = [part for segment in find_segments(probability) for part in deblend(segment, explained)]

    candidates = []
    for segment in sorted(_join_segments(parts), key=lambda segment: -segment.weights.sum()):
        if segment.length >= max(MIN_LENGTH, 1.4 * segment.thickness):
            span = max(0, segment.thickness - _BLUR) * scale
            points = (segment.points + 0.5) * scale - 0.5
            candidates.append(Candidate(points, fwhm=max(2.0 * factor, span), factor=factor, span=span))
    return candidates


def _join_segments(segments: list[Segment]) -> list[Segment]:
    """Join each segment, longest first, with those that carry on from its ends."""
    waiting = sorted(segments, key=lambda segment: segment.length)
    finished = []
    while waiting:
        segment = waiting.pop()
        for other in _find_continuations(segment, waiting):
            joined = _try_joining(segment, other)
            if joined is not None:
                waiting.remove(other)
                waiting.append(joined)
                break
        else:
            finished.append(segment)
    return finished


def _try_joining(longer: Segment, shorter: Segment) -> Segment | None:
    joined = Segment(
        np.concatenate([longer.pixels, shorter.pixels]),
        np.concatenate([longer.weights, shorter.weights]),
        longer.thickness,
        # A much freer curve than the longer one needed could bend to any stray segment.
        degree=min(MAX_DEGREE, len(longer.curve.coefficients)),
    )
    for part, offsets in zip([longer, shorter], np.split(joined.offsets, [len(longer.pixels)])):
        if np.mean(offsets**2) >= np.mean(part.offsets**2) + _JOIN_TOLERANCE:
            return None
    return joined


def _find_continuations(segment: Segment, others: list[Segment]) -> list[Segment]:
    """Find the segments ahead of either end, nearest first."""
    if not others:
        return []
    ends = np.array([(other.points[0], other.points[-1]) for other in others])
    lengths = np.array([other.length for other in others])
    gaps = np.full(len(others), np.inf)
    for tip, behind in (segment.points[:2], segment.points[:-3:-1]):
        ux, uy = (tip - behind) / max(np.hypot(*(tip - behind)), 1e-9)
        dx, dy = np.moveaxis(ends - tip, -1, 0)
        ahead = dx * ux + dy * uy
        aside = np.abs(dy * ux - dx * uy)
        in_line = (aside < 2 + 0.15 * np.abs(ahead)).all(axis=1) & (ahead.max(axis=1) > 0)
        gaps = np.where(in_line, np.minimum(gaps, ahead.min(axis=1)), gaps)
    # Short trails that merely line up are further apart than this.
    max_gaps = 4 + np.minimum(0.45 * (segment.length + lengths), 6 * lengths + 10)
    close = np.flatnonzero(gaps < max_gaps)
    return [others[i] for i in close[np.argsort(gaps[close])]]
