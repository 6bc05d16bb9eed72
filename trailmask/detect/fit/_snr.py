"""The matched-filter signal-to-noise ratio of a line."""

from __future__ import annotations

import numpy as np

from trailmask.detect.fit._sampling import filter_across, steps_along
from trailmask.imaging import bin_strip, extract_strip, gaussian, nanmedian, robust_std, strip_offsets

_CHUNK_LENGTH = 16  # pixels along a line that are averaged before its noise is measured
_SIDE_SAMPLES = 36  # parallel lines on each side, whose scatter is the noise
_SKY_WIDTH = 14  # FWHM; the running mean across the line that is taken for sky


def measure_snr(image: np.ndarray, points: np.ndarray, fwhm: float, stride: float = 1) -> float:
    """Measure a line's matched-filter S/N, with the arguments of `measure_ridge_height`."""
    height, error = measure_ridge_height(image, points, fwhm, stride)
    return height / error


def measure_ridge_height(
    image: np.ndarray, points: np.ndarray, fwhm: float, stride: float = 1
) -> tuple[float, float]:
    """Measure the peak of a Gaussian ridge along a line.

    Parameters
    ----------
    image : `~numpy.ndarray`
        A 2-D float32 image in units of its noise.
    points : `~numpy.ndarray`
        The line, as (N, 2) positions in the image's pixels.
    fwhm : float
        The ridge's width in those pixels.
    stride : float, optional
        Only one part in `stride` of the line is read. The error is still that of the whole line.

    Returns
    -------
    height, error : float
        The error comes from the scatter of parallel lines, so it holds for correlated noise.
    """
    step = max(1.0, fwhm / 3)
    across = strip_offsets(_SIDE_SAMPLES * step, step)
    along = steps_along(points)
    total_chunks = max(3, len(along) // _CHUNK_LENGTH)
    read_chunks = total_chunks
    if stride > 1:
        # Unbroken runs, since neighbouring pixels may have noise in common.
        read_chunks = max(3, int(total_chunks / stride))
        starts = np.linspace(0, along[-1] - _CHUNK_LENGTH, read_chunks)
        along = (starts[:, None] + np.arange(_CHUNK_LENGTH)).ravel()
    chunks = bin_strip(extract_strip(image, points, along, across), read_chunks)
    chunks = _subtract_sky(chunks, width=int(_SKY_WIDTH * fwhm / step))

    ridge = gaussian(strip_offsets(1.5 * fwhm, step), fwhm=fwhm).astype(np.float32)
    kernel = ridge / (ridge @ ridge)
    heights = filter_across(chunks, kernel)
    on_line = heights[:, len(across) // 2]
    on_line = on_line[~np.isnan(on_line)]
    if len(on_line) < 2:
        return 0.0, 1.0

    white_noise = float(np.linalg.norm(kernel)) * np.sqrt(read_chunks / len(along) / step)
    noise = max(robust_std(heights[:, np.abs(across) > 2 * fwhm]), 0.3 * white_noise)
    # A star raises a few chunks; a trail raises most.
    median = nanmedian(on_line)
    clipped = on_line.clip(-3 * noise, median + 2.5 * noise + abs(median))
    return float(clipped.mean()), noise / np.sqrt(len(on_line) * total_chunks / read_chunks)


def _subtract_sky(chunks: np.ndarray, width: int) -> np.ndarray:
    """Take off a running mean of clipped values. Unclipped, each star would darken both of its sides."""
    chunks = chunks - nanmedian(chunks)[:, None]
    limit = 2 * robust_std(chunks)
    boxcar = np.full(width | 1, 1 / width, np.float32)
    return chunks - filter_across(np.clip(chunks, -limit, limit), boxcar)
