"""Turn a probability map into lines: crossing trails come apart, and broken ones are joined."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from trailmask.detect._curves import Curve, fit_curve
from trailmask.detect._network import STRIDE
from trailmask.detect._prepare import Level
from trailmask.detect._track import Track

THRESHOLD = 0.25
PEAK = 0.45  # a patch must reach this probability somewhere
_SHORTEST = 4  # in pixels of the map, as are all lengths here
_MOST_PATCHES = 300
_ANGLES = np.linspace(0, np.pi, 360, endpoint=False)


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


def tracks_in(probability: np.ndarray, level: Level) -> list[Track]:
    """The lines in a probability map, strongest first."""
    pieces = [piece for patch in _patches(probability) for piece in _split(patch)]
    scale = STRIDE * level.factor
    return [
        Track(
            (piece.points + 0.5) * scale - 0.5,
            fwhm=max(2.0 * level.factor, (piece.thickness - 2.5) * scale),
            factor=level.factor,
            span=max(0, piece.thickness - 2.5) * scale,
        )
        for piece in sorted(_join(pieces), key=lambda piece: -piece.weights.sum())
        if piece.length >= max(_SHORTEST, 1.4 * piece.thickness)
    ]


def _fit(pixels: np.ndarray, weights: np.ndarray, thickness: float, degree: int = 4) -> Curve:
    return fit_curve(pixels, weights, degree, price=4 * thickness**2 + 0.01 * weights.sum())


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
    return [
        _Piece(pixels[group].astype(float), weights[group], 1.8 * len(group) / on_rim[group].sum())
        for group in groups[:_MOST_PATCHES]
    ]


def _split(patch: _Piece) -> list[_Piece]:
    """Peel the curves off a patch one by one."""
    if patch.is_thin:
        return [patch]
    pieces: list[_Piece] = []
    free = np.ones(len(patch.pixels), bool)
    reach = patch.thickness / 2 + 0.75
    for _ in range(100):
        if free.sum() < max(2 * _SHORTEST, 3 * patch.thickness**2):
            break
        seed = free.copy()
        seed[free] = _straightest_run(patch.pixels[free], reach)
        members = _grow(patch, seed, reach)
        if (members & free).sum() > max(0.4 * members.sum(), 2.5 * patch.thickness**2):
            pieces.append(_Piece(patch.pixels[members], patch.weights[members], patch.thickness))
        free &= ~(members | seed)
    return pieces or [patch]


def _straightest_run(pixels: np.ndarray, reach: float) -> np.ndarray:
    """Which pixels lie on the line that holds the most of them (a Hough transform)."""
    normals = np.array([np.cos(_ANGLES), np.sin(_ANGLES)]) / reach
    bins = np.floor(pixels[:: 1 + len(pixels) // 500] @ normals).astype(int)
    lowest = bins.min()
    votes = np.bincount(((bins - lowest) * len(_ANGLES) + np.arange(len(_ANGLES))).ravel())
    distance, angle = divmod(int(votes.argmax()), len(_ANGLES))
    return np.abs(pixels @ normals[:, angle] - (distance + lowest + 0.5)) <= 1


def _grow(patch: _Piece, members: np.ndarray, reach: float) -> np.ndarray:
    """Follow a curve through a patch from some of its pixels, as far as it is unbroken."""
    for _ in range(8):
        if members.sum() < 3:
            break
        along, across = _fit(patch.pixels[members], patch.weights[members], patch.thickness).project(
            patch.pixels
        )
        near = np.flatnonzero(np.abs(across) <= reach)
        near = near[np.argsort(along[near])]
        runs = np.split(near, np.flatnonzero(np.diff(along[near]) > 6) + 1)
        grown = np.zeros_like(members)
        grown[max(runs, key=lambda run: members[run].sum())] = True
        members, change = grown, (grown != members).sum()
        if change < 0.01 * members.sum():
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
