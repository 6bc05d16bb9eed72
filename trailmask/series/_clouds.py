"""Measure the patches that thin cloud leaves in the skies of a series."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyvander2d

from trailmask.imaging import nanmedian, nanquantiles
from trailmask.series._aligned import AlignedFrame

_PATCH_SAMPLES = 12  # on each side of a patch
_MAX_SAMPLES = 400  # on the frame's shorter side
_MIN_PATCHES = 30  # well above the terms of the surface that is fitted to them
_MAX_SPREAD = 1.3  # of a patch's values, over a typical patch's
_QUANTILE = 0.75  # of the patches; the rest may be a foreground
_QUANTILE_SIGMA = 1.15  # where that quantile of absolute values lies, for a normal distribution
_CLIP_SIGMA = 3.0
_FIT_ITERATIONS = 4  # a steep gradient hides a trail from the first
_CLOUD_AREA = 50.0  # pixels; cloud doesn't average down over a faint object's area as noise does
_MARGIN = 2.0  # times the variance that noise gives the patches, which is itself uncertain


def measure_clouds(frames: Sequence[AlignedFrame], scales: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the factor by which unusual patches in each frame's sky raise its variance.

    A gradient or a bowl doesn't count, since levelling removes it. `noise` is that of the scaled frames.
    """
    if min(frames[0].grey.data.shape[1:]) < _PATCH_SAMPLES:
        return np.ones(len(frames))
    quantiles = np.array([_measure_mesh(frame) * scale for frame, scale in zip(frames, scales)])
    low, meshes, high = np.moveaxis(quantiles, -1, 0)
    # A bright star raises a patch by as much as the seeing spreads it.
    spreads = np.median(high - low, axis=0)
    covered = spreads <= _MAX_SPREAD * nanmedian(spreads.ravel())
    if covered.sum() < _MIN_PATCHES:
        return np.ones(len(frames))
    rows, columns = np.nonzero(covered)
    surface = polyvander2d(rows / rows.max(initial=1), columns / columns.max(initial=1), deg=(2, 2))
    patches = meshes[:, covered]
    # What all frames have goes first, so that the fits see only what differs.
    patches -= np.median(patches, axis=1, keepdims=True)
    patches = _remove_surface(patches - np.median(patches, axis=0), surface)
    patches -= np.median(patches, axis=0)
    variances = _measure_scatter(patches) ** 2

    # The median brings the typical frame's noise into the patches of the better ones.
    noise_variances = np.maximum(noise, np.median(noise)) ** 2
    typical = np.median(variances / noise_variances)
    # A frame that is the median in most patches shows no noise at all.
    expected = max(typical, np.pi / 2 / _PATCH_SAMPLES**2)
    excess = np.maximum(variances - _MARGIN * expected * noise_variances, 0)
    return 1 + _CLOUD_AREA * excess / (noise**2 + _CLOUD_AREA * typical * noise_variances)


def _measure_scatter(patches: np.ndarray) -> np.ndarray:
    return np.quantile(np.abs(patches), _QUANTILE, axis=1) / _QUANTILE_SIGMA


def _remove_surface(patches: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Fit each frame's patches with their outliers limited, so that a bright trail can't tilt the fit."""
    solver = np.linalg.pinv(terms).T
    for _ in range(_FIT_ITERATIONS):
        limits = _CLIP_SIGMA * _measure_scatter(patches)[:, None]
        patches = patches - np.clip(patches, -limits, limits) @ solver @ terms.T
    return patches


def _measure_mesh(frame: AlignedFrame) -> np.ndarray:
    """The outer deciles and the median of each patch, on a last axis; NaN where half of it is missing."""
    image = frame.grey.data[:, :][0]
    step = 1 + min(image.shape) // _MAX_SAMPLES
    samples = image[::step, ::step]
    rows, columns = (size // _PATCH_SAMPLES for size in samples.shape)
    patches = samples[: rows * _PATCH_SAMPLES, : columns * _PATCH_SAMPLES]
    patches = patches.reshape(rows, _PATCH_SAMPLES, columns, _PATCH_SAMPLES).swapaxes(1, 2)
    patches = patches.reshape(rows, columns, _PATCH_SAMPLES**2)
    quantiles = nanquantiles(patches, np.array([0.1, 0.5, 0.9]))
    quantiles[np.isnan(patches).mean(axis=2) > 0.5] = np.nan
    return quantiles
