"""Find rows of evenly spaced points: a spinning satellite's glints, or an aircraft's strobes alone.

Lengths are in the pixels of the level searched.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree

from trailmask.detect.fit import MIN_FWHM, Candidate
from trailmask.imaging import BinnedImage, fit_curve, line_length

_MIN_PEAK = 5.0  # sigma
_MAX_SOURCES = 5000  # the brightest; among more, a row of faint points would not stand out from chance
_RING_RADIUS = 4  # at which a point source has faded to half of its peak
_NEIGHBOURS = 8
_FLUX_SCALE = 4.0  # a factor of e in flux counts as this many mean distances between sources
_MAX_FLUX_RATIO = 4.0  # between one glint and the next
_MIN_PERIOD = 5
_MIN_GLINTS = 6
_MAX_FALSE_ALARMS = 0.01  # rows that randomly placed stars would give in a frame
_BOX = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


@dataclass
class _PointSources:
    positions: np.ndarray  # (N, 2)
    peaks: np.ndarray  # sigma
    fluxes: np.ndarray  # sigma, summed over 9 pixels

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.positions)


def find_glint_rows(level: BinnedImage) -> list[Candidate]:
    """Find the rows of points that are too straight and regular to be stars."""
    image = level.snr_image
    sources = _find_point_sources(image)
    if len(sources.fluxes) < _MIN_GLINTS:
        return []
    is_used = np.zeros(len(sources.fluxes), bool)
    candidates = []
    for first, second in _find_promising_pairs(sources, image):
        if is_used[first] or is_used[second]:
            continue
        row = _extend_row(sources, [first, second], max_missing=1)
        if len(row) >= _MIN_GLINTS and _count_false_alarms(sources, row, image.size) < _MAX_FALSE_ALARMS:
            # A row that is beyond doubt is followed over longer gaps.
            row = _extend_row(sources, [first, second], max_missing=3)
            is_used[row] = True
            candidates.append(_make_candidate(sources, row, level))
    return candidates


def _find_point_sources(image: np.ndarray) -> _PointSources:
    highest_near = cv2.dilate(image, np.ones((3, 3), np.uint8))
    np.maximum(highest_near, _MIN_PEAK, out=highest_near)
    y, x = np.divmod(np.flatnonzero(image >= highest_near), image.shape[1])
    brightest = np.argsort(-image[y, x], kind="stable")[: 4 * _MAX_SOURCES]
    pixels = np.column_stack([x, y])[brightest]

    ring = np.delete(_BOX, 4, axis=0)
    ring = np.rint(_RING_RADIUS * ring / np.hypot(*ring.T)[:, None]).astype(int)
    is_point = _get_pixels(image, pixels[:, None] + ring).max(axis=1) < _get_pixels(image, pixels) / 2
    pixels = pixels[is_point][:_MAX_SOURCES]
    boxes = np.maximum(_get_pixels(image, pixels[:, None] + _BOX), 0)
    fluxes = boxes.sum(axis=1)
    return _PointSources(pixels + boxes @ _BOX / fluxes[:, None], boxes[:, 4], fluxes)


def _get_pixels(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    rows, columns = image.shape
    return image[pixels[..., 1].clip(0, rows - 1), pixels[..., 0].clip(0, columns - 1)]


def _get_tolerance(period: float | np.ndarray) -> float | np.ndarray:
    """Give how far a glint may lie from where the last two predict it. Perspective changes the period."""
    return 0.9 + 0.025 * period


def _find_promising_pairs(sources: _PointSources, image: np.ndarray) -> np.ndarray:
    """Pair near sources of like flux that have light one period beyond each, closest first."""
    count = len(sources.fluxes)
    mean_distance = np.sqrt(image.size / count)
    coordinates = np.column_stack([sources.positions, _FLUX_SCALE * mean_distance * np.log(sources.fluxes)])
    neighbours = KDTree(coordinates).query(coordinates, k=min(_NEIGHBOURS + 1, count))[1][:, 1:]
    pairs = np.column_stack([np.repeat(np.arange(count), neighbours.shape[1]), neighbours.ravel()])
    for side in (0, 1):
        near = sources.positions[pairs[:, side]]
        far = sources.positions[pairs[:, 1 - side]]
        heights = _get_pixels(image, np.rint(2 * near - far).astype(int))
        pairs = pairs[heights > np.maximum(2, sources.peaks[pairs[:, side]] / (2 * _MAX_FLUX_RATIO))]
    periods = np.hypot(*(sources.positions[pairs[:, 0]] - sources.positions[pairs[:, 1]]).T)
    beyond = 2 * sources.positions[pairs[:, 1]] - sources.positions[pairs[:, 0]]
    is_promising = (periods >= _MIN_PERIOD) & (sources.tree.query(beyond)[0] < _get_tolerance(periods))
    return pairs[is_promising][np.argsort(periods[is_promising], kind="stable")]


def _extend_row(sources: _PointSources, pair: list[int], max_missing: int) -> np.ndarray:
    first, second = pair
    backwards = _follow_row(sources, second, first, max_missing)
    forwards = _follow_row(sources, first, second, max_missing)
    return np.array([*backwards[::-1], first, second, *forwards])


def _follow_row(sources: _PointSources, previous: int, current: int, max_missing: int) -> list[int]:
    """List the sources that carry on from a pair. Some may be missing, as beside a bright star."""
    step = sources.positions[current] - sources.positions[previous]
    row: list[int] = []
    periods = 1
    while periods <= max_missing + 1:
        distance, nearest = sources.tree.query(sources.positions[current] + periods * step)
        is_alike = abs(np.log(sources.fluxes[nearest] / sources.fluxes[current])) < np.log(_MAX_FLUX_RATIO)
        if distance < _get_tolerance(np.hypot(*step)) and is_alike and nearest not in [current, *row]:
            step = (step + (sources.positions[nearest] - sources.positions[current]) / periods) / 2
            current = nearest
            row.append(nearest)
            periods = 1
        else:
            periods += 1
    return row


def _count_false_alarms(sources: _PointSources, row: np.ndarray, area: int) -> float:
    """Estimate how many rows this long and bright a field of random stars would hold."""
    as_bright = np.count_nonzero(sources.fluxes > np.median(sources.fluxes[row]) / _MAX_FLUX_RATIO)
    tolerance = _get_tolerance(line_length(sources.positions[row]) / (len(row) - 1))
    # Each glint is looked for in two places.
    chance_of_glint = min(1, 2 * np.pi * tolerance**2 * as_bright / area)
    return _NEIGHBOURS * as_bright * chance_of_glint ** (len(row) - 2)


def _make_candidate(sources: _PointSources, row: np.ndarray, level: BinnedImage) -> Candidate:
    positions = sources.positions[row]
    curve = fit_curve(positions, np.ones(len(row)), degree=3, penalty=2.0)
    start, stop = curve.project(positions[[0, -1]])[0]
    # Within 3 by 3 pixels, a Gaussian's flux over its peak is (1 + 2 * neighbour)².
    neighbour = (np.sqrt(np.median(sources.fluxes[row] / sources.peaks[row])) - 1) / 2
    fwhm = 2 / np.sqrt(-np.log2(np.clip(neighbour, 0.01, 0.9)))
    return Candidate(
        level.to_frame(curve.polyline(start, stop)),
        fwhm=level.factor * max(fwhm, MIN_FWHM),
        factor=level.factor,
        snr=float(np.linalg.norm(sources.peaks[row])),
        period=level.factor * float(np.median(np.hypot(*np.diff(positions, axis=0).T))),
    )
