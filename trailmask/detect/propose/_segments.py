"""Segments of a probability map, and how crossing ones come apart. Lengths are in the map's pixels."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from trailmask.imaging import Curve, fit_curve

MIN_LENGTH = 4
MAX_DEGREE = 4
_THRESHOLD = 0.25  # probability
_MIN_PEAK = 0.45  # a segment must have this probability somewhere
_MAX_SEGMENTS = 300
_ANGLES = np.linspace(0, np.pi, 360, endpoint=False)
_CORRIDOR = 5  # half-widths of a band, on each side of a straight line, in which it is followed first
_LARGE_AREA = 30_000  # a larger segment shows its lines in a third of its pixels
_MAX_FIT_PIXELS = 700  # more than these add nothing to a fit
_MAX_GAP = 6  # along an unbroken line


@dataclass(eq=False)
class Segment:
    """Pixels of the map as (N, 2) positions, with their probabilities and the curve through them."""

    pixels: np.ndarray
    weights: np.ndarray
    thickness: float
    degree: int = MAX_DEGREE

    def __post_init__(self) -> None:
        self.curve = _fit_pixels(self.pixels, self.weights, self.thickness, self.degree)
        along, self.offsets = self.curve.project(self.pixels)
        self.length = float(np.ptp(along))
        # The band's round ends overshoot the trail's.
        inset = min(1.0, self.length / 4)
        self.points = self.curve.polyline(along.min() + inset, along.max() - inset)

    @property
    def is_one_line(self) -> bool:
        return bool(np.mean(np.abs(self.offsets) > 0.7 * self.thickness + 1) < 0.02)


def find_segments(probability: np.ndarray) -> list[Segment]:
    """Find the connected regions of a probability map, strongest first."""
    above = (probability > _THRESHOLD).view(np.uint8)
    found = cv2.findNonZero(above)
    if found is None:
        return []
    pixels = found.reshape(-1, 2)
    x, y = pixels.T
    labels = cv2.connectedComponents(above)[1][y, x]
    weights = probability[y, x]
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    on_rim = cv2.erode(above, cross, borderValue=0)[y, x] == 0

    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[1:-1])
    groups = [group for group in groups if len(group) >= MIN_LENGTH and weights[group].max() >= _MIN_PEAK]
    groups.sort(key=lambda group: -weights[group].sum())
    segments = []
    for group in groups[:_MAX_SEGMENTS]:
        thickness = 1.8 * len(group) / on_rim[group].sum()
        step = 3 if len(group) > _LARGE_AREA else 1
        kept = group[(x[group] + y[group]) % step == 0]
        segments.append(Segment(pixels[kept].astype(float), step * weights[kept], thickness))
    return segments


def deblend(segment: Segment, explained: np.ndarray) -> list[Segment]:
    """Peel the curves off a segment one by one, leaving those that the map `explained` marks."""
    if segment.is_one_line:
        return [segment]
    x, y = segment.pixels.astype(int).T
    free = explained[y, x] == 0
    is_new = free.mean() > 0.5
    coordinates = segment.pixels.T.astype(np.float32, order="C")
    half_width = segment.thickness / 2 + 0.75
    min_area = max(2 * MIN_LENGTH, 3 * segment.thickness**2)

    curves: list[Segment] = []
    failures = 0
    while failures < 3 and len(curves) < 100 and np.count_nonzero(free) >= min_area:
        offsets = _find_fullest_line(coordinates, free, half_width)
        seed = np.flatnonzero((offsets <= half_width) & free)
        # A straight trail is followed among the pixels near its line, which saves time in a large segment.
        members = _grow(segment, seed, np.flatnonzero(offsets <= _CORRIDOR * half_width), half_width)
        if offsets[members[free[members]]].max(initial=0) > (_CORRIDOR - 1) * half_width:
            members = _grow(segment, members, np.arange(len(free)), half_width)
        if free[members].sum() > max(0.4 * len(members), 2.5 * segment.thickness**2):
            curves.append(Segment(segment.pixels[members], segment.weights[members], segment.thickness))
            failures = 0
        else:
            failures += 1
        free[members] = False
        free[seed] = False
    if is_new and not curves:
        return [segment]
    return curves


def _fit_pixels(pixels: np.ndarray, weights: np.ndarray, thickness: float, degree: int) -> Curve:
    step = len(pixels) // _MAX_FIT_PIXELS | 1
    penalty = 4 * thickness**2 + 0.01 * weights.sum()
    return fit_curve(pixels[::step], weights[::step] * step, degree, penalty)


def _find_fullest_line(coordinates: np.ndarray, free: np.ndarray, half_width: float) -> np.ndarray:
    """Find the line through the most free pixels, coarsely and then finely. Give each pixel's distance."""
    coarseness = 2 if len(free) > _LARGE_AREA / 3 else 1
    angles = _ANGLES[::coarseness]
    voters = np.flatnonzero(free)
    for bin_width in (coarseness * half_width, half_width):
        angle, distance = _hough_peak(coordinates[:, voters[:: 1 + len(voters) // 400]], angles, bin_width)
        normal = np.array([np.cos(angle), np.sin(angle)], np.float32)
        offsets = np.abs(normal @ coordinates - distance)
        voters = np.flatnonzero((offsets <= _CORRIDOR * half_width) & free)
        angles = angle + np.linspace(-1, 1, 1 + 20 * coarseness) * _ANGLES[coarseness]
    return offsets


def _hough_peak(coordinates: np.ndarray, angles: np.ndarray, bin_width: float) -> tuple[float, float]:
    """Give the angle of the normal, and the distance, of the line with most votes (Duda & Hart 1972)."""
    normals = np.array([np.cos(angles), np.sin(angles)]).T
    distances = (normals / bin_width).astype(np.float32) @ coordinates
    lowest = float(distances.min())
    bins = (distances - lowest).astype(np.intp)
    bin_count = int(bins.max()) + 1
    votes = np.bincount((bins + np.arange(len(angles))[:, None] * bin_count).ravel())
    best_angle, best_bin = divmod(int(votes.argmax()), bin_count)
    return angles[best_angle], (best_bin + lowest + 0.5) * bin_width


def _grow(segment: Segment, members: np.ndarray, among: np.ndarray, half_width: float) -> np.ndarray:
    """Follow a curve from some of a segment's pixels through those `among`, as far as it is unbroken."""
    pixels = np.asfortranarray(segment.pixels.take(among, axis=0))
    for iteration in range(8):
        if len(members) < 3:
            break
        # At first the members include other trails' crossings, far along the line.
        degree = MAX_DEGREE if iteration else 1
        member_pixels = segment.pixels.take(members, axis=0)
        curve = _fit_pixels(member_pixels, segment.weights[members], segment.thickness, degree)
        along, across = curve.project(pixels)
        near = np.flatnonzero(np.abs(across) <= half_width)
        near = near[np.argsort(along[near])]
        runs = np.split(among[near], np.flatnonzero(np.diff(along[near]) > _MAX_GAP) + 1)

        was_member = np.zeros(len(segment.pixels), bool)
        was_member[members] = True
        old_count = len(members)
        members = runs[np.argmax([was_member[run].sum() for run in runs])]
        changes = old_count + len(members) - 2 * was_member[members].sum()
        if iteration and changes < 0.02 * len(members):
            break
    return members
