"""Shift and stack: the likelihood of a point source along every track of a grid."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import robust_std
from trailmask.movers._difference import Differences, cell_means, spread
from trailmask.movers._exposures import overlap
from trailmask.utils import require

numba = require("numba", "movers")

SLOWEST = 1.5  # FWHM in all; anything slower is subtracted with the static sky
_CAP = 4.0  # the most S/N that one frame may lend a track
_RUN = 256  # pixels of a row summed at a time, so that their surroundings stay in the cache
_PHI_BITS = 15
_GROUP = 5  # frames added in one pass


def velocity_grid(reach: float, fwhm: float) -> np.ndarray:
    """Total motions (dx, dy) up to `reach`, one FWHM apart, which loses about 2% of the S/N."""
    steps = np.arange(-np.ceil(reach / fwhm), np.ceil(reach / fwhm) + 1) * fwhm
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    lengths = np.hypot(*grid.T)
    return grid[(lengths < reach + 0.6 * fwhm) & (lengths > 0.9 * SLOWEST * fwhm)]


def likelihoods(differences: Differences, psfs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ψ and Φ: along a track, the flux is ΣΨ / ΣΦ and the S/N is ΣΨ / √ΣΦ.

    Resampling ties neighbouring pixels, so the noise is measured on Ψ itself, and the weights of
    `differences` are corrected to match.
    """
    values, weights, in_sky, sky_weight, meshes, _ = differences
    variances, (squares, counts) = (
        np.ones(len(psfs), np.float32),
        np.zeros((2, *meshes.shape[1:]), np.float32),
    )
    psi, phi = np.empty((2, *values.shape), np.float32)
    for i, psf in enumerate(psfs):
        # The nearest separable filter is as good to 1%, and many times faster.
        down, sizes, across = np.linalg.svd(psf)
        across, down = (np.abs(one) * np.sqrt(sizes[0]) for one in (across[0], down[:, 0]))
        # The frame is part of the sky that was subtracted, which lowers its signal and its noise alike.
        # Outliers were left out of that sky, and are lowered to match, or noise would have a long tail.
        left = weights[i] * (
            1 - weights[i] / (sky_weight + weights[i] * ~in_sky[i] + np.float32(1e-30))
        ).clip(0.2)
        signal = np.where(in_sky[i], weights[i], left) * values[i]
        cv2.sepFilter2D(signal, -1, across, down, psi[i], borderType=cv2.BORDER_CONSTANT)
        cv2.sepFilter2D(left, -1, across**2, down**2, phi[i], borderType=cv2.BORDER_CONSTANT)
        shown = phi[i] > 0.3 * phi[i, ::3, ::3].mean()
        scores = psi[i] / np.sqrt(phi[i] + np.float32(1e-30))
        variances[i] = max(robust_std(scores[::3, ::3][shown[::3, ::3]]), 0.3) ** 2
        squares += cell_means(np.minimum(scores * scores / variances[i], 4) * shown)
        counts += cell_means(shown.astype(np.float32))
    # Read-out patterns make parts of a frame noisier than single pixels show. 0.92 is a clipped Gaussian's.
    local = cv2.blur(squares, (3, 3)) / np.maximum(0.92 * cv2.blur(counts, (3, 3)), np.float32(1e-6))
    local = np.maximum(local**1.25 - 0.04, 1)
    everywhere = spread(local, sky_weight.shape)
    for i, variance in enumerate(variances):
        meshes[i] /= local * variance
        factor = 1 / (everywhere * variance)
        for plane in (psi[i], phi[i], weights[i]):
            plane *= factor
    np.einsum("ijk,ijk->jk", weights, in_sky, out=sky_weight)
    return psi, phi


def capped(psi: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """One frame's Ψ with its S/N held down, so that no cosmic ray lights up every track through it."""
    result = psi.copy()
    high = np.flatnonzero(psi * psi > _CAP**2 * phi)
    values, noise = psi.ravel()[high], np.sqrt(np.maximum(phi.ravel()[high], 1e-30))
    # A slight slope still leads to a bright mover's centre.
    slope = np.minimum(0.1 * np.log(np.abs(values) / noise / _CAP), 1)
    result.ravel()[high] = np.sign(values) * noise * (_CAP + slope)
    return result


def best_tracks(
    psi: np.ndarray, phi: np.ndarray, shifts: np.ndarray, shares: np.ndarray, window: tuple[slice, slice]
) -> tuple[np.ndarray, np.ndarray]:
    """The highest capped S/N, and its velocity's index, at each pixel of a window.

    `shifts` holds whole pixels as (velocity, frame, xy). Each velocity's ΣΦ is multiplied by its share.
    """
    rows, columns = (part.stop - part.start for part in window)
    margin = int(np.abs(shifts).max())
    peaks = phi.max(axis=(1, 2))
    if not peaks.any():
        return np.zeros((rows, columns), np.float32), np.zeros((rows, columns), np.int32)
    # Ψ and Φ share one integer, so that one addition sums both. No sum can overflow its part.
    phi_unit = peaks.sum() / (2**_PHI_BITS - 1 - len(phi))
    psi_unit = (_CAP + 1) * np.sqrt(peaks).sum() / (2 ** (31 - _PHI_BITS) - 1 - len(phi))
    packed = np.zeros((len(psi) + 1, rows + 2 * margin, columns + 2 * margin + _RUN), np.int32)
    corner = np.array([part.start - margin for part in window[::-1]])
    own, padded = overlap(corner, packed.shape[1:], psi.shape)
    for signal, weight, both in zip(psi, phi, packed):
        signal, weight = capped(signal, weight)[own], weight[own]
        both[padded] = np.rint(signal / psi_unit).astype(np.int32) << _PHI_BITS
        both[padded] += np.rint(
            weight / phi_unit + (weight > 0) * (weight < phi_unit) / np.float32(2)
        ).astype(np.int32)

    # The last, empty frame fills up the last group.
    starts = np.full((len(shifts), -(-len(psi) // _GROUP) * _GROUP), len(psi) * packed[0].size, np.uint64)
    starts[:, : len(psi)] = np.ravel_multi_index(
        (np.arange(len(psi)), *(shifts + margin).T[::-1].swapaxes(1, 2)), packed.shape
    )
    squares, indices = (np.zeros((rows, -(-columns // _RUN) * _RUN), kind) for kind in (np.float32, np.int32))
    _search(packed.ravel(), packed.shape[2], starts, shares.astype(np.float32), squares, indices)
    return np.sqrt(squares[:, :columns] * np.float32(psi_unit**2 / phi_unit)), indices[:, :columns]


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _search(
    packed: np.ndarray,
    width: int,
    starts: np.ndarray,
    shares: np.ndarray,
    squares: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Indices are unsigned, which spares the test for negative ones and lets the loops be vectorised."""
    sums, best, chosen = np.empty(_RUN, np.int32), np.empty(_RUN, np.float32), np.empty(_RUN, np.int32)
    for left in range(0, squares.shape[1], _RUN):
        for row in range(len(squares)):
            here = np.uint64(row * width + left)
            best[:], chosen[:] = 0, 0
            for velocity in range(len(starts)):
                sums[:], share = 0, shares[velocity]
                for first in range(0, starts.shape[1], _GROUP):
                    a, b, c = (
                        starts[velocity, first],
                        starts[velocity, first + 1],
                        starts[velocity, first + 2],
                    )
                    d, e = starts[velocity, first + 3], starts[velocity, first + 4]
                    for i in range(_RUN):
                        at = here + np.uint64(i)
                        sums[i] += (
                            packed[a + at] + packed[b + at] + packed[c + at] + packed[d + at] + packed[e + at]
                        )
                for i in range(_RUN):
                    signal = np.float32(np.int32(sums[i] >> _PHI_BITS))
                    square = (
                        signal
                        * abs(signal)
                        / (np.float32(np.int32(sums[i] & 2**_PHI_BITS - 1)) * share + np.float32(0.01))
                    )
                    chosen[i] = np.int32(velocity) if square > best[i] else chosen[i]
                    best[i] = max(square, best[i])
            for i in range(_RUN):
                squares[row, left + i], indices[row, left + i] = best[i], chosen[i]
