"""Find how a frame lies on the reference frame from their stars, and verify it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from trailmask.imaging import is_inside
from trailmask.series._alignment import Alignment, PointMap, make_unmoved
from trailmask.series._mapping import MapFit, fit_map
from trailmask.series._seeds import Pairs, match_nearest, propose_seeds
from trailmask.series._stars import StarField

MIN_STARS = 5  # with fewer, a frame can't be expected to confirm a WCS
_MIN_RADIUS = 2.0  # pixels, within which two positions are one star
_RADIUS_PER_FWHM = 0.5  # for wider stars
_MAX_GROWTH_STEPS = 40  # a tracked frame takes three, and a fisheye lens twenty
_MAX_LEVERAGE = 8.0  # beyond it a map is extrapolated too far to match stars by
_CLIP_MEDIANS = 4.0  # times the median error; 4.7 sigma of a two-dimensional Gaussian
_CENTROID_FLOOR = 0.03  # FWHM; the error that seeing and pixels leave in a bright star's position
_MAX_FALSE_ALARM = 0.01  # the probability that unrelated stars would match as well
_BRIGHT_STARS = 50
_MIN_BRIGHT_FRACTION = 0.25  # of those, which must match; the rest may be clouded, or cosmic rays
_GOOD_BRIGHT_FRACTION = 0.7  # with as many, no other guess is tried
_LINE_POINTS = 5  # so many stars are seldom in line by chance
_WCS_GRID = 15  # points on each side


class Registration(NamedTuple):
    """A frame's alignment, and the evidence for it."""

    alignment: Alignment
    stars: StarField  # the frame's stars that matched
    reference_stars: StarField  # the same stars in the reference frame
    residual: float  # pixels; the median distance between them, or NaN if there are none


class _Solution(NamedTuple):
    pairs: Pairs
    fit: MapFit


def register(frame: StarField, reference: StarField, *, trust_wcs: bool = False) -> Registration:
    """Match a frame's stars to the reference's. A WCS gives the first guess, and the lens's distortion.

    Sources that stay on the same pixels may be hot pixels or a foreground, so the others are tried first.
    A WCS alone serves if the reference has too few stars to check it or, with ``trust_wcs``, the frame has.

    Raises
    ------
    ValueError
        If the stars don't confirm any alignment.
    """
    by_wcs = _align_by_wcs(frame, reference)
    fixed = find_fixed_sources(frame, reference)
    frame, reference = remove_fixed(frame, fixed), remove_fixed(reference, fixed)
    guess = by_wcs or make_unmoved(reference.shape)
    solution = _match(frame, reference, guess.to_frame)
    if solution is not None:
        stars = frame.select(solution.pairs.target)
        reference_stars = reference.select(solution.pairs.source)
        inverse = fit_map(stars.stars, guess.to_frame(reference_stars.stars), frame.shape).map
        alignment = Alignment(
            _compose(guess.to_frame, solution.fit.map), _compose(inverse, guess.to_reference), reference.shape
        )
        return Registration(alignment, stars, reference_stars, float(np.median(solution.fit.errors)))
    fewest = min(len(frame), len(reference))
    if by_wcs is not None and (fewest if trust_wcs else len(reference)) < MIN_STARS:
        return assume_alignment(by_wcs, frame, reference)
    if fewest < MIN_STARS:
        raise ValueError(f"too few stars ({fewest}) to align it by")
    raise ValueError("its stars don't match the reference frame's")


def assume_alignment(alignment: Alignment, frame: StarField, reference: StarField) -> Registration:
    """Return the registration of a frame whose alignment no star confirms."""
    none = np.empty(0, int)
    return Registration(alignment, frame.select(none), reference.select(none), np.nan)


def find_fixed_sources(frame: StarField, other: StarField) -> np.ndarray:
    """Return the (N, 2) positions of sources that two frames have on the same pixels although the sky moved.

    There are none if the frames show no movement, since the stars then stay on their pixels too.
    """
    radius = _get_match_radius(frame, other)
    stays = other.is_near(frame.stars, radius)
    if frame.shape != other.shape or not stays.any():
        return np.empty((0, 2))
    moving = frame.select(~frame.is_near(other.stars, radius))
    solution = None
    if min(len(moving), int((~stays).sum())) >= MIN_STARS:
        solution = _match(moving, other.select(~stays), np.asarray)
    if solution is None:
        return np.empty((0, 2))
    # Near the centre of a rotation the stars stay too.
    positions = other.stars[stays]
    misses = KDTree(frame.stars).query(solution.fit.map(positions))[0]
    return positions[misses > radius / 2]


def remove_fixed(field: StarField, fixed: np.ndarray) -> StarField:
    """Return a field without the sources at these (N, 2) positions."""
    return field.select(~field.is_near(fixed, _get_match_radius(field)))


def _lies_on_lines(points: np.ndarray, radius: float) -> bool:
    """Whether most of these (N, 2) positions are in line with their four nearest neighbours."""
    if len(points) < _LINE_POINTS:
        return False
    groups = points[KDTree(points).query(points, k=_LINE_POINTS)[1]]
    groups -= groups.mean(axis=1, keepdims=True)
    thickness = np.linalg.svd(groups, compute_uv=False)[:, -1] / np.sqrt(_LINE_POINTS)
    return bool(np.median(thickness) < radius)


def _compose(first: PointMap, second: PointMap) -> PointMap:
    return lambda points: second(first(points))


def _get_match_radius(*fields: StarField) -> float:
    return max(_MIN_RADIUS, _RADIUS_PER_FWHM * min(field.fwhm for field in fields))


def _align_by_wcs(frame: StarField, reference: StarField) -> Alignment | None:
    """Polynomials in place of the two WCS, which are slow and can't be shared between threads."""
    if frame.wcs is None or reference.wcs is None:
        return None
    axes = (np.linspace(0, size - 1, _WCS_GRID) for size in reference.shape[::-1])
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    try:
        sky = reference.wcs.deepcopy().pixel_to_world(*points.T)
        moved = np.column_stack(frame.wcs.deepcopy().world_to_pixel(sky))
    except ValueError:
        return None
    if not np.isfinite(moved).all() or not is_inside(moved, frame.shape).any():
        return None
    to_frame = fit_map(points, moved, reference.shape).map
    return Alignment(to_frame, fit_map(moved, points, frame.shape).map, reference.shape)


def _match(frame: StarField, reference: StarField, guess: PointMap) -> _Solution | None:
    """The verified solution with the most stars. It maps the guessed positions to the frame's."""
    if min(len(frame), len(reference)) < 2:
        return None
    guessed = guess(reference.stars)
    radius = _get_match_radius(frame)
    best = None
    for seed in _list_seeds(guessed, frame, radius):
        solution = _grow(seed, guessed, frame, radius)
        if solution is None or not _is_significant(solution, frame, reference, radius):
            continue
        # Any two aircraft's rows of flashes match each other.
        if _lies_on_lines(frame.stars[solution.pairs.target], radius):
            continue
        fraction = _measure_bright_fraction(solution, guessed, frame)
        if fraction > _GOOD_BRIGHT_FRACTION:
            return solution
        is_better = best is None or len(solution.fit.errors) > len(best.fit.errors)
        # A WCS that some stars confirm holds for the whole frame.
        is_wcs = guess is not np.asarray and len(solution.fit.map.coefficients) <= 1
        if is_better and (fraction > _MIN_BRIGHT_FRACTION or is_wcs):
            best = solution
    return best


def _list_seeds(guessed: np.ndarray, frame: StarField, radius: float) -> Iterator[Pairs]:
    yield match_nearest(guessed, frame.stars, radius)
    yield from propose_seeds(guessed, frame.stars, radius=radius)


def _grow(pairs: Pairs, guessed: np.ndarray, frame: StarField, radius: float) -> _Solution | None:
    """Match the stars that a fit predicts well, and fit again, until no more are found."""
    snr = np.nan_to_num(frame.fluxes / np.maximum(frame.flux_errors, 1e-30), nan=np.inf)
    weights = _CENTROID_FLOOR / np.hypot(_CENTROID_FLOOR, 0.2 / np.maximum(snr, 1))
    solution = None
    for _ in range(_MAX_GROWTH_STEPS):
        if len(pairs.source) < 2:
            break
        grown = _fit_clipped(pairs, guessed, frame, weights)
        has_settled = solution is not None and len(grown.fit.errors) <= len(solution.fit.errors)
        solution = grown
        if has_settled:
            break
        variances = solution.fit.measure_leverage(guessed) * np.median(weights[solution.pairs.target]) ** 2
        radii = np.where(variances < _MAX_LEVERAGE, radius, 0)
        pairs = match_nearest(solution.fit.map(guessed), frame.stars, radii)
    return solution


def _fit_clipped(pairs: Pairs, guessed: np.ndarray, frame: StarField, weights: np.ndarray) -> _Solution:
    for _ in range(3):
        fit = fit_map(guessed[pairs.source], frame.stars[pairs.target], frame.shape, weights[pairs.target])
        solution = _Solution(pairs, fit)
        errors = fit.errors * weights[pairs.target]
        is_good = errors <= _CLIP_MEDIANS * max(np.median(errors), _CENTROID_FLOOR * frame.fwhm)
        if is_good.all():
            break
        pairs = Pairs(pairs.source[is_good], pairs.target[is_good])
    return solution


def _is_significant(solution: _Solution, frame: StarField, reference: StarField, radius: float) -> bool:
    """Whether chance can't explain the stars that match beyond those that the map's terms can absorb."""
    n_terms = len(solution.fit.map.coefficients)
    n_confirming = np.count_nonzero(solution.fit.errors < radius) - n_terms
    if n_confirming < 1:
        return False
    # Stars cluster, and a foreground hides some, so the density is that around the matches.
    n_neighbours = min(len(frame), 8)
    distances = KDTree(frame.stars).query(frame.stars[solution.pairs.target], k=n_neighbours)[0][:, -1]
    density = max(len(frame) / np.prod(frame.shape), (n_neighbours - 2) / np.pi / np.median(distances) ** 2)
    tolerance = min(radius, _CLIP_MEDIANS * max(np.median(solution.fit.errors), _CENTROID_FLOOR * frame.fwhm))
    expected = (len(reference) - n_terms) * density * np.pi * tolerance**2
    trials = float(len(frame) * len(reference)) ** min(n_terms, 2)
    return bool(trials * special.gammainc(n_confirming, expected) < _MAX_FALSE_ALARM)


def _measure_bright_fraction(solution: _Solution, guessed: np.ndarray, frame: StarField) -> float:
    """How many bright stars match, of those in both frames. It is low if the map holds in one part only."""
    overlapping = np.flatnonzero(is_inside(solution.fit.map(guessed), frame.shape))
    # A clouded frame shows only the brightest.
    count = max(min(len(overlapping), len(frame)), 1)
    is_matched = np.isin(overlapping, solution.pairs.source)
    bright = min(count, _BRIGHT_STARS)
    # The brightest sources may be an aircraft's flashes, and then the fainter ones tell more.
    return float(max(is_matched[:bright].sum() / bright, is_matched.sum() / count))
