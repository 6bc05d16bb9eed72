"""The named features of a candidate. Training and detection both get them from `extract_features`.

Each is scaled to be of order 1. The verifier takes them in the order in which they are listed.
"""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.detect.classify._colour import describe_colour
from trailmask.detect.classify._context import FrameContext
from trailmask.detect.classify._photometry import describe_light
from trailmask.detect.classify._stars import compare_with_stars
from trailmask.detect.fit import Candidate
from trailmask.detect.propose import STRIDE, USUAL_CHANCE_SNR
from trailmask.imaging import (
    BinnedImage,
    distances_to_edge,
    extract_strip,
    is_inside,
    line_normals,
    nanmedian,
    nanquantiles,
    points_at,
    resample_line,
)

# The verifiers of release 0.1 take only this many, so the first features must keep their meaning.
FIRST_FEATURES = 29
FEATURE_COUNT = 62
STRONG_SNR = 30  # the features of a stronger candidate don't depend on the line search
_NEIGHBOURHOOD = 320  # binned pixels on each side
_MAX_SOURCE_PIXELS = 400
_MIN_SOURCE_PIXELS = 10
_SURROUNDINGS = np.linspace(4, 44, 21)  # binned pixels beyond a candidate, on each side
_LAG_NAMES = ("half_fwhm", "fwhm", "wide", "quarter_length", "half_length")
_EXTENT_NAMES = [f"sources_{axis}_{lag}" for axis in ("along", "across") for lag in _LAG_NAMES]


def extract_features(candidate: Candidate, context: FrameContext) -> dict[str, float]:
    """Measure the `FEATURE_COUNT` features of a candidate, which depend on no other candidate."""
    features = {
        **_describe_shape(candidate, context.pyramid.shape),
        **_describe_segmentation(candidate, context.search.maps),
        **_describe_source_extents(candidate, context),
        **_compare_with_chance(candidate, context.search.chance_snr),
        **compare_with_stars(candidate, context.stars),
        **describe_light(candidate, context.pyramid),
        **describe_colour(candidate, context),
        "glint_row": candidate.period is not None,
        **_describe_surroundings(candidate, context.level),
    }
    # A candidate that lies wholly on bad pixels has no light to measure.
    return dict(zip(features, np.nan_to_num(np.array([*features.values()], float)).tolist()))


def _describe_shape(candidate: Candidate, shape: tuple[int, int]) -> dict[str, float]:
    points = candidate.points
    length = candidate.length
    drift, extent = np.sort(np.ptp(points, axis=0))
    to_edge = np.maximum(distances_to_edge(resample_line(points, step=length / 8), shape), 0)
    middle = points_at(points, np.array([length / 2]))[0]
    sagitta = np.hypot(*(middle - points[[0, -1]].mean(axis=0)))
    return {
        "log_length": np.log(min(length, 1000) / 100),
        "log_fwhm": np.log(min(candidate.fwhm, 40) / 3),
        "log_snr": np.log(np.clip(candidate.snr, 2, 300) / 15),
        "marginal_snr": np.clip(candidate.snr - 7, -3, 3) / 2,
        "drift_from_axis": np.log(min(drift, 20) + 0.3) / 2,
        "angle_from_axis": 10 * min(drift / extent, 0.1),
        "curvature": np.log(sagitta / length + 0.003) / 2 + 2,
        "ends_at_edge": (to_edge[[0, -1]] < 3 + 1.5 * candidate.factor).sum() - 1,
        "distance_to_edge": np.log(min(float(nanmedian(to_edge)), 80) + 1) / 2 - 1,
    }


def _describe_segmentation(candidate: Candidate, maps: dict[int, np.ndarray]) -> dict[str, float]:
    """Give the segmenter's answer on the candidate and beside it."""
    probes = resample_line(candidate.points, step=candidate.length / 60)
    offsets = np.array([0, -12, -8, -5, -3, 3, 5, 8, 12]) * (candidate.fwhm + 4)
    positions = probes + offsets[:, None, None] * line_normals(probes)
    summaries = {}
    for factor, probability in maps.items():
        grid = ((positions + 0.5) / (factor * STRIDE) - 0.5).astype(np.float32)
        values = cv2.remap(probability, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        low, high = nanquantiles(values[0], np.array([0.2, 0.9]))
        summaries[factor] = [values[0].mean(), low, high, values[1:].mean()]
    fine = np.mean([summary for factor, summary in summaries.items() if factor <= 2], axis=0)
    logits = np.log((fine + 0.01) / (1.01 - fine)) / 2
    names = ("segmented_mean", "segmented_low", "segmented_high", "segmented_beside")
    return {**dict(zip(names, logits)), "segmented_coarse": 2 * summaries[max(summaries)][0]}


def _describe_source_extents(candidate: Candidate, context: FrameContext) -> dict[str, float]:
    """Tell how often the near sources are still bright at some distances along and across the candidate.

    That gives away trailed stars, and cosmic rays that are sharper than any star.
    """
    level = context.level
    start, stop = level.from_frame(candidate.points[[0, -1]])
    length = float(np.hypot(*(stop - start))) + 1e-6
    fwhm = candidate.fwhm / level.factor
    tangent = (stop - start) / length
    normal = tangent[::-1] * [-1, 1]
    pixels = _find_source_pixels(context.is_source, (start + stop) / 2, normal, min_offset=3 * fwhm + 2)
    if len(pixels) < _MIN_SOURCE_PIXELS:
        return dict.fromkeys(["has_sources", *_EXTENT_NAMES], 0.0)

    lags = np.array([fwhm / 2, fwhm, 2.5 * fwhm, length / 4, length / 2])[:, None]
    shifts = np.concatenate([[[0, 0]], lags * tangent, lags * normal])
    positions = (pixels + shifts[:, None]).astype(np.float32)
    values = cv2.remap(level.snr_image, positions, None, cv2.INTER_LINEAR)
    counts = np.maximum(is_inside(positions, level.pixels.shape).sum(axis=1), 1)
    still_bright = (values > values[0] / 2).sum(axis=1) / counts
    return {"has_sources": 1.0, **dict(zip(_EXTENT_NAMES, 3 * still_bright[1:]))}


def _find_source_pixels(
    is_source: np.ndarray, middle: np.ndarray, normal: np.ndarray, min_offset: float
) -> np.ndarray:
    """Find the source pixels nearest to a line's middle that are at least `min_offset` to its side."""
    left, top = np.ceil(np.maximum(middle - _NEIGHBOURHOOD, 0) / 2).astype(int)
    window = is_source[top : top + _NEIGHBOURHOOD, left : left + _NEIGHBOURHOOD]
    found = cv2.findNonZero(window.view(np.uint8))
    if found is None:
        return np.empty((0, 2))
    columns, rows = found.reshape(-1, 2).T
    x = 2 * (columns + left) - middle[0]
    y = 2 * (rows + top) - middle[1]
    chosen = np.flatnonzero(np.abs(x * normal[0] + y * normal[1]) > min_offset)
    if len(chosen) > _MAX_SOURCE_PIXELS:
        chosen = chosen[np.argpartition((x * x + y * y)[chosen], _MAX_SOURCE_PIXELS)[:_MAX_SOURCE_PIXELS]]
    return np.column_stack([x[chosen], y[chosen]]) + middle


def _describe_surroundings(candidate: Candidate, level: BinnedImage) -> dict[str, float]:
    """Tell open sky from a landscape or a building. Only those have patches that are darker than usual."""
    points = level.from_frame(candidate.points)
    along = np.linspace(-20, candidate.length / level.factor + 20, 48)
    offsets = _SURROUNDINGS + 1.5 * candidate.fwhm / level.factor
    strip = extract_strip(level.snr_image, points, along, np.concatenate([-offsets, offsets]))
    inside = np.count_nonzero(~np.isnan(strip)) + 1
    noise = np.median(level.rms_at(resample_line(candidate.points, step=candidate.length / 8)))
    return {
        "dark_patches": np.log1p(200 * np.count_nonzero(strip < -3) / inside),
        "bright_patches": np.log1p(50 * np.count_nonzero(strip > 3) / inside),
        "local_noise": min(np.log(noise / np.quantile(level.background_rms, 0.25)), 3),
    }


def _compare_with_chance(candidate: Candidate, chance_snr: float) -> dict[str, float]:
    """Compare a weak line with those that chance makes in this frame."""
    if candidate.snr > STRONG_SNR:
        chance_snr = USUAL_CHANCE_SNR
    snr = candidate.starless_snr
    return {
        "is_starless": snr is not None,
        "starless_snr": 0 if snr is None else np.clip(snr - 7, -3, 4),
        "snr_over_chance": 0 if snr is None else np.clip(snr - chance_snr, -3, 6) / 2,
        "chance_snr": min(chance_snr - 5.5, 3),
    }
