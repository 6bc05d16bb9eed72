"""Find where a trail starts and stops along its line. Lengths are in the pixels of the level searched."""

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
    strip_offsets,
)

_DASH_SPAN = 14  # the longest gap between two dashes, in FWHM
_NEAR_EDGE = 6
_TRIM_ODDS = 3  # log-likelihood needed to give up a stretch that the network saw
_EDGE_ODDS = 3.5  # log-likelihood by which an end inside the frame must beat one at its edge


def find_ends(image: np.ndarray, points: np.ndarray, fwhm: float, keep_ends: bool) -> np.ndarray | None:
    """The likeliest stretch of the line, carried on past both ends, that holds the trail."""
    line = _carried_on(points, stable_floor(max(40, line_length(points) * (1 if len(points) == 2 else 0.25))))
    along = np.arange(stable_floor(line_length(line)), dtype=float)
    x, y = (centres := points_at(line, along)).T
    first, last = (int(((x - end[0]) ** 2 + (y - end[1]) ** 2).argmin()) for end in points[[0, -1]])
    # Only the unbroken run inside the frame counts.
    outside, middle = np.flatnonzero(~is_inside(centres, image.shape)), (first + last) // 2
    low = outside[outside <= middle].max(initial=-1) + 1
    high = outside[outside >= middle].min(initial=len(along))
    at_edge = low > 0, high < len(along)
    along, start, stop = along[low:high], max(first, low) - low, min(last + 1, high) - low
    if stop - start < 4:
        return None

    height = _heights(image, line, along, fwhm)
    own = nan_to_zero(height[start:stop])
    typical = float(np.clip(own, -3, 3 + 2 * abs(nanmedian(own))).mean())
    if typical * np.sqrt(len(own)) < 2:
        return None
    # A bright trail is followed far down as it fades, and no star may count for more than the trail.
    bar = max(min(typical / 2, 0.9), 0.02 * typical)
    gain = (height - bar).clip(-bar - 2.5, max(1.2 * bar, 2.5 - 1.5 * bar))
    gain[np.isnan(gain)] = -0.05 * bar
    likelihood = np.concatenate([[0], np.cumsum(gain)]) * 2 * bar
    if keep_ends:
        skipped, kept = _lit_stretch(height[start:stop], bar, int(_DASH_SPAN * fwhm))
        start, stop = start + skipped, start + kept
    else:
        start, stop = _best_stretch(likelihood)
    start -= _further(-likelihood[start::-1], at_edge[0])
    stop += _further(likelihood[stop:], at_edge[1])

    if typical > 2 and stop - start > 4:
        own = nan_to_zero(height[start:stop])
        start += 0 if at_edge[0] and start == 0 else _overshoot(own, bar, fwhm)
        stop -= 0 if at_edge[1] and stop == len(along) else _overshoot(own[::-1], bar, fwhm)
    if stop - start < 4:
        return None
    return points_at(line, np.linspace(along[start], along[stop - 1], len(points)))


def from_edge_to_edge(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """A line carried on to the frame's edges, if both of its ends are all but there already."""
    length, steps = line_length(points), np.arange(-_NEAR_EDGE, _NEAR_EDGE + 1)
    before, after = (is_inside(points_at(points, along), shape) for along in (-steps, length + steps))
    if not (before[0] and after[0]) or before[-1] or after[-1]:
        return None
    return points_at(points, np.linspace(-steps[before][-1], length + steps[after][-1], len(points)))


def _carried_on(points: np.ndarray, extra: float) -> np.ndarray:
    """A line with `extra` more at each end, bending on as it does overall."""
    if len(points) == 2:
        return points_at(points, np.array([-extra, line_length(points) + extra]))
    curve = fit_curve(points, np.ones(len(points)), 2, penalty=0)
    start, stop = curve.project(points[[0, -1]])[0]
    ahead = np.sign(stop - start) * extra
    before, after = curve.polyline(start - ahead, start), curve.polyline(stop, stop + ahead)
    return np.concatenate([before[:-1] + points[0] - before[-1], points, after[1:] + points[-1] - after[0]])


def _heights(image: np.ndarray, line: np.ndarray, along: np.ndarray, fwhm: float) -> np.ndarray:
    """The ridge's S/N at each step along a line, with NaN where the image is blank."""
    step = max(1.0, fwhm / 3)
    kernel = ridge_kernel(fwhm / step)
    strip = nan_to_zero(extract_strip(image, line, along, strip_offsets(len(kernel) // 2, 1) * step))
    blank = strip[:, len(kernel) // 2] == 0
    # A star beside the trail must not darken it.
    strip = np.where(kernel < 0, np.minimum(strip, 2.5 + np.maximum(nanmedian(strip), 0)[:, None]), strip)
    return np.where(blank, np.nan, strip @ kernel / np.linalg.norm(kernel))


def _best_stretch(likelihood: np.ndarray) -> tuple[int, int]:
    """The start and stop between which a running sum rises most."""
    stop = int(np.argmax(likelihood - np.minimum.accumulate(likelihood)))
    return int(np.argmin(likelihood[: stop + 1])), stop


def _lit_stretch(height: np.ndarray, bar: float, span: int) -> tuple[int, int]:
    """All of a stretch, less any end that is dark for longer than between two dashes."""
    if len(height) <= 2 * span:
        return 0, len(height)
    smooth = cv2.blur(np.where(np.isnan(height), bar / 2, height)[:, None], (1, span))[:, 0]
    likelihood = np.concatenate([[0], np.cumsum(np.clip(smooth - 0.7 * bar, -bar, bar))]) * bar
    start, stop = _best_stretch(likelihood)
    if stop == start:
        return 0, len(height)
    start = start if -likelihood[start] > _TRIM_ODDS else 0
    return start, stop if likelihood[stop] - likelihood[-1] > _TRIM_ODDS else len(height)


def _further(likelihood: np.ndarray, reaches_edge: bool) -> int:
    """How many steps further a trail goes, from the log-likelihood of each."""
    best = int(np.argmax(likelihood))
    return len(likelihood) - 1 if reaches_edge and likelihood[-1] > likelihood[best] - _EDGE_ODDS else best


def _overshoot(height: np.ndarray, bar: float, fwhm: float) -> int:
    """The steps from a bright line's start to where the trail itself starts."""
    skipped, third = 0, len(height) // 3
    if np.mean(height[third:-third] > bar) > 0.9:
        # An unbroken trail has no gaps, so light beyond one is a star.
        lit = height[: min(third, int(15 * fwhm))] > 1.3 * bar
        skipped = int(np.argmin(np.concatenate([[0], np.cumsum(np.where(lit, 1, -4))])))
    reach = min(int(2 * fwhm + 3), (len(height) - skipped) // 3)
    half = nanmedian(height[skipped + reach : skipped + 2 * reach + 1]) / 2
    return skipped + int(np.argmax(height[skipped : skipped + reach + 1] >= half))
