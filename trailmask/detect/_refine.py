"""Fit a proposed line to the pixels: its path, its width and its true ends.

Lengths here are in the pixels of the level that is searched.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from trailmask.detect._ends import find_ends, from_edge_to_edge
from trailmask.detect._track import MIN_FWHM, Candidate
from trailmask.imaging import (
    BinnedImage,
    bin_strip,
    extract_strip,
    fit_curve,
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

_FEW_SAMPLES = 320
_AMPLE_SNR = 45
_RUN = 16  # pixels along a line that are averaged before its noise is measured
_BEND_PRICE = 20  # in chi-squared: most trails are straight
_WIDTH_STEPS = 2 ** np.arange(-1.5, 1.6, 0.25)


def refine(
    track: Candidate, level: BinnedImage, image: np.ndarray, *, slack: float, keep_ends: bool
) -> Candidate | None:
    """Fit a track to `image`, which is in units of the noise, moving it sideways by up to `slack`.

    With `keep_ends` the track shrinks only on strong evidence, which keeps a dashed trail whole.
    """
    points, fwhm = level.from_frame(track.points), track.fwhm_at(level.factor)
    if line_length(points) < 4:
        return None
    stride = 1.0
    if keep_ends and line_length(points) >= 2 * _FEW_SAMPLES:
        slack = max(slack, fwhm / 2)
        stride, fwhm = _first_look(image, points, fwhm)
    for _ in range(5):
        before, guess = line_length(points), fwhm
        points, fwhm = centre(image, points, fwhm, slack, stride)
        stretch = from_edge_to_edge(points, image.shape) if stride > 1 else None
        if stretch is None and (stretch := find_ends(image, points, fwhm, keep_ends)) is None:
            return None
        points = stretch
        if abs(line_length(points) - before) < 0.04 * before + 2 and 0.6 < fwhm / guess < 1.7:
            break
    snr = line_snr(image, points, fwhm, stride)
    return replace(track, points=level.to_frame(points), fwhm=fwhm * level.factor, snr=snr, stride=stride)


def _first_look(image: np.ndarray, points: np.ndarray, fwhm: float) -> tuple[float, float]:
    """How thinly a long line may be sampled, and its width if it is bright enough to show that already."""
    length = line_length(points)
    strip = extract_strip(
        image, points, np.linspace(0, length, _FEW_SAMPLES), strip_offsets(3 * fwhm, fwhm / 3)
    )
    chunks = nan_to_zero(nanmedian(strip.T.reshape(-1, 8, _FEW_SAMPLES // 8)))
    chunks -= nanmedian(chunks.T)
    height = max(float(nanmedian(chunks.max(axis=0))), 0.1)
    if height > 3:
        fwhm = float(np.clip(nanmedian(chunks.sum(axis=0)) / height / 3.5, 0.35, 1)) * fwhm
    return max(1, length / max(_FEW_SAMPLES, (_AMPLE_SNR / height) ** 2)), max(fwhm, MIN_FWHM)


def line_snr(image: np.ndarray, points: np.ndarray, fwhm: float, stride: float = 1) -> float:
    """A line's matched-filter S/N, against the scatter of parallel lines beside it."""
    height, noise = line_height(image, points, fwhm, stride)
    return height / noise


def line_height(image: np.ndarray, points: np.ndarray, fwhm: float, stride: float = 1) -> tuple[float, float]:
    """The peak height of a line of this width, and the noise of that height."""
    step = max(1.0, fwhm / 3)
    across = strip_offsets(36 * step, step)
    along = _steps(points)
    count = chunks_in_all = max(3, len(along) // _RUN)
    if stride > 1:
        # Unbroken runs, since neighbouring pixels may share their noise.
        count = max(3, int(chunks_in_all / stride))
        along = (np.linspace(0, along[-1] - _RUN, count)[:, None] + np.arange(_RUN)).ravel()
    strip = extract_strip(image, points, along, across)
    chunks = bin_strip(strip, count)
    # The sky comes from clipped values, or each star would cast a shadow to both sides.
    chunks -= nanmedian(chunks)[:, None]
    limit = 2 * robust_std(chunks)
    span = int(14 * fwhm / step)
    chunks -= _filter(np.clip(chunks, -limit, limit), np.full(span | 1, 1 / span, np.float32))
    ridge = np.exp(-2.773 * (strip_offsets(1.5 * fwhm, step) / fwhm) ** 2, dtype=np.float32)
    kernel = ridge / (ridge @ ridge)
    heights = _filter(chunks, kernel)
    own = heights[:, len(across) // 2]
    own = own[~np.isnan(own)]
    if len(own) < 2:
        return 0.0, 1.0
    white = float(np.linalg.norm(kernel)) * np.sqrt(len(chunks) / len(strip) / step)
    noise = max(robust_std(heights[:, np.abs(across) > 2 * fwhm]), 0.3 * white)
    # A star raises a few chunks; a trail raises most.
    typical = nanmedian(own)
    height = float(own.clip(-3 * noise, typical + 2.5 * noise + abs(typical)).mean())
    return height, noise / np.sqrt(len(own) * chunks_in_all / count)


def _steps(points: np.ndarray, stride: float = 1) -> np.ndarray:
    length = line_length(points)
    return np.linspace(0, length, stable_floor(length / stride) + 1)


def _filter(strip: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    bad = np.isnan(strip)
    result = cv2.sepFilter2D(np.where(bad, 0, strip), -1, kernel, np.ones(1, np.float32))
    result[bad] = np.nan
    return result


def centre(
    image: np.ndarray, points: np.ndarray, fwhm: float, slack: float, stride: float = 1
) -> tuple[np.ndarray, float]:
    """Move a line onto the ridge that it runs along, and measure that ridge's width."""
    step = max(0.5, fwhm / 4)
    slack = max(slack, fwhm / 2)
    along, across = (
        _steps(points, stride if line_length(points) > 2 * _FEW_SAMPLES else 1),
        strip_offsets(slack + 4 * fwhm, step),
    )
    middle = len(across) // 2
    count = max(2, min(stable_floor((along[-1] + 1) / (4 * fwhm)), 24))
    strip = extract_strip(image, points, along, across)
    core = nanmedian(np.fmax.reduce(strip.T[np.abs(across) <= slack], axis=0, initial=0))
    chunks = nan_to_zero(bin_strip(np.clip(strip, -4, 0.5 + 1.7 * core), count))
    heights = _filter(chunks, ridge_kernel(fwhm / step))

    # The best straight shift first: single chunks of a faint trail show nothing.
    share = (np.arange(count) + 0.5) / count
    shifts = np.arange(-int(slack / step), int(slack / step) + 1)
    paths = middle + np.rint(shifts[:, None, None] * (1 - share) + shifts[:, None] * share).astype(int)
    paths = paths.reshape(-1, count)
    noise = max(
        robust_std(heights[:, np.abs(across) > slack + fwhm]), 0.5 / np.sqrt(fwhm * len(along) / count)
    )
    votes = np.arcsinh(heights / (3 * noise))[np.arange(count), paths].sum(axis=1)
    path = paths[np.argmax(votes - 1e-3 * np.abs(paths - middle).mean(axis=1))]

    centres = points_at(points, share * along[-1])
    normals = line_normals(centres)
    own = heights[np.arange(count), path] / noise
    if own.mean() > 3:
        where, own = _summits(heights, path, max(2, round(0.6 * fwhm / step)))
        path = np.rint(where).astype(int)
        errors = np.hypot(0.7 * fwhm * noise / np.maximum(own, 1e-3 * noise), 0.03 * fwhm + 0.04)
        points = _robust_line(centres + ((where - middle) * step)[:, None] * normals, errors, points)
    else:
        errors = np.full(count, 0.7 * fwhm / max(own.mean(), 0.3) + 0.2)
        points = _robust_line(centres + ((path - middle) * step)[:, None] * normals, errors, points)

    reach = int(3 * fwhm / step)
    profile = np.sort(chunks[np.arange(count)[:, None], path[:, None] + np.arange(-reach, reach + 1)], axis=0)
    return points, _best_width(profile[count // 8 : count - count // 8].mean(axis=0), step, fwhm)


def _summits(heights: np.ndarray, path: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The place, to a fraction of a sample, and the height of each row's maximum near a path."""
    rows = np.arange(len(heights))
    best = path - reach + heights[rows[:, None], path[:, None] + np.arange(-reach, reach + 1)].argmax(axis=1)
    left, top, right = (heights[rows, best + side] for side in (-1, 0, 1))
    return best + np.clip((right - left) / np.maximum(2 * (2 * top - left - right), 1e-9), -0.5, 0.5), top


def _robust_line(centres: np.ndarray, errors: np.ndarray, old: np.ndarray) -> np.ndarray:
    """A curve through measured centres, some of which stars have pulled aside, as long as `old`."""
    weights = 1 / np.maximum(errors, np.sort(errors)[int(0.3 * len(errors))]) ** 2
    degree = min(6, len(centres) // 3)
    curve = fit_curve(centres, weights, degree, penalty=_BEND_PRICE)
    for _ in range(2):
        misfit = curve.project(centres)[1] ** 2 * weights
        if misfit.max() < 6:
            break
        curve = fit_curve(
            centres, weights / (1 + misfit / max(4, 4 * nanmedian(misfit))), degree, penalty=_BEND_PRICE
        )
    return curve.polyline(*curve.project(old[[0, -1]])[0])


def _best_width(profile: np.ndarray, step: float, guess: float) -> float:
    widths = np.maximum(guess * _WIDTH_STEPS, MIN_FWHM)
    ridges = np.exp(-2.773 * ((np.arange(len(profile)) - len(profile) // 2) * step / widths[:, None]) ** 2)
    ridges -= ridges.mean(axis=1, keepdims=True)
    return float(widths[np.argmax(ridges @ profile / np.linalg.norm(ridges, axis=1))])
