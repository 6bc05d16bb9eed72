"""Turn a probability map into lines: crossing trails come apart, and broken ones are joined."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from trailmask.detect._network import STRIDE
from trailmask.detect._track import Candidate
from trailmask.imaging import BinnedImage, Curve, fit_curve

THRESHOLD = 0.25
PEAK = 0.45  # a patch must reach this probability somewhere
_SHORTEST = 4  # in pixels of the map, as are all lengths here
_MOST_PATCHES = 300
_ANGLES = np.linspace(0, np.pi, 360, endpoint=False)
_CORRIDOR = 5
_TANGLE = 30_000  # a patch with more pixels shows its lines in a third of them
_FIT_PIXELS = 700  # more than these add nothing to a fit


@dataclass(eq=False)
class _Piece:
    """Pixels of the map that lie along one curve."""

    pixels: np.ndarray
    weights: np.ndarray
    thickness: float
    degree: int = 4

    def __post_init__(self) -> None:
        self.curve = _fit(self.pixels, self.weights, self.thickness, self.degree)
        along, self.offsets = self.curve.project(self.pixels)
        self.length = float(np.ptp(along))
        # The band's round ends overshoot the trail's.
        inset = min(1.0, self.length / 4)
        self.points = self.curve.polyline(along.min() + inset, along.max() - inset)

    @property
    def is_thin(self) -> bool:
        return bool(np.mean(np.abs(self.offsets) > 0.7 * self.thickness + 1) < 0.02)


def tracks_in(probability: np.ndarray, level: BinnedImage, known: list[Candidate]) -> list[Candidate]:
    """The lines in a probability map, strongest first. Tangles of `known` tracks aren't taken apart."""
    scale = STRIDE * level.factor
    explained = np.zeros(probability.shape, np.uint8)
    for track in known:
        points = np.rint((track.points + 0.5) / scale - 0.5).astype(np.int32)
        cv2.polylines(explained, [points], False, 1, 5 + int(track.fwhm / scale))
    pieces = [piece for patch in _patches(probability) for piece in _split(patch, explained)]
    return [
        Candidate(
            (piece.points + 0.5) * scale - 0.5,
            fwhm=max(2.0 * level.factor, (piece.thickness - 2.5) * scale),
            factor=level.factor,
            span=max(0, piece.thickness - 2.5) * scale,
        )
        for piece in sorted(_join(pieces), key=lambda piece: -piece.weights.sum())
        if piece.length >= max(_SHORTEST, 1.4 * piece.thickness)
    ]


def _fit(pixels: np.ndarray, weights: np.ndarray, thickness: float, degree: int = 4) -> Curve:
    step = len(pixels) // _FIT_PIXELS | 1
    price = 4 * thickness**2 + 0.01 * weights.sum()
    return fit_curve(pixels[::step], weights[::step] * step, degree, price)


def _patches(probability: np.ndarray) -> list[_Piece]:
    above = (probability > THRESHOLD).view(np.uint8)
    found = cv2.findNonZero(above)
    if found is None:
        return []
    pixels = found.reshape(-1, 2)
    index = pixels[:, 1], pixels[:, 0]
    labels, weights = cv2.connectedComponents(above)[1][index], probability[index]
    on_rim = cv2.erode(above, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), borderValue=0)[index] == 0
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[1:-1])
    groups = [group for group in groups if len(group) >= _SHORTEST and weights[group].max() >= PEAK]
    groups.sort(key=lambda group: -weights[group].sum())

    def patch(group: np.ndarray) -> _Piece:
        thickness, step = 1.8 * len(group) / on_rim[group].sum(), 3 if len(group) > _TANGLE else 1
        group = group[(index[0][group] + index[1][group]) % step == 0]
        return _Piece(pixels[group].astype(float), step * weights[group], thickness)

    return [patch(group) for group in groups[:_MOST_PATCHES]]


def _split(patch: _Piece, explained: np.ndarray) -> list[_Piece]:
    """Peel the curves off a patch one by one."""
    if patch.is_thin:
        return [patch]
    pieces: list[_Piece] = []
    x, y = patch.pixels.astype(int).T
    free = explained[y, x] == 0
    is_new, coordinates = free.mean() > 0.5, patch.pixels.T.astype(np.float32, order="C")
    reach, coarseness = patch.thickness / 2 + 0.75, 2 if len(free) > _TANGLE / 3 else 1
    failures = 0
    while failures < 3 and len(pieces) < 100:
        if len(left := np.flatnonzero(free)) < max(2 * _SHORTEST, 3 * patch.thickness**2):
            break
        angles = _ANGLES[::coarseness]
        for size in (coarseness * reach, reach):
            angle, distance = _fullest_line(coordinates[:, left[:: 1 + len(left) // 400]], angles, size)
            offsets = np.abs(np.array([np.cos(angle), np.sin(angle)], np.float32) @ coordinates - distance)
            left = np.flatnonzero((offsets <= _CORRIDOR * reach) & free)
            angles = angle + np.linspace(-1, 1, 1 + 20 * coarseness) * _ANGLES[coarseness]
        seed = left[offsets[left] <= reach]
        # A straight trail is followed among the pixels near its line, which saves time in a large tangle.
        members = _grow(patch, seed, np.flatnonzero(offsets <= _CORRIDOR * reach), reach)
        if offsets[members[free[members]]].max(initial=0) > (_CORRIDOR - 1) * reach:
            members = _grow(patch, members, np.arange(len(free)), reach)
        if free[members].sum() > max(0.4 * len(members), 2.5 * patch.thickness**2):
            pieces.append(_Piece(patch.pixels[members], patch.weights[members], patch.thickness))
            failures = 0
        else:
            failures += 1
        free[members] = free[seed] = False
    return pieces or [patch] * bool(is_new)


def _fullest_line(coordinates: np.ndarray, angles: np.ndarray, reach: float) -> tuple[float, float]:
    """The angle of the normal, and the distance, of the line that holds the most pixels (Hough)."""
    distances = (np.array([np.cos(angles), np.sin(angles)]).T / reach).astype(np.float32) @ coordinates
    lowest = float(distances.min())
    bins = (distances - lowest).astype(np.intp)
    count = int(bins.max()) + 1
    votes = np.bincount((bins + np.arange(len(angles))[:, None] * count).ravel())
    best, place = divmod(int(votes.argmax()), count)
    return angles[best], (place + lowest + 0.5) * reach


def _grow(patch: _Piece, members: np.ndarray, among: np.ndarray, reach: float) -> np.ndarray:
    """Follow a curve from some of a patch's pixels through those `among`, as far as it is unbroken."""
    pixels, is_member = np.asfortranarray(patch.pixels.take(among, axis=0)), np.zeros(len(patch.pixels), bool)
    for attempt in range(8):
        if len(members) < 3:
            break
        # At first the members include other trails' crossings, far along the line.
        curve = _fit(
            patch.pixels.take(members, axis=0), patch.weights[members], patch.thickness, 4 if attempt else 1
        )
        along, across = curve.project(pixels)
        near = np.flatnonzero(np.abs(across) <= reach)
        near = near[np.argsort(along[near])]
        runs = np.split(among[near], np.flatnonzero(np.diff(along[near]) > 6) + 1)
        is_member[:] = False
        is_member[members] = True
        before, members = len(members), max(runs, key=lambda run: is_member[run].sum())
        if attempt and before + len(members) - 2 * is_member[members].sum() < 0.02 * len(members):
            break
    return members


def _join(pieces: list[_Piece]) -> list[_Piece]:
    """Join each piece, longest first, with those that carry on from its ends."""
    waiting = sorted(pieces, key=lambda piece: piece.length)
    joined = []
    while waiting:
        piece = waiting.pop()
        for other in _continuations(piece, waiting):
            both = _Piece(
                np.concatenate([piece.pixels, other.pixels]),
                np.concatenate([piece.weights, other.weights]),
                piece.thickness,
                # A freer curve than the longer piece needed could reach any stray one.
                min(4, len(piece.curve.coefficients)),
            )
            own, new = np.split(both.offsets, [len(piece.pixels)])
            if all(
                np.mean(now**2) < np.mean(part.offsets**2) + 0.6 for now, part in [(own, piece), (new, other)]
            ):
                waiting.remove(other)
                waiting.append(both)
                break
        else:
            joined.append(piece)
    return joined


def _continuations(piece: _Piece, others: list[_Piece]) -> list[_Piece]:
    """The pieces ahead of either end, nearest first. Short trails that merely line up are too far apart."""
    if not others:
        return []
    ends = np.array([other.points[[0, -1]] for other in others])
    lengths = np.array([other.length for other in others])
    gaps = np.full(len(others), np.inf)
    for tip, behind in (piece.points[:2], piece.points[:-3:-1]):
        ux, uy = (tip - behind) / max(np.hypot(*(tip - behind)), 1e-9)
        dx, dy = np.moveaxis(ends - tip, -1, 0)
        ahead, aside = dx * ux + dy * uy, np.abs(dy * ux - dx * uy)
        fits = (aside < 2 + 0.15 * np.abs(ahead)).all(axis=1) & (ahead.max(axis=1) > 0)
        gaps = np.where(fits, np.minimum(gaps, ahead.min(axis=1)), gaps)
    allowed = 4 + np.minimum(0.45 * (piece.length + lengths), 6 * lengths + 10)
    return [others[i] for i in np.argsort(gaps) if gaps[i] < allowed[i]]
