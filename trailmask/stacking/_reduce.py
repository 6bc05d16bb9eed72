"""Combine frames band by band, so that memory holds the result and little else."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from trailmask.imaging import count_valid, cube_statistic
from trailmask.series import Skies, StackFrame, measure_skies
from trailmask.stacking._clip import Clip, StarSafeClip
from trailmask.stacking._variance import FrameVariances, median_variance_ratio, weighted_mean

METHODS = ("average", "median", "sum")
_BAND_VALUES = 800_000  # small enough for the cache, large enough that threads seldom wait for each other
_MIN_BAND_ROWS = 8  # with fewer, the calls for each frame cost more than its pixels
_MAX_BAND_VALUES = 4_000_000  # comes first, so that a long series fits in memory


@dataclass(frozen=True, eq=False)
class CombineOptions:
    """How to combine.

    Attributes
    ----------
    scales : `~numpy.ndarray`
        The factor by which each frame is multiplied.
    level_sky : bool
        Whether to level the frames' skies.
    level_scene : bool
        Whether that includes a multiple of the extended light, which follows the transparency.
    method : str
        One of `METHODS`.
    weights : `~numpy.ndarray` or None
        One for each frame, or shaped (frame, plane, row, column). A median ignores them.
    min_value, max_value : float or None
        Values beyond these are rejected before scaling.
    clips : sequence of callable
        Applied in turn.
    star_safe_clip : `StarSafeClip` or None
        Applied to the pixels in place of those, which then serve only for the terms of the skies.
    combine_function, uncertainty_function : callable or None
        In place of the method's own, called as ``function(masked_cube, axis=0)``.
    dtype : data-type
        The type of the result.
    precision : data-type
        The type of the arithmetic.
    """

    scales: np.ndarray
    level_sky: bool
    method: str = "average"
    weights: np.ndarray | None = None
    min_value: float | None = None
    max_value: float | None = None
    clips: Sequence[Clip] = ()
    star_safe_clip: StarSafeClip | None = None
    combine_function: Callable | None = None
    uncertainty_function: Callable | None = None
    dtype: DTypeLike = np.float64
    precision: DTypeLike = np.float64
    level_scene: bool = True

    def get_weights(self, rows: slice) -> np.ndarray:
        """Return the weights in a shape that broadcasts to a (frame, plane, row, column) band."""
        if self.weights is None or self.method == "median":
            return np.ones((len(self.scales), 1, 1, 1), self.precision)
        if self.weights.ndim == 1:
            return self.weights[:, None, None, None].astype(self.precision)
        return self.weights[:, :, rows]


class Reduced(NamedTuple):
    """A stack as (plane, row, column) arrays, with the number of values that each frame lost."""

    data: np.ndarray
    sigma: np.ndarray
    frame_count: np.ndarray
    n_masked: np.ndarray  # trails and values that are not finite included
    n_clipped: np.ndarray


class Band(NamedTuple):
    """Some rows of all frames, and the number of values that each frame lost in them."""

    cube: np.ndarray
    n_masked: np.ndarray
    n_clipped: np.ndarray


def reduce_frames(
    frames: Sequence[StackFrame], options: CombineOptions, pool: Executor, skies: Skies | None = None
) -> Reduced:
    """Scale, level, clip and combine frames that are on one grid. `skies` defaults to `fit_skies`."""
    if skies is None:
        skies = fit_skies(frames, options)
    variances = FrameVariances(frames, options.scales, skies)
    shape = frames[0].data.shape
    is_float = np.dtype(options.dtype).kind == "f"
    data = np.empty(shape, options.dtype)
    sigma = np.empty(shape, options.dtype if is_float else float)
    frame_count = np.empty(shape, np.uint16)

    def reduce_band(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        band = read_band(frames, rows, options, skies)
        with np.errstate(invalid="ignore", divide="ignore"):
            values, sigma[:, rows], frame_count[:, rows] = _combine_band(band.cube, rows, options, variances)
        data[:, rows] = values if is_float else np.nan_to_num(values)
        return band.n_masked, band.n_clipped

    n_masked, n_clipped = np.sum(list(pool.map(reduce_band, split_rows(frames))), axis=0)
    return Reduced(data, sigma, frame_count, n_masked, n_clipped)


def fit_skies(frames: Sequence[StackFrame], options: CombineOptions) -> Skies:
    """Measure the skies, as differences from what these options would make of them without levelling."""
    skies = measure_skies(frames, options.scales, options.level_sky, fit_scene=options.level_scene)
    if not skies.terms.any():
        return skies
    weights = options.get_weights(slice(None)).mean(axis=(1, 2, 3), keepdims=True)
    terms = skies.terms[:, :, None].copy()  # as a band of one row
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = _nan_average(terms, weights)
        for clip in options.clips:
            clip(terms, np.sqrt(skies.variance)[..., None, None])
        if options.method == "median":
            combined = cube_statistic(terms, "median")
        else:
            combined = _nan_average(terms, weights)
    combined = np.where(np.isnan(combined), mean, combined)
    return skies.refer_to(mean[:, 0], combined[:, 0])


def split_rows(frames: Sequence[StackFrame]) -> Iterator[slice]:
    """Yield bands of rows that start at even rows, so that all have the same Bayer pattern."""
    n_planes, height, width = frames[0].data.shape
    row_values = len(frames) * n_planes * width
    step = min(max(_BAND_VALUES // row_values, _MIN_BAND_ROWS), _MAX_BAND_VALUES // row_values)
    step = max(2, step - step % 2)
    for top in range(0, height, step):
        yield slice(top, min(top + step, height))


def read_band(frames: Sequence[StackFrame], rows: slice, options: CombineOptions, skies: Skies) -> Band:
    """Read some rows of every frame, scaled and levelled, with NaN for all that is rejected."""
    n_planes, _, width = frames[0].data.shape
    cube = np.empty((len(frames), n_planes, rows.stop - rows.start, width), options.precision)
    n_masked = np.array([_count_nan(frame.read(rows, out)) for frame, out in zip(frames, cube)])
    if options.min_value is not None:
        cube[cube < options.min_value] = np.nan
    if options.max_value is not None:
        cube[cube > options.max_value] = np.nan

    with np.errstate(invalid="ignore", divide="ignore"):
        # ccdproc clips before it scales. Levelled frames are only comparable afterwards.
        if options.level_sky:
            _scale(cube, options.scales)
            _level(cube, rows, options, skies)
        sky_sigma = np.sqrt(skies.variance)[..., None, None]
        if options.star_safe_clip is not None:
            options.star_safe_clip(cube, sky_sigma, top=rows.start)
        else:
            for clip in options.clips:
                clip(cube, sky_sigma)
        if not options.level_sky:
            _scale(cube, options.scales)

    n_clipped = np.zeros_like(n_masked)
    if options.clips or options.min_value is not None or options.max_value is not None:
        n_clipped = np.array([_count_nan(values) for values in cube]) - n_masked
    return Band(cube, n_masked, n_clipped)


def _count_nan(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.isnan(values)))


def _nan_average(cube: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.nansum(cube * weights, axis=0) / (weights * ~np.isnan(cube)).sum(axis=0)


def _scale(cube: np.ndarray, scales: np.ndarray) -> None:
    if (scales != 1).any():
        cube *= scales[:, None, None, None].astype(cube.dtype)


def _level(cube: np.ndarray, rows: slice, options: CombineOptions, skies: Skies) -> None:
    weights = options.get_weights(rows)
    if weights.size == len(cube):
        skies.level(cube, top=rows.start)
    else:
        # With weights for each pixel, each pixel has a mean sky of its own.
        corrections = np.zeros_like(cube)
        skies.level(corrections, top=rows.start)
        cube += corrections - _nan_average(corrections, weights)
    if options.method != "median":
        skies.level_gaps(cube, weights, top=rows.start)


def _combine_band(
    cube: np.ndarray, rows: slice, options: CombineOptions, frame_variances: FrameVariances
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The combined values, their standard errors and the count of frames. It overwrites the cube."""
    # Nearly all pixels have every frame, and need no care. The rest are done again, with it.
    gaps = np.isnan(cube.sum(axis=0))
    gap_values = cube[:, gaps]
    count = np.full(gaps.shape, len(cube), np.int32)
    count[gaps] = count_valid(gap_values)

    data = None
    if options.combine_function is not None:
        data = cube_statistic(cube, options.combine_function)
    elif options.method == "median":
        data = cube_statistic(cube, "median")
    sigma = None
    if options.uncertainty_function is not None:
        sigma = cube_statistic(cube, options.uncertainty_function) / np.sqrt(count)

    weights = options.get_weights(rows)
    variances = frame_variances.read(rows).astype(cube.dtype, copy=False)
    use_scatter = not frame_variances.is_complete
    mean, variance = weighted_mean(cube, weights, variances, use_scatter=use_scatter)
    if gap_values.size:
        kept = ~np.isnan(gap_values)
        mean[gaps], variance[gaps] = weighted_mean(
            np.where(kept, gap_values, 0),
            np.where(kept, np.broadcast_to(weights, cube.shape)[:, gaps], 0),
            np.where(kept, np.broadcast_to(variances, cube.shape)[:, gaps], 0),
            use_scatter=use_scatter,
        )

    if options.method == "median":
        variance *= median_variance_ratio(count)
    if sigma is None:
        sigma = np.sqrt(variance)
    if options.method == "sum":
        # A sum is made up to the full weight where frames drop out.
        total_weight = weights.sum(axis=0)
        sigma *= total_weight
        data = mean * total_weight if data is None else data * len(cube) / count
    elif data is None:
        data = mean
    return data, sigma, np.where(np.isnan(data), 0, count)
