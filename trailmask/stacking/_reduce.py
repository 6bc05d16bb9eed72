"""Combine frames band by band, so that memory holds the result and little else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trailmask.imaging import count_valid, cube_statistic
from trailmask.series import Skies, StackFrame, measure_skies

METHODS = ("average", "median", "sum")
_BAND_VALUES = 800_000  # small enough for the cache, large enough that threads seldom wait for each other
_LEAST_ROWS = 8
_PRIOR_FRAMES = 4  # how many frames' worth of trust a pixel's variance puts in the sky's


@dataclass(frozen=True, eq=False)
class CombineOptions:
    """How to combine. `weights` has one value for each frame, or the shape (frame, plane, row, column)."""

    scales: np.ndarray
    level: bool
    method: str = "average"
    weights: np.ndarray | None = None
    limits: tuple[float | None, float | None] = (None, None)
    clips: Sequence[Callable[[np.ndarray, np.ndarray], None]] = ()
    combine_function: Callable | None = None
    uncertainty_function: Callable | None = None
    dtype: Any = np.float64


class Reduced(NamedTuple):
    data: np.ndarray
    sigma: np.ndarray
    frames: np.ndarray


def reduce(
    layers: Sequence[StackFrame], recipe: CombineOptions, pool: Executor, skies: Skies | None = None
) -> Reduced:
    skies = skies or measure_skies(layers, recipe.scales, recipe.level)
    shape = planes, rows, columns = layers[0].data.shape
    sigma_type = recipe.dtype if np.dtype(recipe.dtype).kind == "f" else float
    result = Reduced(np.empty(shape, recipe.dtype), np.empty(shape, sigma_type), np.empty(shape, np.uint16))
    height = max(_LEAST_ROWS, _BAND_VALUES // (len(layers) * planes * columns) // 2 * 2)

    def work(top: int) -> None:
        band = slice(top, min(top + height, rows))
        with np.errstate(invalid="ignore", divide="ignore"):
            cube = clipped_cube(layers, band, recipe, skies)
            for whole, part in zip(result, _combine(cube, layers, band, recipe, skies)):
                whole[:, band] = part if whole.dtype.kind == "f" else np.nan_to_num(part)

    list(pool.map(work, range(0, rows, height)))
    return result


def clipped_cube(
    layers: Sequence[StackFrame], band: slice, recipe: CombineOptions, skies: Skies
) -> np.ndarray:
    """A band of every frame, scaled and levelled, with NaN for all that is rejected."""
    planes, _, columns = layers[0].data.shape
    cube = np.empty((len(layers), planes, band.stop - band.start, columns))
    for layer, part in zip(layers, cube):
        layer.read(band, part)
    for limit, beyond in zip(recipe.limits, (np.less, np.greater)):
        if limit is not None:
            cube[beyond(cube, limit)] = np.nan

    def scale() -> None:
        if (recipe.scales != 1).any():
            np.multiply(cube, recipe.scales[:, None, None, None], out=cube)

    # ccdproc clips before it scales. Levelled frames are only comparable afterwards.
    if recipe.level:
        scale()
        for frame, part in enumerate(cube):
            skies.level(part, frame, band.start)
        if recipe.method != "median":
            by_frame = recipe.weights is not None and recipe.weights.ndim == 1
            skies.level_gaps(cube, band.start, recipe.weights if by_frame else None)
    for clip in recipe.clips:
        clip(cube, np.sqrt(skies.variance)[..., None, None])
    if not recipe.level:
        scale()
    return cube


def _combine(
    cube: np.ndarray, layers: Sequence[StackFrame], band: slice, recipe: CombineOptions, skies: Skies
) -> Reduced:
    # Nearly all pixels have every frame, and need no care. The rest are done again, with it.
    gaps = np.isnan(cube.sum(axis=0))
    few, count = cube[:, gaps], np.full(gaps.shape, len(cube), np.int32)
    count[gaps] = count_valid(few)
    custom_sigma = recipe.uncertainty_function and cube_statistic(
        cube, recipe.uncertainty_function
    ) / np.sqrt(count)
    special = recipe.combine_function or ("median" if recipe.method == "median" else None)
    data = cube_statistic(cube, special) if special else None

    weights = np.ones(len(cube)) if recipe.weights is None or recipe.method == "median" else recipe.weights
    weights = weights[:, None, None, None] if weights.ndim == 1 else weights[:, :, band]
    from_sky = any(layer.variance is None for layer in layers)
    if from_sky:
        variances = skies.variance[..., None, None]
    else:
        variances = np.array(
            [layer.variance[:, band] * scale**2 for layer, scale in zip(layers, recipe.scales)]
        )

    mean, variance = _weighted_mean(cube, weights, variances, from_sky)
    if few.size:
        few_weights, few_variances = (
            np.broadcast_to(part, cube.shape)[:, gaps] for part in (weights, variances)
        )
        kept = ~np.isnan(few)
        parts = np.where(kept, few, 0), few_weights * kept, np.where(kept, few_variances, 0)
        mean[gaps], variance[gaps] = _weighted_mean(*parts, from_sky)

    if recipe.method == "median":
        variance *= np.pi / 2 * count / (count + np.where(count % 2, np.pi / 2 - 1, np.pi - 2))
    total = weights.sum(axis=0) if recipe.method == "sum" else 1
    if data is None:
        data = mean * total
    elif recipe.method == "sum":
        data = data * len(cube) / count
    sigma = np.sqrt(variance) if custom_sigma is None else custom_sigma
    return Reduced(data, sigma * total, np.where(np.isnan(data), 0, count))


def _weighted_mean(
    values: np.ndarray, weights: np.ndarray, variances: np.ndarray, from_sky: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its variance. Variances `from_sky` are corrected by each pixel's scatter.

    It overwrites `values`.
    """
    total = weights.sum(axis=0)
    mean = np.einsum("i...,i...->...", values, weights) / total
    variance = (weights**2 * variances).sum(axis=0) / total**2
    if not from_sky:
        return mean, variance + np.zeros_like(mean)
    values -= mean
    observed = np.einsum("i...,i...->...", np.square(values, out=values), weights)
    expected = (weights * variances).sum(axis=0) - total * variance
    freedom = np.maximum((weights > 0).sum(axis=0) - 1, 0)
    # A few frames' scatter is noisy, so it leans on the sky's unless it is clearly larger, as in stars.
    clearly_larger = observed > expected * (1 + 4 * np.sqrt(2 / freedom))
    scale = np.where(expected > 0, variance / expected, 1 / total / np.maximum(freedom, 1)) * (freedom > 0)
    share = freedom / (freedom + _PRIOR_FRAMES)
    observed *= scale
    return mean, np.where(clearly_larger & (freedom > 0), observed, share * observed + (1 - share) * variance)
