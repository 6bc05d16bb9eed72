"""What the verifier is shown of a candidate: three straightened views."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.detect.classify._context import FrameContext
from trailmask.detect.fit import Candidate
from trailmask.imaging import (
    Pyramid,
    extract_strip,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    resample_line,
    robust_std,
)

_ALONG = 96  # cells
_ACROSS = 32  # cells
VIEWS_SHAPE = (3, _ALONG, _ACROSS, 4)  # view, along, across, channel
MAX_VIEW_VALUE = 7.9
_TRIMMED_QUANTILES = np.linspace(0.1, 0.8, 8)


class _View(NamedTuple):
    """Cells in units of the noise, each of `depth` pixels along the candidate."""

    mean: np.ndarray
    trimmed: np.ndarray  # the mean without the stars
    is_filled: np.ndarray
    on_candidate: np.ndarray  # for each row
    depth: int


def make_views(candidate: Candidate, context: FrameContext) -> np.ndarray:
    """Make float32 views of `VIEWS_SHAPE`: the whole candidate, its surroundings, and its middle close up."""
    length = candidate.length
    step = max(0.7, candidate.fwhm / 2.6)
    noise = float(nanmedian(context.level.rms_at(resample_line(candidate.points, step=length / 8))))
    whole = max(1.3 * length + 10 * step, _ALONG * step / 2)
    surroundings = max(2 * length, 2 * _ALONG * step)
    extents_and_steps = [
        (whole, step),
        (surroundings, min(max(surroundings / _ALONG, 3.5 * step), 7 * step)),
        (1.8 * _ALONG * step, 1.3 * step),
    ]
    views = [_sample_view(candidate, context.pyramid, noise, *sizes) for sizes in extents_and_steps]
    return np.stack([_make_channels(view) for view in views])


def _sample_view(candidate: Candidate, pyramid: Pyramid, noise: float, extent: float, step: float) -> _View:
    """Sample the pixels before any sky is taken off, since that turns every sharp edge into a ridge."""
    level = pyramid.level_for(step * 1.1)
    depth = max(1, round(extent / _ALONG / level.factor))
    if candidate.snr > 30:
        # A bright trail needs fewer pixels.
        surplus = max((candidate.snr / 50) ** 2, candidate.stride)
        depth = min(depth, max(3, round(depth / surplus)))
    from_middle = extent * ((np.arange(_ALONG * depth) + 0.5) / (_ALONG * depth) - 0.5)
    on_candidate = np.abs(from_middle[depth // 2 :: depth]) <= candidate.length / 2 + extent / _ALONG

    along = (from_middle + candidate.length / 2) / level.factor
    across = (np.arange(_ACROSS) - (_ACROSS - 1) / 2) * step / level.factor
    strip = extract_strip(level.pixels, level.from_frame(candidate.points), along, across)
    strip = (strip - nanmedian(strip[:: 1 + depth].ravel())) / noise
    cells = strip.reshape(_ALONG, depth, _ACROSS)
    counts = (~np.isnan(cells)).sum(axis=1, dtype=np.float32)
    mean = nan_to_zero(cells).sum(axis=1) / np.where(counts, counts, np.nan)
    trimmed = _trimmed_mean(cells) if depth > 2 else mean
    return _View(mean, trimmed, counts > depth / 2, on_candidate, depth)


def _make_channels(view: _View) -> np.ndarray:
    """Stack the raw light, the faint light without stars, the light over its peak, and where the data are."""
    sky = nanmedian(view.trimmed)[:, None]
    ridge = nan_to_zero(view.mean - sky)
    trimmed = view.trimmed - sky
    noise = max(robust_std(trimmed[3:] - trimmed[:-3]) / 2**0.5, 0.3 / view.depth**0.5)
    crest = ridge[view.on_candidate, _ACROSS // 2 - 1 : _ACROSS // 2 + 1]
    peak = max(float(nanquantiles(crest.ravel(), np.array([0.88]))[0]), 2 * noise)
    channels = [
        np.arcsinh(nan_to_zero(view.mean) / (3 * noise)) / 2,
        np.arcsinh(nan_to_zero(trimmed) / (1.5 * noise)),
        1.5 * (ridge / peak).clip(-1, 2.5),
        np.where(view.is_filled, 0.5 * view.on_candidate[:, None], -1),
    ]
    return np.stack(channels, axis=-1, dtype=np.float32).clip(-MAX_VIEW_VALUE, MAX_VIEW_VALUE)


def _trimmed_mean(cells: np.ndarray) -> np.ndarray:
    """Average along the middle axis, with little weight on the highest values."""
    if cells.shape[1] > 3:
        weights = np.full(len(_TRIMMED_QUANTILES), 1 / len(_TRIMMED_QUANTILES), np.float32)
        return nanquantiles(cells.swapaxes(1, 2), _TRIMMED_QUANTILES) @ weights
    # The usual case, with the same weights. Sorting each three values would take ten times as long.
    low = np.fmin.reduce(cells, axis=1)
    high = np.fmax.reduce(cells, axis=1)
    trimmed = (3 * cells.sum(axis=1) - high) / 8
    return np.where(np.isnan(trimmed), (low + high) / 2, trimmed)
