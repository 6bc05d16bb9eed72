"""Find where a trail starts and stops along its line. Lengths are in the pixels of the image searched."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import (
    extract_strip,
    fit_curve,
    is_inside,
    line_length,
    nan_to_zero,
    nanmedian,
    points_at,
    ridge_kernel,
    stable_floor,
)

_MIN_LENGTH = 4
_MIN_EXTENSION = 40  # how far past each end the trail is looked for
_MAX_GAP = 14  # FWHM between two dashes
_EDGE_TOLERANCE = 6
_TRIM_PENALTY = 3  # log-likelihood needed to give up a stretch that the segmenter saw
_END_PENALTY = 3.5  # log-likelihood by which an end inside the frame must beat one at its edge


def find_ends(image: np.ndarray, points: np.ndarray, fwhm: float, *, keep_ends: bool) -> np.ndarray | None:
    """Find the stretch of a line, or of its extension, that is likeliest to hold the trail.

    The arguments are those of `refine`. The result has as many points as `points`, or is None for no light.
    """
    # A curve can't be extrapolated as far as a straight line.
    extension = line_length(points) * (1 if len(points) == 2 else 0.25)
    line = _extrapolate(points, stable_floor(max(_MIN_EXTENSION, extension)))
    along = np.arange(stable_floor(line_length(line)), dtype=float)
    centres = points_at(line, along)
    first, last = (_find_nearest(centres, end) for end in points[[0, -1]])

    # Only the unbroken run inside the frame counts.
    outside = np.flatnonzero(~is_inside(centres, image.shape))
    middle = (first + last) // 2
    low = outside[outside <= middle].max(initial=-1) + 1
    high = outside[outside >= middle].min(initial=len(along))
    edge_before = low > 0
    edge_after = high < len(along)
    along = along[low:high]
    start = max(first, low) - low
    stop = min(last + 1, high) - low
    if stop - start < _MIN_LENGTH:
        return None

    snr = _measure_along(image, line, along, fwhm)
    on_trail = nan_to_zero(snr[start:stop])
    mean_snr = float(np.clip(on_trail, -3, 3 + 2 * abs(nanmedian(on_trail))).mean())
    if mean_snr * np.sqrt(len(on_trail)) < 2:
        return None
    # A bright trail is followed far down as it fades.
    threshold = max(min(mean_snr / 2, 0.9), 0.02 * mean_snr)
    likelihood = _accumulate_likelihood(snr, threshold)
    if keep_ends:
        lit_start, lit_stop = _trim_dark_ends(snr[start:stop], threshold, max_gap=int(_MAX_GAP * fwhm))
        stop = start + lit_stop
        start += lit_start
    else:
        start, stop = _find_best_stretch(likelihood)
    start -= _count_further_steps(-likelihood[start::-1], ends_at_edge=edge_before)
    stop += _count_further_steps(likelihood[stop:], ends_at_edge=edge_after)

    if mean_snr > 2 and stop - start > _MIN_LENGTH:
        on_trail = nan_to_zero(snr[start:stop])
        if not (edge_before and start == 0):
            start += _count_overshoot(on_trail, threshold, fwhm)
        if not (edge_after and stop == len(along)):
            stop -= _count_overshoot(on_trail[::-1], threshold, fwhm)
    if stop - start < _MIN_LENGTH:
        return None
    return points_at(line, np.linspace(along[start], along[stop - 1], len(points)))


def extend_to_edges(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Extend a line to the edges of an image, if both of its ends are all but there. Otherwise give None."""
    length = line_length(points)
    steps = np.arange(-_EDGE_TOLERANCE, _EDGE_TOLERANCE + 1)
    before = is_inside(points_at(points, -steps), shape)
    after = is_inside(points_at(points, length + steps), shape)
    if not (before[0] and after[0]) or before[-1] or after[-1]:
        return None
    return points_at(points, np.linspace(-steps[before][-1], length + steps[after][-1], len(points)))


def _find_nearest(positions: np.ndarray, point: np.ndarray) -> int:
    x, y = positions.T
    return int(((x - point[0]) ** 2 + (y - point[1]) ** 2).argmin())


def _extrapolate(points: np.ndarray, extension: float) -> np.ndarray:
    """Lengthen a line at each end, bending on as it does overall."""
    if len(points) == 2:
        return points_at(points, np.array([-extension, line_length(points) + extension]))
    curve = fit_curve(points, np.ones(len(points)), degree=2, penalty=0)
    start, stop = curve.project(points[[0, -1]])[0]
    ahead = np.sign(stop - start) * extension
    before = curve.polyline(start - ahead, start)
    after = curve.polyline(stop, stop + ahead)
    return np.concatenate([before[:-1] + points[0] - before[-1], points, after[1:] + points[-1] - after[0]])


def _measure_along(image: np.ndarray, line: np.ndarray, along: np.ndarray, fwhm: float) -> np.ndarray:
    """Measure the ridge's S/N at each step along a line, with NaN where the image is blank."""
    step = max(1.0, fwhm / 3)
    kernel = ridge_kernel(fwhm / step)
    middle = len(kernel) // 2
    strip = nan_to_zero(extract_strip(image, line, along, np.arange(-middle, middle + 1) * step))
    blank = strip[:, middle] == 0
    # A star beside the trail must not darken it.
    ceiling = 2.5 + np.maximum(nanmedian(strip), 0)[:, None]
    strip = np.where(kernel < 0, np.minimum(strip, ceiling), strip)
    return np.where(blank, np.nan, strip @ kernel / np.linalg.norm(kernel))


def _accumulate_likelihood(snr: np.ndarray, threshold: float) -> np.ndarray:
    """Sum the log-likelihood ratio of a trail of twice `threshold` against none, from the line's start."""
    # No star may count for more than the trail does.
    excess = (snr - threshold).clip(-threshold - 2.5, max(1.2 * threshold, 2.5 - 1.5 * threshold))
    excess[np.isnan(excess)] = -0.05 * threshold
    return np.concatenate([[0], np.cumsum(excess)]) * 2 * threshold


def _find_best_stretch(likelihood: np.ndarray) -> tuple[int, int]:
    """Find the start and stop between which a running sum rises most."""
    stop = int(np.argmax(likelihood - np.minimum.accumulate(likelihood)))
    return int(np.argmin(likelihood[: stop + 1])), stop


def _trim_dark_ends(snr: np.ndarray, threshold: float, max_gap: int) -> tuple[int, int]:
    """Find the start and stop that leave out any end which is dark for longer than between two dashes."""
    if len(snr) <= 2 * max_gap:
        return 0, len(snr)
    filled = np.where(np.isnan(snr), threshold / 2, snr)
    smooth = cv2.blur(filled[:, None], (1, max_gap))[:, 0]
    excess = np.clip(smooth - 0.7 * threshold, -threshold, threshold)
    likelihood = np.concatenate([[0], np.cumsum(excess)]) * threshold
    start, stop = _find_best_stretch(likelihood)
    if stop == start:
        return 0, len(snr)
    if -likelihood[start] <= _TRIM_PENALTY:
        start = 0
    if likelihood[stop] - likelihood[-1] <= _TRIM_PENALTY:
        stop = len(snr)
    return start, stop


def _count_further_steps(likelihood: np.ndarray, *, ends_at_edge: bool) -> int:
    """Count how many steps further a trail goes, from the log-likelihood of each."""
    best = int(np.argmax(likelihood))
    if ends_at_edge and likelihood[-1] > likelihood[best] - _END_PENALTY:
        return len(likelihood) - 1
    return best


def _count_overshoot(snr: np.ndarray, threshold: float, fwhm: float) -> int:
    """Count the steps from a bright line's start to where the trail rises to half of its height."""
    skipped = 0
    third = len(snr) // 3
    if np.mean(snr[third:-third] > threshold) > 0.9:
        # An unbroken trail has no gaps, so light beyond one is a star.
        lit = snr[: min(third, int(15 * fwhm))] > 1.3 * threshold
        skipped = int(np.argmin(np.concatenate([[0], np.cumsum(np.where(lit, 1, -4))])))
    snr = snr[skipped:]
    rise = min(int(2 * fwhm + 3), len(snr) // 3)
    half_height = nanmedian(snr[rise : 2 * rise + 1]) / 2
    return skipped + int(np.argmax(snr[: rise + 1] >= half_height))
