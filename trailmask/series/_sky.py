"""How the frames' skies differ, and how noisy each is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from trailmask.imaging import cube_statistic, nanmedian, robust_std
from trailmask.series._layers import StackFrame

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 128, 160
_SIGNIFICANT = 4.5  # a smaller difference is noise, and equal skies must stay exactly as they are
_TERMS = 8
_CELL = 6  # samples on each side of a patch
_FEW = 50  # samples; with fewer, only a constant is fitted


@dataclass(frozen=True, eq=False)
class Skies:
    """Each frame's sky less the mean sky, as (frame, plane, term), and its variance, as (frame, plane).

    The terms follow a gradient, vignetting and a colour mosaic, all of which change as the sky does.
    `patches` holds what they leave, such as thin cloud, on a mesh of (frame, plane, row, column) with
    `cell` pixels between its points.
    """

    terms: np.ndarray
    variance: np.ndarray
    shape: tuple[int, int]
    patches: np.ndarray
    cell: np.ndarray

    def level_gaps(self, cube: np.ndarray, top: int, weights: np.ndarray | None) -> None:
        """Where frames drop out, take the patches off the rest, so that they still give the mean of all."""
        if not self.patches.any():
            return
        planes, rows, columns = np.nonzero(np.isnan(cube).any(axis=0))
        places = [planes, (rows + top) / self.cell[0] - 0.5, columns / self.cell[1] - 0.5]
        patches = np.array(
            [ndimage.map_coordinates(one, places, order=1, mode="nearest") for one in self.patches]
        )
        cube[:, planes, rows, columns] -= patches - np.average(patches, axis=0, weights=weights)

    def level(self, band: np.ndarray, frame: int, top: int) -> None:
        """Take one frame's difference off a band of its rows that starts at an even row."""
        y, x = np.arange(top, top + band.shape[1]), np.arange(self.shape[1])
        for plane, terms in zip(band, self.terms[frame]):
            if terms[1:3].any():
                plane -= (terms[1:3] @ _smooth_terms(y, self.shape[0]))[:, None].astype(band.dtype)
            if terms[3:].any():
                across = terms[0] + terms[3:5] @ _smooth_terms(x, self.shape[1])
                for parity in (0, 1):
                    plane[parity::2] -= (
                        across + terms[5:] @ _mosaic_terms(np.full_like(x, parity), x)
                    ).astype(band.dtype)
            elif terms[0]:
                plane -= terms[0]


def _product(terms: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose threads would go on spinning while ours combine."""
    return np.einsum("ij,jk->ik", terms, basis)


def _smooth_terms(index: np.ndarray, size: int) -> np.ndarray:
    u = (2 * index + 1) / size - 1
    return np.array([u, u * u - 1 / 3])


def _mosaic_terms(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return 1 - 2 * (np.array([y, x, x + y]) % 2)


def measure_skies(layers: Sequence[StackFrame], scales: np.ndarray, level: bool) -> Skies:
    """Compare the frames pixel by pixel, so that stars and nebulae cancel."""
    planes, rows, columns = layers[0].data.shape
    y, x = (
        np.arange(0, n, max(1, n // most) | 1)
        for n, most in [(rows, _SAMPLED_ROWS), (columns, _SAMPLED_COLUMNS)]
    )
    samples, line = np.empty((planes, len(layers), len(y), len(x))), np.empty((planes, 1, columns))
    for i, layer in enumerate(layers):
        for j, row in enumerate(y):
            samples[:, i, j] = layer.read(slice(row, row + 1), line)[:, 0, x] * scales[i]
    cell = _CELL * np.array([axis[1] if len(axis) > 1 else 1 for axis in (y, x)])
    y, x = (grid.ravel() for grid in np.meshgrid(y, x, indexing="ij"))
    basis = np.vstack(
        [np.ones(len(x)), _smooth_terms(y, rows), _smooth_terms(x, columns), _mosaic_terms(y, x)]
    )
    fits = zip(*(_compare(plane.reshape(len(layers), -1), basis) for plane in samples))
    terms, variance = map(np.array, fits)
    patches = np.array(
        [_patches(plane - _product(one, basis).reshape(plane.shape)) for plane, one in zip(samples, terms)]
    )
    terms, variance, patches = (parts.swapaxes(0, 1) for parts in (terms, variance, patches))
    return Skies(terms * level, variance, (rows, columns), patches * level, cell)


def _patches(samples: np.ndarray) -> np.ndarray:
    """Each levelled frame's median difference from the others in each cell, if any is beyond doubt."""
    frames, rows, columns = len(samples), *(size // _CELL for size in samples.shape[1:])
    if min(rows, columns) < 4:
        return np.zeros((frames, 1, 1))
    residuals = (samples - cube_statistic(samples, "mean"))[:, : rows * _CELL, : columns * _CELL]
    cells = (
        residuals.reshape(frames, rows, _CELL, columns, _CELL)
        .swapaxes(2, 3)
        .reshape(frames, rows, columns, -1)
    )
    # Under a mask the mean is that of other frames, so only a cell's fullest samples count.
    present = np.count_nonzero(~np.isnan(cells), axis=0)
    cells = np.where(present == present.max(axis=-1, keepdims=True), cells, np.nan)
    patches, counts = np.nan_to_num(nanmedian(cells)), np.count_nonzero(~np.isnan(cells), axis=-1)
    noise = np.array([robust_std(np.diff(one).ravel()) for one in residuals])[:, None, None] / np.sqrt(2)
    clear = (counts > _CELL) & (np.abs(patches) * np.sqrt(counts) > 1.5 * _SIGNIFICANT * noise)
    return patches * (clear.any() & (counts > _CELL))


def _compare(samples: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(samples)
    terms, errors, spread = np.zeros((count, _TERMS)), np.zeros((count, _TERMS)), np.zeros(count)
    if count == 1:
        return terms, np.array([robust_std(np.diff(samples[0])) ** 2 / 2])
    good = ~np.isnan(samples)
    frames = good.sum(axis=0)
    # Where frames drop out the mean depends on the levels, so the two are refined in turn.
    for _ in range(30):
        residuals = samples - _product(terms, basis)
        residuals -= np.nansum(residuals, axis=0) / np.where(frames > 1, frames, np.nan)
        steps = np.zeros_like(terms)
        for i, residual in enumerate(residuals):
            steps[i], errors[i], spread[i] = _robust_fit(residual, basis)
        terms += steps
        if (np.abs(steps) <= errors + 1e-9 * np.abs(terms).max()).all():
            break
    used = good.any(axis=1)
    terms[used] -= terms[used].mean(axis=0) if used.any() else 0
    terms *= (np.abs(terms) > _SIGNIFICANT * errors + 1e-12 * np.abs(terms).max()).any(axis=0)

    # A residual holds some of every frame's noise, through the mean.
    total = (spread**2).sum() * count / (count - 1)
    variance = (spread**2 - total / count**2) / (1 - 2 / count) if count > 2 else np.full(2, total / 2)
    return terms, np.maximum(variance, spread**2 / 4)


def _robust_fit(residual: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The terms in a residual, their errors, and the scatter about them."""
    terms, errors = np.zeros(_TERMS), np.full(_TERMS, np.inf)
    if np.isnan(residual).all():
        return terms, errors, 0.0
    centre, spread = nanmedian(residual), robust_std(residual)
    sky = np.abs(residual - centre) <= 3.5 * spread + 1e-9 * abs(centre)
    used = _TERMS if sky.sum() >= _FEW else 1
    design = basis[:used] * sky
    inverse = np.linalg.pinv(np.einsum("ik,jk->ij", design, design), rcond=1e-6, hermitian=True)
    terms[:used] = inverse @ np.einsum("ik,k->i", design, np.where(sky, residual - centre, 0))
    terms[0] += centre
    errors[:used] = spread * np.sqrt(np.diag(inverse))
    return terms, errors, spread
