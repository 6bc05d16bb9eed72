"""Take the static sky out of a cube of aligned frames, and weigh what is left."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import BOX_SIZE, BinnedImage, cube_statistic, nan_to_zero, nanmedian, robust_std

_OUTLIER = 4.0
_SOURCE = 2.0  # in the noise of the median frame, smoothed
_BRIGHTNESSES = np.geomspace(0.7, 3e4, 32)  # of the static sky, in the noise of one frame
_SQUARE = np.ones((3, 3), np.uint8)


class Differences(NamedTuple):
    """As (frame, row, column). Missing pixels have the value 0 and the weight 0.

    `weights` are the inverse variances that would give a point source its true error if the noise were
    white. The static sky is the weighted mean of the pixels `in_sky`, whose weights sum to `sky_weight`.
    `meshes` has each frame's weight on empty sky, in cells of `BOX_SIZE` pixels. `static` is the median
    frame.
    """

    values: np.ndarray
    weights: np.ndarray
    in_sky: np.ndarray
    sky_weight: np.ndarray
    meshes: np.ndarray
    static: np.ndarray


def subtract_static_sky(cube: np.ndarray, psfs: np.ndarray) -> Differences:
    """`cube` has NaN for missing pixels, and is overwritten."""
    weights, meshes = np.empty_like(cube), []
    for frame, weight in zip(cube, weights):
        # Padding and clipped areas have no noise, and show nothing.
        frame[_is_flat(frame)] = np.nan
        level = BinnedImage(frame, 1)
        meshes.append(cv2.blur(level.background_rms, (3, 3)) ** -2)
        frame -= level.background_image()
        weight[:] = spread(meshes[-1], frame.shape)
        weight[np.isnan(frame)] = 0
    seen = [i for i, weight in enumerate(weights) if weight[::4, ::4].any()]
    static = nan_to_zero(
        np.concatenate(
            [cube_statistic(cube[:, top : top + 16], "median") for top in range(0, cube.shape[1], 16)]
        )
    )
    cube -= static
    if seen:
        noise = np.median([np.median(weights[i, ::4, ::4][weights[i, ::4, ::4] > 0]) for i in seen]) ** -0.5
        _match_sources(cube, weights, static / np.float32(noise), float(noise))

    in_sky = np.empty(cube.shape, bool)
    total, sky_weight = np.zeros((2, *cube.shape[1:]), np.float32)
    for frame, weight, used, psf in zip(cube, weights, in_sky, psfs):
        frame[weight == 0] = 0
        _level(frame, weight)
        # Bright movers and cosmic rays stay out of the sky, or they would leave holes in the other frames.
        significance = frame * np.sqrt(weight)
        smooth = cv2.GaussianBlur(significance, (5, 5), _spread_of(psf))
        limit = _OUTLIER * max(robust_std(smooth[::7, ::7][weight[::7, ::7] > 0]), 0.1)
        outliers = (np.abs(significance) > _OUTLIER + 1) | (np.abs(smooth) > limit)
        np.equal(cv2.dilate(outliers.view(np.uint8), _SQUARE), 0, out=used)
        kept = weight * used
        sky_weight += kept
        total += kept * frame
    cube -= total / np.maximum(sky_weight, np.float32(1e-30))
    # A pixel that no other frame shows can't be told from the static sky.
    alone = np.count_nonzero(weights, axis=0) < 2
    for frame, weight in zip(cube, weights):
        weight[alone] = 0
        frame[weight == 0] = 0
    return Differences(cube, weights, in_sky, sky_weight, np.array(meshes), static)


def _is_flat(frame: np.ndarray) -> np.ndarray:
    square = np.ones((5, 5), np.uint8)
    level = np.zeros(frame.shape, bool)
    np.equal(frame[1:, 1:], frame[:-1, :-1], out=level[1:, 1:])
    if not level[::2, ::2].any():
        return level
    return cv2.dilate(cv2.erode(level.view(np.uint8), square), np.ones((7, 7), np.uint8)).view(bool)


def _spread_of(psf: np.ndarray) -> float:
    """The standard deviation of a Gaussian that is as sharp."""
    return float(4 * np.pi * (psf * psf).sum()) ** -0.5


def spread(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(cells, None, fx=BOX_SIZE, fy=BOX_SIZE)[: shape[0], : shape[1]]


def cell_means(image: np.ndarray) -> np.ndarray:
    padded = np.pad(image, [(0, -size % BOX_SIZE) for size in image.shape])
    return cv2.resize(padded, None, fx=1 / BOX_SIZE, fy=1 / BOX_SIZE, interpolation=cv2.INTER_AREA)


def _level(frame: np.ndarray, weight: np.ndarray) -> None:
    """Take off what the frames' sky meshes left, such as thin cloud."""
    root = np.sqrt(weight)
    sums, roots = cell_means((frame * root).clip(-2.5, 2.5)), cell_means(root)
    frame -= spread(cv2.medianBlur(sums / np.maximum(roots, np.float32(1e-30)), 3), frame.shape)


def _match_sources(cube: np.ndarray, weights: np.ndarray, sky: np.ndarray, noise: float) -> None:
    """Take off what each frame's seeing leaves of the stars in `sky`, and distrust what remains."""
    smooth = cv2.GaussianBlur(sky, (0, 0), 1.0)
    floor = _SOURCE * 1.25 / np.sqrt(len(cube))
    places = np.flatnonzero(cv2.dilate((np.abs(smooth) > floor).view(np.uint8), _SQUARE))
    if len(places) < 50:
        return
    terms = np.array([term.ravel()[places] for term in _changes(sky, smooth)])
    brightness = cv2.dilate(np.abs(smooth), _SQUARE).ravel()[places]
    values, trust = (one.reshape(len(cube), -1)[:, places] for one in (cube, weights))
    values = nan_to_zero(values) / np.float32(noise)
    trust = trust * np.float32(noise**2)
    # The noise of the median is in the terms too, so faint sources would mislead the fit.
    fitted = np.flatnonzero(brightness > 4 * floor)
    fitted = fitted[:: 1 + len(fitted) // 6000]
    for frame, own in zip(values, trust) if len(fitted) > 10 * len(terms) else ():
        variance = (
            1 / np.maximum(own[fitted], 1e-12) + (0.03 * brightness[fitted]) ** 2 + brightness[fitted] / 30
        )
        frame -= _robust_fit(terms[:, fitted], frame[fitted], 1 / variance).astype(np.float32) @ terms
    excess = _excess_variance(values, trust, brightness)
    cube.reshape(len(cube), -1)[:, places] = values * np.float32(noise)
    weights.reshape(len(cube), -1)[:, places] = trust / (1 + trust * excess) / np.float32(noise**2)


def _changes(sky: np.ndarray, smooth: np.ndarray) -> list[np.ndarray]:
    """How stars change with haze, a shift, seeing and tracking. Blurred terms add less noise."""
    soft = cv2.GaussianBlur(sky, (3, 3), 0.55)
    slopes = [cv2.Sobel(soft, -1, *order, ksize=1) for order in [(1, 0), (0, 1), (2, 0), (0, 2), (1, 1)]]
    return [soft, *slopes, smooth, *(cv2.GaussianBlur(smooth, (0, 0), width) for width in (1.5, 3.5))]


def _robust_fit(terms: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    terms, trust = terms.astype(float), weights
    for _ in range(3):
        weighted = terms * trust
        normal = np.einsum("ik,jk->ij", weighted, terms)
        factors = np.linalg.solve(normal + np.eye(len(terms)), weighted @ values)
        trust = weights / (1 + (values - factors @ terms) ** 2 * weights / 6)
    return factors


def _excess_variance(values: np.ndarray, trust: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """Photon noise and imperfect matching, measured against the brightness of the static sky.

    A star that matches worse than its peers, as a saturated or variable one does, gets its own figure.
    """
    expected = 1 / np.maximum(trust.max(axis=0), 1e-12)
    # Only values below the median count, since a mover adds light and must not count against itself.
    own = (np.minimum(values, 0) ** 2 * (trust > 0)).sum(axis=0) / np.maximum(
        np.count_nonzero(trust, axis=0) / 2, 1
    )
    ranks = np.searchsorted(_BRIGHTNESSES, brightness)
    usual = np.zeros(len(_BRIGHTNESSES) + 1)
    for rank in np.unique(ranks):
        chosen = np.flatnonzero(ranks == rank)[:3000]
        noise = nanmedian(1 / np.maximum(trust[:, chosen].mean(axis=0), 1e-12))
        usual[rank] = max(0, np.minimum(own[chosen], 6 * nanmedian(own[chosen])).mean() - noise)
    excess = np.maximum.accumulate(usual)[ranks]
    return np.maximum(excess, own - 4 * expected - 2 * excess).astype(np.float32)
