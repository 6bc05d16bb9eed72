"""Shift and stack: the S/N of a point source along every trajectory of a grid."""

from __future__ import annotations

from math import ceil

import cv2
import numpy as np

from trailmask.movers.prepare import MIN_DISPLACEMENT, overlap_slices
from trailmask.utils import require

numba = require("numba", "movers")

_MAX_FRAME_SNR = 4.0  # the most that one frame may add to a trajectory
_PEAK_LOSS = 0.88  # what whole pixels, the velocity grid and that cap may leave of a peak
_PIXELS_PER_PEAK = 500  # a field with more peaks is full of residuals, and keeps its best
_MIN_PEAKS_KEPT = 200
_MAX_PEAKS_KEPT = 30_000

# Ψ and Φ are packed into one int32, so that one addition sums both.
_PHI_BITS = 15
_PSI_BITS = 31 - _PHI_BITS
_PHI_MASK = 2**_PHI_BITS - 1
_CHUNK = 256  # pixels of a row summed at a time, so that their surroundings stay in the cache
_FRAMES_PER_PASS = 5  # `_maximise_snr` is unrolled for this many


def velocity_grid(max_displacement: float, *, fwhm: float) -> np.ndarray:
    """Return the trial motions over the whole series, as (velocity, xy) in pixels.

    They are one FWHM apart, which loses about 2% of the S/N.
    """
    count = np.ceil(max_displacement / fwhm)
    steps = np.arange(-count, count + 1) * fwhm
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    lengths = np.hypot(*grid.T)
    # Both limits are widened, so that a motion on either has a trial near it.
    return grid[(lengths < max_displacement + 0.6 * fwhm) & (lengths > 0.9 * MIN_DISPLACEMENT * fwhm)]


def shift_and_stack(
    psi: np.ndarray, phi: np.ndarray, shifts: np.ndarray, retained: np.ndarray, window: tuple[slice, slice]
) -> tuple[np.ndarray, np.ndarray]:
    """Find the best velocity through each pixel of a window.

    Parameters
    ----------
    psi, phi : (frame, row, column) `~numpy.ndarray`
        The likelihood images.
    shifts : (velocity, frame, xy) `~numpy.ndarray`
        In whole pixels.
    retained : (velocity,) `~numpy.ndarray`
        The factor on each velocity's ΣΦ for self-subtraction.
    window : tuple of slice
        The rows and columns to search.

    Returns
    -------
    snr, velocity_index : (row, column) `~numpy.ndarray`
        The highest S/N in the window, with each frame's part capped, and the velocity that gave it.
    """
    rows, columns = window
    height = rows.stop - rows.start
    width = columns.stop - columns.start
    frames = len(psi)
    max_phi = phi.max(axis=(1, 2))
    if not max_phi.any():
        return np.zeros((height, width), np.float32), np.zeros((height, width), np.int32)

    # The quantisation steps are such that no sum overflows its bits, even if every frame rounds up.
    phi_step = max_phi.sum() / (2**_PHI_BITS - 1 - frames)
    psi_step = (_MAX_FRAME_SNR + 1) * np.sqrt(max_phi).sum() / (2**_PSI_BITS - 1 - frames)
    margin = int(np.abs(shifts).max())
    packed = np.zeros((frames + 1, height + 2 * margin, width + 2 * margin + _CHUNK), np.int32)
    corner = np.array([columns.start, rows.start]) - margin
    in_tile, in_packed = overlap_slices(corner, packed.shape, psi.shape)
    for frame_psi, frame_phi, plane in zip(psi, phi, packed):
        signal = cap_snr(frame_psi, frame_phi)[in_tile]
        weight = frame_phi[in_tile]
        # A small weight must not round to zero beside a signal that doesn't.
        is_small = (weight > 0) & (weight < phi_step)
        plane[in_packed] = np.rint(signal / psi_step).astype(np.int32) << _PHI_BITS
        plane[in_packed] += np.rint(weight / phi_step + is_small / np.float32(2)).astype(np.int32)

    # The extra, empty plane fills up the last pass.
    padded_frames = ceil(frames / _FRAMES_PER_PASS) * _FRAMES_PER_PASS
    offsets = np.full((len(shifts), padded_frames), frames * packed[0].size, np.uint64)
    x, y = np.moveaxis(shifts + margin, -1, 0)
    offsets[:, :frames] = np.ravel_multi_index((np.arange(frames), y, x), packed.shape)

    padded_shape = height, ceil(width / _CHUNK) * _CHUNK
    snr_squared = np.zeros(padded_shape, np.float32)
    velocity_index = np.zeros(padded_shape, np.int32)
    row_stride = packed.shape[2]
    _maximise_snr(
        packed.ravel(), row_stride, offsets, retained.astype(np.float32), snr_squared, velocity_index
    )
    snr = np.sqrt(snr_squared[:, :width] * np.float32(psi_step**2 / phi_step))
    return snr, velocity_index[:, :width]


def cap_snr(psi: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Limit the S/N in one frame's Ψ, so that no cosmic ray lights up every trajectory through it."""
    high = np.flatnonzero(psi * psi > _MAX_FRAME_SNR**2 * phi)
    values = psi.ravel()[high]
    noise = np.sqrt(np.maximum(phi.ravel()[high], 1e-30))
    # A slight slope still leads to a bright mover's centre.
    excess = np.minimum(0.1 * np.log(np.abs(values) / noise / _MAX_FRAME_SNR), 1)
    capped = psi.copy()
    capped.ravel()[high] = np.sign(values) * noise * (_MAX_FRAME_SNR + excess)
    return capped


def find_peaks(
    snr: np.ndarray, velocity_index: np.ndarray, grid: np.ndarray, *, fwhm: float, min_snr: float
) -> np.ndarray:
    """Return the (n, 4) trajectories at the local maxima of `shift_and_stack`'s result, strongest first."""
    size = int(fwhm) // 2 * 2 + 3
    local_max = cv2.dilate(snr, np.ones((size, size), np.uint8))
    y, x = np.nonzero((snr > _PEAK_LOSS * min_snr) & (snr == local_max))
    max_peaks = min(_MIN_PEAKS_KEPT + snr.size // _PIXELS_PER_PEAK, _MAX_PEAKS_KEPT)
    best = np.argsort(-snr[y, x])[:max_peaks]
    return np.column_stack([x[best], y[best], grid[velocity_index[y[best], x[best]]]])


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _maximise_snr(
    packed: np.ndarray,
    row_stride: int,
    offsets: np.ndarray,
    retained: np.ndarray,
    snr_squared: np.ndarray,
    velocity_index: np.ndarray,
) -> None:
    """Indices are unsigned, which spares the test for negative ones and lets the loops be vectorised."""
    sums = np.empty(_CHUNK, np.int32)
    best = np.empty(_CHUNK, np.float32)
    best_velocity = np.empty(_CHUNK, np.int32)
    for left in range(0, snr_squared.shape[1], _CHUNK):
        for row in range(len(snr_squared)):
            start = np.uint64(row * row_stride + left)
            best[:] = 0
            best_velocity[:] = 0
            for velocity in range(len(offsets)):
                sums[:] = 0
                fraction = retained[velocity]
                for frame in range(0, offsets.shape[1], _FRAMES_PER_PASS):
                    a = offsets[velocity, frame]
                    b = offsets[velocity, frame + 1]
                    c = offsets[velocity, frame + 2]
                    d = offsets[velocity, frame + 3]
                    e = offsets[velocity, frame + 4]
                    for i in range(_CHUNK):
                        at = start + np.uint64(i)
                        sums[i] += (
                            packed[a + at] + packed[b + at] + packed[c + at] + packed[d + at] + packed[e + at]
                        )
                for i in range(_CHUNK):
                    psi = np.float32(np.int32(sums[i] >> _PHI_BITS))
                    phi = np.float32(np.int32(sums[i] & _PHI_MASK))
                    # The signed square ranks as the S/N does, and needs no root.
                    square = psi * abs(psi) / (phi * fraction + np.float32(0.01))
                    best_velocity[i] = np.int32(velocity) if square > best[i] else best_velocity[i]
                    best[i] = max(square, best[i])
            for i in range(_CHUNK):
                snr_squared[row, left + i] = best[i]
                velocity_index[row, left + i] = best_velocity[i]
