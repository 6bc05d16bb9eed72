"""Find how one frame maps on to another, by WCS or by stars, and resample it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import astroalign
import cv2
import numpy as np
import sep
from numpy.polynomial import polynomial
from scipy.spatial import KDTree

from trailmask.core import Trails
from trailmask.imaging import Pyramid, is_inside, nan_to_zero, resample_line
from trailmask.utils import thread_pool

_MOST_STARS = 400
_LEAST_MATCHES = 5
_MATCH_RADIUS = 2.0
_GRID_STEP = 16
_BAND = 128  # rows
_SPREAD = 3.0  # pixels by which debayering and cubic resampling widen a trail on each side


@dataclass(frozen=True, eq=False)
class StarField:
    """What a frame is aligned by: its stars, brightest first, and its WCS."""

    shape: tuple[int, int]
    stars: np.ndarray
    wcs: Any


class _Polynomial:
    """The least-squares polynomial map from one set of points to another."""

    def __init__(self, source: np.ndarray, target: np.ndarray, degree: int) -> None:
        self._centre, self._scale, self._degree = source.mean(axis=0), np.ptp(source), degree
        self._coefficients = np.linalg.lstsq(self._terms(source), target)[0]

    def _terms(self, points: np.ndarray) -> np.ndarray:
        orders = np.add.outer(*[np.arange(self._degree + 1)] * 2)
        x, y = polynomial.polyvander(((points - self._centre) / self._scale).T, self._degree)
        return (x[:, :, None] * y[:, None])[:, orders <= self._degree]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._terms(points) @ self._coefficients


class Alignment:
    """The map between a frame and the reference, from pairs of points."""

    def __init__(
        self, in_frame: np.ndarray, in_reference: np.ndarray, degree: int, shape: tuple[int, int]
    ) -> None:
        self.to_frame = _Polynomial(in_reference, in_frame, degree)
        self.to_reference = _Polynomial(in_frame, in_reference, degree)
        self.shape = shape
        origin, *steps = self.to_frame(in_reference.mean(axis=0) + np.array([[0, 0], [1, 0], [0, 1]]))
        self.pixel_area = float(abs(np.linalg.det(np.array(steps) - origin)))

    def warp(self, planes: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Float32 planes on the reference's grid, with their flux kept and NaN outside the frame."""
        rows, columns = self.shape
        x, y = ((np.arange(-1, size // _GRID_STEP + 2) + 0.5) * _GRID_STEP - 0.5 for size in (columns, rows))
        mesh = np.stack(np.meshgrid(x, y), axis=-1)
        coarse = self.to_frame(mesh.reshape(-1, 2)).reshape(mesh.shape)
        if planes.shape[1:] == self.shape and np.abs(coarse - mesh).max() < 1e-3:
            return planes
        planes, warped = np.ascontiguousarray(planes), np.empty((len(planes), rows, columns), np.float32)

        def warp_band(top: int) -> None:
            part, band = coarse[top // _GRID_STEP :][: _BAND // _GRID_STEP + 2], warped[:, top : top + _BAND]
            grid = cv2.resize(part.astype(np.float32), None, fx=_GRID_STEP, fy=_GRID_STEP)
            _resample(planes, grid[_GRID_STEP:, _GRID_STEP:][: band.shape[1], :columns], band)
            band *= self.pixel_area

        with thread_pool(threads) as pool:
            list(pool.map(warp_band, range(0, rows, _BAND)))
        return warped

    def move(self, trails: Trails) -> Trails:
        """Trails on the reference's grid, widened by as much as resampling spreads their light."""
        zoom = self.pixel_area**-0.5
        moved = []
        for trail in trails:
            line, added = trail.extend_to_edges(trail.width / 2)
            points = self.to_reference(resample_line(line, max(trail.length / 12, 50)))
            # The extra length takes the widths of the ends.
            places = np.linspace(-added[0], trail.length + added[1], len(trail.widths) + 2)
            widths = np.interp(places, np.linspace(0, trail.length, len(trail.widths)), trail.widths)
            moved.append(replace(trail, points=points, widths=(widths + _SPREAD) * zoom, shape=self.shape))
        return Trails(moved, self.shape)


def _resample(planes: np.ndarray, grid: np.ndarray, out: np.ndarray) -> None:
    height, width = planes.shape[1:]
    outside = cv2.inRange(grid, (-0.5, -0.5), (width - 0.5, height - 0.5)) == 0
    for source, plane in zip(planes, out):
        cv2.remap(source, grid, None, cv2.INTER_LANCZOS4, plane, cv2.BORDER_REPLICATE)
        # A smaller kernel spreads bad pixels less, so it fills in around them.
        if (gaps := np.isnan(plane)).any():
            plane[gaps] = cv2.remap(source, grid, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)[gaps]
        plane[outside] = np.nan


def find_star_field(grey: np.ndarray, wcs: Any) -> StarField:
    """The stars of a grey frame, in which trails are NaN."""
    pyramid = Pyramid(grey)
    level = pyramid[2 if pyramid.is_bayer or grey.size > 9e6 else 1]
    image = nan_to_zero(level.pixels - level.background_image()) / np.median(level.background_rms)
    # Hot pixels stay put while the sky moves, and would align the frames on the detector.
    smooth = cv2.medianBlur(image, 3)
    peaks = (smooth == cv2.dilate(smooth, np.ones((9, 9), np.uint8))) & (
        smooth > 2.2 * sep.Background(smooth).globalrms + 1
    )
    centres = cv2.connectedComponentsWithStats(peaks.view(np.uint8))[3][1:]
    x, y = centres[is_inside(centres - 4, np.subtract(image.shape, 8))].T
    flux = sep.sum_circle(smooth, x, y, 4.0)[0]
    brightest = np.argsort(-flux)[:_MOST_STARS]
    x, y, _ = sep.winpos(image, x[brightest], y[brightest], 1.8)
    stars = level.to_frame(np.column_stack([x, y]))
    return StarField(grey.shape, stars[np.isfinite(stars).all(axis=1)], wcs.celestial if wcs else None)


def align(frame: StarField, reference: StarField) -> Alignment:
    """By WCS, checked and refined on the stars; else by stars alone. Raises ValueError if neither works."""
    guess = _by_wcs(frame, reference)
    if guess is not None and (refined := _refined(guess.to_reference, frame, reference)):
        shifts = refined.to_reference(frame.stars) - guess.to_reference(frame.stars)
        return guess if np.median(np.hypot(*shifts.T)) < 0.3 else refined
    if min(len(frame.stars), len(reference.stars)) < _LEAST_MATCHES:
        if guess is None:
            raise ValueError(
                f"too few stars ({min(len(frame.stars), len(reference.stars))}) and no usable WCS"
            )
        return guess
    # A mirrored frame comes from another light path, such as a diagonal.
    for mirror in ([1, 1], [-1, 1]):
        try:
            transform, _ = astroalign.find_transform(
                frame.stars * mirror, reference.stars, max_control_points=40
            )
        except (astroalign.MaxIterError, ValueError):
            continue
        if refined := _refined(lambda points, m=mirror, t=transform: t(points * m), frame, reference):  # type: ignore[misc]
            return refined
    raise ValueError("its stars don't match the reference frame's")


def unmoved(shape: tuple[int, int]) -> Alignment:
    corners = np.array([[0, 0], [0, 1], [1, 0]]) * float(max(shape))
    return Alignment(corners, corners, 1, shape)


def _by_wcs(frame: StarField, reference: StarField) -> Alignment | None:
    if frame.wcs is None or reference.wcs is None:
        return None
    axes = (np.linspace(0, size - 1, 15) for size in frame.shape[::-1])
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    try:
        moved = np.column_stack(reference.wcs.world_to_pixel(frame.wcs.pixel_to_world(*points.T)))
    except ValueError:
        return None
    if not np.isfinite(moved).all() or not is_inside(moved, reference.shape).any():
        return None
    return Alignment(points, moved, 5, reference.shape)


def _refined(to_reference: Any, frame: StarField, reference: StarField) -> Alignment | None:
    """A map fitted to all the stars that a first guess brings together, if they are more than chance."""
    if min(len(frame.stars), len(reference.stars)) < _LEAST_MATCHES:
        return None
    tree = KDTree(reference.stars)
    for radius in (_MATCH_RADIUS, _MATCH_RADIUS, 1.2):
        guessed = to_reference(frame.stars)
        distance, nearest = tree.query(guessed)
        matched = distance < radius
        by_chance = len(frame.stars) * len(reference.stars) * np.pi * radius**2 / np.prod(reference.shape)
        if matched.sum() < _LEAST_MATCHES + 3 * by_chance:
            return None
        # Lens distortion needs a curved map, and only many stars can pin one down.
        degree = 3 if matched.sum() >= 120 else 2 if matched.sum() >= 50 else 1
        alignment = Alignment(
            frame.stars[matched], reference.stars[nearest[matched]], degree, reference.shape
        )
        to_reference = alignment.to_reference
    return alignment
