"""Replace masked pixels with the sky around them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.core import as_planes
from trailmask.imaging import nan_to_zero, nanmedian
from trailmask.masking._mosaic import find_sky_pattern
from trailmask.masking._noise import NOISE_LAG, measure_noise, subtract_neighbours

# Steps as (row, column). Rows and columns are among them, so that overscan and dark edges carry on.
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_SAMPLES = 15  # pixels read beyond each end of a run; a star fills less than half of them
_RINGING = 4  # pixels beside a trail, in which JPEG and sharpening add to the noise
_NOISE_CLIP = 3.5  # sigma; a larger difference between two samples is a star or an edge
_ONE_SIDED_WEIGHT = 1e-9  # a run with sky at only one end counts where there is nothing else


class _Runs(NamedTuple):
    """A hole, cut into straight runs of pixels that all have one direction."""

    number: np.ndarray  # (pixel,): the run of each pixel of the hole
    fraction: np.ndarray  # (pixel,): its position, from 0 at the first samples to 1 at the second
    length: np.ndarray  # (run,): the distance between the two sets of samples, in pixels
    samples: np.ndarray  # (plane, end, run, sample): the pixels beyond each end, or NaN


def fill_with_sky(
    values: np.ndarray, mask: np.ndarray, noise: np.random.Generator | None = None
) -> np.ndarray:
    """Return a float copy of a frame, with the local sky of each colour under a mask.

    The sky is interpolated across the mask in four directions. Those whose two sides agree count most,
    so that an edge is carried across, and a star beside the mask is not.

    Parameters
    ----------
    values : `~numpy.ndarray`
        A mono, undebayered or colour frame.
    mask : `~numpy.ndarray`
        Boolean, as (rows, columns). `True` pixels are replaced.
    noise : `~numpy.random.Generator`, optional
        If given, noise is added that is drawn from the pixels beside the mask.

    Returns
    -------
    `~numpy.ndarray`
        In the shape and unit of ``values``.
    """
    filled = values.astype(np.result_type(values.dtype, np.float32))
    if not mask.any():
        return filled
    period = len(find_sky_pattern(values))
    for row, column in np.ndindex(period, period):
        hole = mask[row::period, column::period]
        if hole.any():
            _fill_hole(as_planes(filled)[:, row::period, column::period], hole, noise)
    return filled


def _fill_hole(planes: np.ndarray, hole: np.ndarray, noise: np.random.Generator | None) -> None:
    rows, columns = np.divmod(np.flatnonzero(hole), hole.shape[1])
    directions = [_cut_into_runs(planes, hole, rows, columns, step) for step in _DIRECTIONS]
    sigma = _measure_plane_noise(directions)
    total = np.zeros((len(planes), len(rows)))
    weights = np.zeros((len(directions), len(rows)))
    for runs, weight in zip(directions, weights):
        levels = nanmedian(runs.samples)
        first, second = levels[:, 0], levels[:, 1]
        weight[:] = _weigh_runs(first, second, runs.length, sigma)[runs.number]
        start = nan_to_zero(np.where(np.isnan(first), second, first))
        rise = nan_to_zero(second - first)
        total += weight * (start[:, runs.number] + runs.fraction * rise[:, runs.number])

    total_weight = weights.sum(axis=0)
    has_sky = total_weight > 0
    sky = np.divide(total, total_weight, out=total, where=has_sky)
    if not has_sky.all():
        for plane, plane_sky in zip(planes, sky):
            outside = plane[~hole & np.isfinite(plane)]
            plane_sky[~has_sky] = np.median(outside) if outside.size else 0
    if noise is not None:
        best = weights.argmax(axis=0)
        for index, runs in enumerate(directions):
            chosen = best == index
            sky[:, chosen] += _draw_noise(runs.samples, runs.number[chosen], sigma, noise)
    planes[:, rows, columns] = sky


def _cut_into_runs(
    planes: np.ndarray, hole: np.ndarray, rows: np.ndarray, columns: np.ndarray, step: tuple[int, int]
) -> _Runs:
    """The pixels of the hole must be given row by row."""
    row_step, column_step = step
    line = rows * column_step - columns * row_step
    position = rows if row_step else columns
    order = np.argsort(line, kind="stable")
    breaks = (np.diff(line[order]) != 0) | (np.diff(position[order]) != 1)
    firsts = order[np.r_[True, breaks]]
    lasts = order[np.r_[breaks, True]]
    number = np.empty(len(order), np.intp)
    number[order] = np.r_[0, breaks].cumsum()

    ends = np.stack([firsts, lasts])[..., None]
    offsets = np.outer([-1, 1], np.arange(1, _SAMPLES + 1))[:, None]
    sample_rows = rows[ends] + offsets * row_step
    sample_columns = columns[ends] + offsets * column_step
    inside_rows = sample_rows.clip(0, hole.shape[0] - 1)
    inside_columns = sample_columns.clip(0, hole.shape[1] - 1)
    samples = planes[:, inside_rows, inside_columns]
    unusable = (inside_rows != sample_rows) | (inside_columns != sample_columns)
    unusable |= hole[inside_rows, inside_columns]
    samples[unusable | np.isinf(samples)] = np.nan

    # The median of a set of samples belongs to the middle one.
    gap = (_SAMPLES + 1) / 2
    steps = position[lasts] - position[firsts] + 2 * gap
    fraction = (position - position[firsts][number] + gap) / steps[number]
    return _Runs(number, fraction, steps * np.hypot(*step), samples)


def _measure_plane_noise(directions: list[_Runs]) -> np.ndarray:
    """The standard deviation of the sky in each plane, as (plane, 1). It is never zero."""
    pairs = np.concatenate(
        [runs.samples[..., _RINGING : _RINGING + NOISE_LAG + 1] for runs in directions], axis=2
    )
    return np.array([[measure_noise(differences) or 1.0] for differences in subtract_neighbours(pairs)])


def _weigh_runs(first: np.ndarray, second: np.ndarray, length: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """One weight for all planes, since different mixtures of the directions would tint the sky."""
    disagreement = np.mean(nan_to_zero((second - first) / sigma) ** 2, axis=0)
    has_first = ~np.isnan(first).all(axis=0)
    has_second = ~np.isnan(second).all(axis=0)
    weight = np.where(has_first & has_second, 1 / (1 + disagreement), _ONE_SIDED_WEIGHT)
    return weight * (has_first | has_second) / length**2


def _draw_noise(
    samples: np.ndarray, numbers: np.ndarray, sigma: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Noise for pixels of the numbered runs. All planes draw from one place, to keep their correlation."""
    differences = subtract_neighbours(samples[..., _RINGING:])
    ends = generator.integers(2, size=len(numbers))
    indices = generator.integers(differences.shape[-1], size=len(numbers))
    drawn = differences[:, ends, numbers, indices]
    is_sky = (np.abs(drawn) <= _NOISE_CLIP * sigma).all(axis=0)
    if not is_sky.any():
        return np.zeros_like(drawn)
    drawn[:, ~is_sky] = generator.choice(drawn[:, is_sky], size=np.count_nonzero(~is_sky), axis=1)
    return drawn * generator.choice([-1, 1], size=len(numbers))
