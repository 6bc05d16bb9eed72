"""Move a line on to the ridge that it runs along. Lengths are in the pixels of the image searched."""

from __future__ import annotations

import numpy as np

from trailmask.detect.fit._candidate import MIN_FWHM
from trailmask.detect.fit._sampling import MIN_SAMPLES, filter_across, steps_along
from trailmask.imaging import (
    bin_strip,
    extract_strip,
    fit_curve,
    gaussian,
    line_length,
    line_normals,
    nan_to_zero,
    nanmedian,
    points_at,
    ridge_kernel,
    robust_std,
    stable_floor,
    strip_offsets,
)

_MAX_CHUNKS = 24  # enough for a curve of the highest degree
_MAX_DEGREE = 6
_BEND_PENALTY = 20  # chi-squared for each degree past 1: most trails are straight
_MIN_CHUNK_SNR = 3  # below this, a chunk's own peak is mostly noise
_OUTLIER_CHI2 = 6
_WIDTH_RATIOS = 2 ** np.arange(-1.5, 1.6, 0.25)  # tried against the first guess


def centre_on_ridge(
    image: np.ndarray, points: np.ndarray, fwhm: float, *, max_offset: float, stride: float = 1
) -> tuple[np.ndarray, float]:
    """Move a line on to a ridge, and measure that ridge's width.

    Parameters
    ----------
    image : `~numpy.ndarray`
        A 2-D float32 image in units of its noise.
    points : `~numpy.ndarray`
        The line, as (N, 2) positions.
    fwhm : float
        A first guess of the width.
    max_offset : float
        How far either end may move sideways.
    stride : float, optional
        The step along a long line.

    Returns
    -------
    points : `~numpy.ndarray`
        A line or curve of the same extent.
    fwhm : float
    """
    step = max(0.5, fwhm / 4)
    max_offset = max(max_offset, fwhm / 2)
    is_long = line_length(points) > 2 * MIN_SAMPLES
    along = steps_along(points, stride if is_long else 1)
    across = strip_offsets(max_offset + 4 * fwhm, step)
    count = max(2, min(stable_floor((along[-1] + 1) / (4 * fwhm)), _MAX_CHUNKS))

    # Stars are clipped to a little over the ridge's own height.
    strip = extract_strip(image, points, along, across)
    crest = nanmedian(np.fmax.reduce(strip.T[np.abs(across) <= max_offset], axis=0, initial=0))
    chunks = nan_to_zero(bin_strip(np.clip(strip, -4, 0.5 + 1.7 * crest), count))
    heights = filter_across(chunks, ridge_kernel(fwhm / step))
    min_noise = 0.5 / np.sqrt(fwhm * len(along) / count)
    noise = max(robust_std(heights[:, np.abs(across) > max_offset + fwhm]), min_noise)

    # The best straight shift first: single chunks of a faint trail show nothing.
    phases = (np.arange(count) + 0.5) / count
    path = _find_straight_path(heights / (3 * noise), phases, max_shift=int(max_offset / step))
    mean_snr = heights[np.arange(count), path].mean() / noise
    if mean_snr > _MIN_CHUNK_SNR:
        columns, peaks = _find_peaks_near(heights, path, radius=max(2, round(0.6 * fwhm / step)))
        centroid_errors = 0.7 * fwhm * noise / np.maximum(peaks, 1e-3 * noise)
        errors = np.hypot(centroid_errors, 0.03 * fwhm + 0.04)
    else:
        columns = path
        errors = np.full(count, 0.7 * fwhm / max(mean_snr, 0.3) + 0.2)

    centres = points_at(points, phases * along[-1])
    offsets = (columns - len(across) // 2) * step
    centres = centres + offsets[:, None] * line_normals(centres)
    profile = _stack_profiles(chunks, np.rint(columns).astype(int), radius=int(3 * fwhm / step))
    return _fit_robustly(centres, errors, points), _match_width(profile, step, fwhm)


def _find_straight_path(heights: np.ndarray, phases: np.ndarray, max_shift: int) -> np.ndarray:
    """Find the column in each row of the straight path with the most light, however uneven."""
    middle = heights.shape[1] // 2
    shifts = np.arange(-max_shift, max_shift + 1)
    offsets = shifts[:, None, None] * (1 - phases) + shifts[:, None] * phases
    offsets = np.rint(offsets).astype(int).reshape(-1, len(phases))
    votes = np.arcsinh(heights)[np.arange(len(phases)), middle + offsets].sum(axis=1)
    tie_break = 1e-3 * np.abs(offsets).mean(axis=1)
    return middle + offsets[np.argmax(votes - tie_break)]


def _find_peaks_near(heights: np.ndarray, path: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the fractional column and the height of each row's maximum near a path."""
    rows = np.arange(len(heights))
    window = heights[rows[:, None], path[:, None] + np.arange(-radius, radius + 1)]
    best = path - radius + window.argmax(axis=1)
    left, top, right = (heights[rows, best + side] for side in (-1, 0, 1))
    vertex = (right - left) / np.maximum(2 * (2 * top - left - right), 1e-9)
    return best + np.clip(vertex, -0.5, 0.5), top


def _stack_profiles(chunks: np.ndarray, path: np.ndarray, radius: int) -> np.ndarray:
    """Take the trimmed mean of the chunks, each centred on the path."""
    count = len(chunks)
    centred = chunks[np.arange(count)[:, None], path[:, None] + np.arange(-radius, radius + 1)]
    return np.sort(centred, axis=0)[count // 8 : count - count // 8].mean(axis=0)


def _fit_robustly(centres: np.ndarray, errors: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Fit a curve as long as `old` through centres, some of which stars have pulled aside."""
    min_error = np.sort(errors)[int(0.3 * len(errors))]
    weights = 1 / np.maximum(errors, min_error) ** 2
    degree = min(_MAX_DEGREE, len(centres) // 3)
    curve = fit_curve(centres, weights, degree, penalty=_BEND_PENALTY)
    for _ in range(2):
        chi2 = curve.project(centres)[1] ** 2 * weights
        if chi2.max() < _OUTLIER_CHI2:
            break
        cauchy_weights = weights / (1 + chi2 / max(4, 4 * nanmedian(chi2)))
        curve = fit_curve(centres, cauchy_weights, degree, penalty=_BEND_PENALTY)
    start, stop = curve.project(old[[0, -1]])[0]
    return curve.polyline(start, stop)


def _match_width(profile: np.ndarray, step: float, guess: float) -> float:
    """Find the FWHM of the Gaussian that best matches a profile."""
    widths = np.maximum(guess * _WIDTH_RATIOS, MIN_FWHM)
    across = (np.arange(len(profile)) - len(profile) // 2) * step
    templates = gaussian(across, fwhm=widths[:, None])
    templates -= templates.mean(axis=1, keepdims=True)
    return float(widths[np.argmax(templates @ profile / np.linalg.norm(templates, axis=1))])
