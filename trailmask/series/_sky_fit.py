"""Measure how the frames' skies differ, and how noisy each is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.interpolate import BSpline, make_interp_spline

from trailmask.imaging import count_valid, cube_statistic, nanmedian, robust_std
from trailmask.series._frames import StackFrame
from trailmask.series._sky import (
    ALONG_X,
    ALONG_Y,
    BAYER,
    CONSTANT,
    N_TERMS,
    SCENE,
    Skies,
    bayer_basis,
    polynomial_basis,
)

# 20,000 pixels give a level to under 1% of the noise, at a cost that doesn't grow with the frame.
_SAMPLED_ROWS = 128
_SAMPLED_COLUMNS = 160
_MIN_SAMPLES = 50  # with fewer, only a constant is fitted
_MIN_SIDE = 4  # samples, for a constant, a line, a parabola and an alternation
_MIN_TERM_SNR = 4.5  # a smaller difference is noise, and equal skies must stay exactly as they are
_CLIP_SIGMA = 3.5  # leaves out stars, whose differences follow the seeing
_MAX_ITERATIONS = 30  # three are usual; frames that barely overlap take more
_ROUNDING = 1e-9  # relative; stands in for the noise of frames that have none

_SCENE_FILTER = 5  # samples on a side of the median filter that removes the stars
_MAX_GAP_SAMPLES = 15  # across a mask; a wider one, such as a dither's border, can't be bridged
_MIN_SCENE_CONTRAST = 0.5  # in sky sigmas; twice what that filter leaves of one frame's noise
_MIN_TRANSPARENCY_CHANGE = 0.01  # the photon noise of a bright source can pass for less
_DARKEST_FRACTION = 0.05  # of the frame, which is taken for pure sky

_PATCH_SAMPLES = 6  # on each side of a patch
_MIN_PATCHES = 4  # on each side of the frame; the polynomial follows a coarser mesh
_MIN_PATCH_SNR = 6.75  # higher than a term's, as there are hundreds of patches, and each is a median


class _Fit(NamedTuple):
    terms: np.ndarray  # (frame, term)
    variance: np.ndarray  # (frame,)
    levelled: np.ndarray  # the samples, as (frame, row, column)


def measure_skies(
    frames: Sequence[StackFrame], scales: np.ndarray, level: bool, *, fit_scene: bool = True
) -> Skies:
    """Compare the frames pixel by pixel, so that stars and nebulae cancel.

    Parameters
    ----------
    frames : sequence of `StackFrame`
        Frames on one grid.
    scales : `~numpy.ndarray`
        The factor by which each frame is multiplied first.
    level : bool
        If False, only the noise is kept, and levelling with the result changes nothing.
    fit_scene : bool, optional
        Whether the transparency may differ. Frames that are scaled by their stars need no term for it.

    Returns
    -------
    `Skies`
        The differences from the mean of the frames.
    """
    n_planes, height, width = frames[0].data.shape
    # An odd step meets every colour of a Bayer filter.
    row_step = max(1, height // _SAMPLED_ROWS) | 1
    column_step = max(1, width // _SAMPLED_COLUMNS) | 1
    rows = np.arange(0, height, row_step)
    columns = np.arange(0, width, column_step)
    basis = _make_basis(rows, columns, (height, width))

    fits = []
    scenes: list[BSpline | None] = [None] * n_planes
    darkest = np.zeros((n_planes, N_TERMS))
    for plane, samples in enumerate(_read_samples(frames, scales, rows, columns)):
        fit = _fit_frames(samples, basis)
        scene = _extract_scene(fit, basis) if fit_scene else None
        if scene is not None:
            peak = np.abs(scene).max()
            scene /= peak
            full_basis = np.vstack([basis, scene.ravel()])
            full_fit = _fit_frames(samples, full_basis)
            if np.abs(full_fit.terms[:, SCENE]).max() > _MIN_TRANSPARENCY_CHANGE * peak:
                fit = full_fit
                darkest[plane] = full_basis[:, _find_darkest(fit)].mean(axis=1)
                full_rows = make_interp_spline(columns, scene, k=1, axis=1)(np.arange(width))
                scenes[plane] = make_interp_spline(rows, full_rows, k=1) if level else None
        fits.append(fit)

    terms = np.stack([fit.terms for fit in fits], axis=1)
    patches = np.zeros((len(frames), n_planes, 1, 1))
    if level:
        patches = np.stack([_measure_patches(fit.levelled) for fit in fits], axis=1)
    return Skies(
        terms=terms if level else np.zeros_like(terms),
        variance=np.stack([fit.variance for fit in fits], axis=1),
        n_samples=basis.shape[1],
        shape=(height, width),
        scenes=scenes,
        darkest=darkest,
        patches=patches,
        patch_size=_PATCH_SAMPLES * np.array([row_step, column_step]),
    )


def _read_samples(
    frames: Sequence[StackFrame], scales: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The scaled values on a sparse grid, as (plane, frame, row, column)."""
    n_planes, _, width = frames[0].data.shape
    samples = np.empty((n_planes, len(frames), len(rows), len(columns)))
    line = np.empty((n_planes, 1, width))
    for i, frame in enumerate(frames):
        for j, row in enumerate(rows):
            frame.read(slice(row, row + 1), line)
            samples[:, i, j] = line[:, 0, columns] * scales[i]
    return samples


def _make_basis(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The function of every term but the scene, as (term, sample)."""
    y, x = (grid.ravel() for grid in np.meshgrid(rows, columns, indexing="ij"))
    basis = np.zeros((SCENE, len(x)))
    basis[CONSTANT] = 1
    # Along a shorter axis, as in a spectrum, these terms would repeat the constant and hide its error.
    if len(rows) >= _MIN_SIDE:
        basis[ALONG_Y] = polynomial_basis(y, shape[0])
    if len(columns) >= _MIN_SIDE:
        basis[ALONG_X] = polynomial_basis(x, shape[1])
    if min(len(rows), len(columns)) >= _MIN_SIDE:
        basis[BAYER] = bayer_basis(y, x)
    return basis


def _evaluate(terms: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose threads would go on spinning while ours combine."""
    return np.einsum("...j,jk->...k", terms, basis)


def _fit_frames(samples: np.ndarray, basis: np.ndarray) -> _Fit:
    """Fit each frame's difference from the mean, in one plane."""
    n_frames = len(samples)
    values = samples.reshape(n_frames, -1)
    all_terms = np.zeros((n_frames, N_TERMS))
    if n_frames == 1:
        return _Fit(all_terms, np.array([robust_std(np.diff(values[0])) ** 2 / 2]), samples)

    terms = all_terms[:, : len(basis)]
    errors = np.zeros_like(terms)
    scatter = np.zeros(n_frames)
    good = ~np.isnan(values)
    depth = good.sum(axis=0)
    # Where frames drop out the mean depends on the levels, so the two are refined in turn.
    for _ in range(_MAX_ITERATIONS):
        residuals = values - _evaluate(terms, basis)
        residuals -= np.nansum(residuals, axis=0) / np.where(depth > 1, depth, np.nan)
        steps = np.zeros_like(terms)
        for i, residual in enumerate(residuals):
            steps[i], errors[i], scatter[i] = _fit_clipped(residual, basis)
        terms += steps
        if (np.abs(steps) <= errors + _ROUNDING * np.abs(terms).max()).all():
            break

    has_data = good.any(axis=1)
    if has_data.any():
        terms[has_data] -= terms[has_data].mean(axis=0)
    significant = np.abs(terms) > _MIN_TERM_SNR * errors + _ROUNDING * np.abs(terms).max()
    terms[:, ~significant.any(axis=0)] = 0
    levelled = samples - _evaluate(terms, basis).reshape(samples.shape)
    return _Fit(all_terms, _separate_variances(scatter**2), levelled)


def _separate_variances(residual_variance: np.ndarray) -> np.ndarray:
    """Each frame's own variance. Its residual holds some of every frame's noise, through the mean."""
    n_frames = len(residual_variance)
    total = residual_variance.sum() * n_frames / (n_frames - 1)
    if n_frames == 2:
        return np.full(2, total / 2)
    variance = (residual_variance - total / n_frames**2) / (1 - 2 / n_frames)
    # Beside a far noisier frame, that difference can come out negative.
    return np.maximum(variance, residual_variance / 4)


def _fit_clipped(residual: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The least-squares terms of sigma-clipped samples, their errors, and the samples' scatter."""
    terms = np.zeros(len(basis))
    errors = np.full(len(basis), np.inf)
    if np.isnan(residual).all():
        return terms, errors, 0.0
    centre = nanmedian(residual)
    scatter = robust_std(residual)
    is_sky = np.abs(residual - centre) <= _CLIP_SIGMA * scatter + _ROUNDING * abs(centre)
    n_terms = len(basis) if is_sky.sum() >= _MIN_SAMPLES else 1
    design = basis[:n_terms] * is_sky
    covariance = np.linalg.pinv(np.einsum("ik,jk->ij", design, design), rcond=1e-6, hermitian=True)
    terms[:n_terms] = covariance @ np.einsum("ik,k->i", design, np.where(is_sky, residual - centre, 0))
    terms[CONSTANT] += centre
    errors[:n_terms] = scatter * np.sqrt(np.diag(covariance))
    return terms, errors, scatter


def _remove_stars(image: np.ndarray) -> np.ndarray:
    nearest = ndimage.distance_transform_edt(np.isnan(image), return_distances=False, return_indices=True)
    filled = image[tuple(nearest)]
    return cv2.medianBlur(filled.astype(np.float32), _SCENE_FILTER).astype(float)


def _extract_scene(fit: _Fit, basis: np.ndarray) -> np.ndarray | None:
    """The extended light of the mean frame that the other terms can't follow, if there is any."""
    n_frames, *shape = fit.levelled.shape
    if n_frames == 1 or min(shape) < _MIN_PATCHES * _PATCH_SAMPLES:
        return None
    mean = cube_statistic(fit.levelled, "mean")
    if np.isnan(mean).all():
        return None
    # Under a trail's mask the mean is that of other frames, so it is filled in from beside the mask.
    depth = count_valid(fit.levelled)
    is_gap = depth < ndimage.grey_closing(depth, size=_MAX_GAP_SAMPLES)
    mean = np.where(is_gap, np.nan, mean).ravel()
    # The colours must be level before the filter mixes them.
    mean -= _evaluate(_fit_clipped(mean, basis)[0], basis)
    scene = _remove_stars(mean.reshape(shape)).ravel()
    # If it is orthogonal to the other terms, the noise of its coefficient stays out of theirs.
    overlap = np.linalg.solve(np.einsum("ik,jk->ij", basis, basis), np.einsum("ik,k->i", basis, scene))
    scene -= _evaluate(overlap, basis)
    if scene.std() <= _MIN_SCENE_CONTRAST * np.sqrt(np.median(fit.variance)):
        return None
    return scene.reshape(shape)


def _find_darkest(fit: _Fit) -> np.ndarray:
    """Which samples lie where the mean frame is darkest."""
    smooth = _remove_stars(cube_statistic(fit.levelled, "mean")).ravel()
    return smooth <= np.quantile(smooth, _DARKEST_FRACTION)


def _measure_patches(samples: np.ndarray) -> np.ndarray:
    """Each levelled frame's median difference from the mean in each patch, if any is beyond doubt."""
    n_frames = len(samples)
    rows, columns = (size // _PATCH_SAMPLES for size in samples.shape[1:])
    if min(rows, columns) < _MIN_PATCHES:
        return np.zeros((n_frames, 1, 1))
    residuals = samples - cube_statistic(samples, "mean")
    residuals = residuals[:, : rows * _PATCH_SAMPLES, : columns * _PATCH_SAMPLES]
    cells = residuals.reshape(n_frames, rows, _PATCH_SAMPLES, columns, _PATCH_SAMPLES)
    cells = cells.swapaxes(2, 3).reshape(n_frames, rows, columns, -1)
    # Under a mask the mean is that of other frames, so only a patch's deepest samples count.
    depth = np.count_nonzero(~np.isnan(cells), axis=0)
    cells = np.where(depth == depth.max(axis=-1, keepdims=True), cells, np.nan)

    counts = np.count_nonzero(~np.isnan(cells), axis=-1)
    patches = np.where(counts > _PATCH_SAMPLES, nanmedian(cells), 0)
    noise = np.array([robust_std(np.diff(residual).ravel()) for residual in residuals]) / np.sqrt(2)
    significant = np.abs(patches) * np.sqrt(counts) > _MIN_PATCH_SNR * noise[:, None, None]
    return patches if significant.any() else np.zeros_like(patches)
