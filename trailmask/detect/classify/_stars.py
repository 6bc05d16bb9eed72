"""The shapes of a frame's sources. Where the sky has turned, every star is an arc along one flow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import linalg, special

from trailmask.detect.fit import Candidate
from trailmask.imaging import BinnedImage, distances_to, gaussian, line_normals, resample_line

_MAX_SOURCES = 600  # one from each block of the frame
_MIN_BLOCK = 8  # pixels of the image that is searched for sources
_MIN_PEAK = 2.5  # sigma of one pixel, in the mean of four
_STAMP = np.arange(-9, 10)  # binned pixels
_WINDOW_FWHM = 10  # binned pixels; of the weights in the structure tensor
_LAGS_ALONG = np.geomspace(1, 400, 36)  # binned pixels
_LAGS_ACROSS = np.arange(0.25, 12, 0.5)  # binned pixels
_MIN_ELONGATION = 2.2  # length over width
_ANGLE_TOLERANCE = np.radians(16)  # the FWHM of the weight that a direction has as "the same"
_NEIGHBOURS = 12
_PRIOR_ROUND_STARS = 3  # are added to every count, so that a few parallel trails are no star field
_MIN_FLOW_SOURCES = 10
_MIN_ALIGNMENT = 0.3  # of the sources. In a photograph of star trails, the landscape has many others.
_MAX_ARC_RATIO = 7  # to the other stars' length. Bright arcs look longer, and those in line get joined.


@dataclass(frozen=True)
class StarField:
    """The brightest source in each block of a frame. Lengths are in the frame's pixels."""

    positions: np.ndarray  # (N, 2)
    directions: np.ndarray  # (N, 2) unit vectors along each source
    lengths: np.ndarray
    widths: np.ndarray
    weights: np.ndarray  # below 1 for a source that is the brightest of several blocks
    size: float  # of the frame

    @cached_property
    def is_elongated(self) -> np.ndarray:
        return self.lengths > _MIN_ELONGATION * self.widths

    @cached_property
    def flow(self) -> np.ndarray | None:
        """The five coefficients of the conic whose contours the elongated sources follow, if there are any.

        Circles of declination are nearly such contours through any lens.
        """
        if self.is_elongated.sum() < _MIN_FLOW_SOURCES:
            return None
        gradients = _conic_gradients(self.positions[self.is_elongated] / self.size)
        slopes = np.einsum("na,nac->nc", self.directions[self.is_elongated], gradients)
        norm = np.einsum("nac,nad->cd", gradients, gradients) + 1e-6 * np.eye(5)
        weights = np.ones(len(slopes))
        for tolerance in (0.4, 0.2, 0.1, 0.05, 0.05):
            coefficients = linalg.eigh((slopes.T * weights) @ slopes, norm)[1][:, 0]
            sines = slopes @ coefficients / np.maximum(np.hypot(*(gradients @ coefficients).T), 1e-9)
            weights = 1 / (1 + (sines / tolerance) ** 2) ** 2
        return coefficients

    def weigh_by_flow(self, positions: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Weigh (N, 2) directions from 0 to 1 by how well they follow the flow at their positions."""
        if self.flow is None:
            return np.zeros(len(positions))
        normals = _conic_gradients(positions / self.size) @ self.flow
        sines = (normals * directions).sum(axis=1) / np.maximum(np.hypot(*normals.T), 1e-9)
        return gaussian(sines, fwhm=_ANGLE_TOLERANCE)


def measure_stars(level: BinnedImage) -> StarField:
    """Measure the direction, length and width of sources all over a level."""
    image = level.snr_image
    positions, block = _find_block_maxima(image)
    if not len(positions):
        none = np.empty(0)
        return StarField(positions, positions, none, none, none, size=1.0)
    directions = _measure_directions(image, positions)
    normals = directions[:, ::-1] * [-1, 1]
    peaks = _sample(image, positions[:, None])

    across = np.array([-1, 1])[:, None, None] * _LAGS_ACROSS[:, None] * normals[:, None, None]
    is_lit = _sample(image, positions[:, None, None] + across) > peaks[..., None] / 2
    widths = 0.5 * np.maximum(np.cumprod(is_lit, axis=-1).sum(axis=(1, 2)), 1)

    # The direction is good to a degree or two, so a long source is looked for a little to each side.
    along = np.array([-1, 1])[:, None, None] * _LAGS_ALONG[:, None] * directions[:, None, None]
    aside = 0.03 * _LAGS_ALONG[:, None] * normals[:, None, None]
    heights = [_sample(image, positions[:, None, None] + along + side * aside) for side in (-1, 0, 1)]
    is_lit = np.max(heights, axis=0) > np.maximum(0.35 * peaks[..., None], 1.5)
    # A stack of exposures leaves gaps in its arcs.
    goes_on = np.cumprod(is_lit[..., :-2] | is_lit[..., 1:-1] | is_lit[..., 2:], axis=-1)
    lengths = _LAGS_ALONG[goes_on.sum(axis=-1)].sum(axis=1)
    repeats = np.maximum(lengths / block, _count_on_own_line(positions, normals, lengths, widths))
    return StarField(
        level.to_frame(positions),
        directions,
        lengths * level.factor,
        widths * level.factor,
        weights=1 / repeats,
        size=max(image.shape) * level.factor,
    )


def compare_with_stars(candidate: Candidate, stars: StarField) -> dict[str, float]:
    """Tell how much a candidate is like the frame's other sources."""
    distances = distances_to(stars.positions, candidate.points)
    others = np.flatnonzero(distances > 2 * candidate.fwhm + 3)
    others = others[np.argsort(distances[others], kind="stable")]
    weights = stars.weights[others]
    probes = resample_line(candidate.points, step=candidate.length / 8)
    normals = line_normals(probes)

    # Near ones, against the part of the candidate that is abreast of each.
    abreast = np.linalg.norm(stars.positions[others, None] - probes, axis=-1).argmin(axis=1)
    sines = (stars.directions[others] * normals[abreast]).sum(axis=1)
    parallel = weights * stars.is_elongated[others] * gaussian(sines, fwhm=1.5 * _ANGLE_TOLERANCE)
    is_near = np.cumsum(weights) <= _NEIGHBOURS
    aligned_nearby = parallel[is_near].sum() / (weights[is_near].sum() + _PRIOR_ROUND_STARS)

    # All of them, through the flow.
    in_flow = stars.weigh_by_flow(stars.positions[others], stars.directions[others])
    in_flow = in_flow * weights * stars.is_elongated[others]
    trailed_fraction = in_flow.sum() / (weights.sum() + _PRIOR_ROUND_STARS)
    along_flow = np.median(stars.weigh_by_flow(probes, normals[:, ::-1] * [1, -1]))

    # Arcs are shorter towards the pole, so the near ones are the measure.
    nearest = others[stars.is_elongated[others]][: 2 * _NEIGHBOURS]
    star_length = np.quantile(stars.lengths[nearest], 0.75) if len(nearest) else 2 * candidate.fwhm
    length_ratio = np.log(candidate.length / star_length)
    is_as_short = special.expit(3 * (np.log(_MAX_ARC_RATIO) - length_ratio))
    alignment = (aligned_nearby + trailed_fraction * along_flow) / 2
    star_width = np.median(stars.widths[others]) if len(others) >= 3 else candidate.fwhm
    return {
        "star_count": np.log1p(weights.sum()) / 2 - 1.5,
        "aligned_nearby": 3 * aligned_nearby,
        "trailed_fraction": 3 * trailed_fraction,
        "along_flow": 3 * trailed_fraction * along_flow,
        "length_over_stars": np.clip(length_ratio, -1, 4) / 2,
        "star_arc": 3 * is_as_short * special.expit(16 * (alignment - _MIN_ALIGNMENT)),
        "width_over_stars": np.clip(np.log(candidate.fwhm / star_width), -1.5, 2),
    }


def _find_block_maxima(image: np.ndarray) -> tuple[np.ndarray, int]:
    """Find the brightest source of each block that has one, and give the blocks' side."""
    # Binning keeps hot pixels from winning.
    binned = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    block = min(max(_MIN_BLOCK, math.ceil(math.sqrt(binned.size / _MAX_SOURCES))), *binned.shape)
    rows, columns = (size // block for size in binned.shape)
    blocks = binned[: rows * block, : columns * block].reshape(rows, block, columns, block)
    blocks = blocks.swapaxes(1, 2).reshape(rows * columns, -1)
    y, x = np.divmod(blocks.argmax(axis=1), block)
    block_y, block_x = np.divmod(np.arange(rows * columns), columns)
    corners = 2 * np.column_stack([block_x * block + x, block_y * block + y])
    corners = corners[blocks.max(axis=1) > _MIN_PEAK]
    if not len(corners):
        return np.empty((0, 2)), 2 * block

    offsets = np.array([(dx, dy) for dy in range(-1, 3) for dx in range(-1, 3)])
    brightest = _sample(image, corners[:, None] + offsets).argmax(axis=1)
    return (corners + offsets[brightest]).astype(float), 2 * block


def _measure_directions(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Find the direction in which each source changes least, by its structure tensor (Bigün 1987)."""
    grid = np.stack(np.meshgrid(_STAMP, _STAMP), axis=-1)
    stamps = np.arcsinh(_sample(image, positions[:, None, None] + grid) / 5)
    # As one tall image. The window hides where the stamps meet.
    stacked = cv2.GaussianBlur(stamps.reshape(-1, len(_STAMP)), (5, 5), 1.0)
    dx = cv2.Scharr(stacked, -1, dx=1, dy=0).reshape(len(positions), -1)
    dy = cv2.Scharr(stacked, -1, dx=0, dy=1).reshape(len(positions), -1)
    radii = np.hypot(grid[..., 0], grid[..., 1]).ravel()
    window = (gaussian(radii, fwhm=_WINDOW_FWHM) * (radii < _STAMP[-1] - 1)).astype(np.float32)
    steepest = np.arctan2(2 * (dx * dy) @ window, (dx * dx - dy * dy) @ window) / 2
    return np.column_stack([-np.sin(steepest), np.cos(steepest)])


def _count_on_own_line(
    positions: np.ndarray, normals: np.ndarray, lengths: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Count the sources that lie along each elongated one, itself included."""
    counts = np.ones(len(positions))
    lines = np.flatnonzero(lengths > _MIN_ELONGATION * widths)
    dx, dy = (positions[lines, axis] - positions[lines, axis, None] for axis in (0, 1))
    across = np.abs(dx * normals[lines, :1] + dy * normals[lines, 1:])
    along = np.abs(dy * normals[lines, :1] - dx * normals[lines, 1:])
    is_on_line = (along < 2 * lengths[lines, None]) & (across < widths[lines, None] + 0.02 * along)
    counts[lines] = is_on_line.sum(axis=1)
    return counts


def _sample(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate an image at (N, ..., 2) positions, with 0 outside it."""
    grid = positions.reshape(len(positions), -1, 2).astype(np.float32)
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR).reshape(positions.shape[:-1])


def _conic_gradients(positions: np.ndarray) -> np.ndarray:
    """Give the gradients of x², xy, y², x and y at (N, 2) positions, as (N, 2, 5)."""
    x, y = positions.T - 0.5
    zero = np.zeros(len(positions))
    one = np.ones(len(positions))
    return np.array([[2 * x, y, zero, one, zero], [zero, x, 2 * y, zero, one]]).transpose(2, 0, 1)
