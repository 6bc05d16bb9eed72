"""Measure a trail's cross-section and brightness, and from them the width of its mask."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from trailmask.detect._track import Candidate
from trailmask.imaging import (
    MoffatProfile,
    Pyramid,
    bin_strip,
    extract_strip,
    line_normals,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    resample_line,
    robust_std,
    stable_floor,
    strip_offsets,
)

# A mask reaches to where the trail falls below both of these.
NOISE_SHARE = 0.25
PEAK_SHARE = 0.1
WIDEST = 8  # the most that a mask reaches from the centre line, in FWHM
_FLANK = 0.7  # the part of a strip past this share of its half-width is sky
_MARGIN = 1.04  # light left in is worse than sky left out
_SHAPE_ERROR = 0.01  # of interpolation and of the model
_AMPLE_SNR = 120
_LONG = 2000  # pixels
# The logarithm of the peak, the centre, the logarithm of the FWHM, 1 / power and the flat share.
_USUAL, _LEEWAY = np.array([[0, 0, 0, 0.28, 0], [30, 0.3, 0.5, 0.1, 0.12]])
_LOWEST, _HIGHEST = np.array([[-3, -1, -1.5, 0.03, -0.9], [1.5, 1, 1.5, 0.8, 0.9]])
_DAMPINGS = 10.0 ** np.arange(-5, 4)
_MIDDLE_RANKS = np.linspace(0.15, 0.85, 15)


@dataclass(frozen=True, eq=False)
class Profile:
    """A measured trail. `reach` and `brightness` are evenly spaced from end to end."""

    points: np.ndarray
    section: MoffatProfile
    reach: np.ndarray
    capped: bool
    brightness: np.ndarray
    brightness_error: float
    peak: float
    peak_error: float


class Sample(NamedTuple):
    """A track's cross-section at places along it, and the height of its flashes if it has any."""

    across: np.ndarray
    chunks: np.ndarray
    flashes: float | None


def measure_profile(track: Candidate, pyramid: Pyramid, sample: Sample) -> Profile | None:
    """Measure a track in the frame's own pixels, or give None if too little of it has good pixels."""
    noise = pixel_noise(track, pyramid)
    for tries in range(1, 4):
        across, chunks, flashes = (
            sample.across,
            _above_sky(sample.chunks, sample.across) / noise,
            sample.flashes,
        )
        observed = nanquantiles(chunks.T, _MIDDLE_RANKS).mean(axis=-1)
        good = ~np.isnan(observed)
        if good.sum() < 9 or not good[np.abs(across) < track.fwhm].any():
            return None
        error = max(robust_std(chunks[:, np.abs(across) > _FLANK * across[-1]]), 1e-3) / np.sqrt(len(chunks))
        section, peak, centre, sky, response = _fit(across[good], observed[good], error, track.fwhm)
        floor = min(NOISE_SHARE, PEAK_SHARE * peak)
        reach = float(section.half_width(floor / peak))
        needed = max(min(reach, WIDEST * section.fwhm), 2.6 * section.fwhm)
        if needed < _FLANK * across[-1] or tries == 3:
            break
        sample = sample_candidate(track, pyramid, 1.8 * needed, flashing=flashes is not None)

    across = across - centre
    observed = nan_to_zero(observed - np.interp(across + centre, (across + centre)[good], sky))
    cap = WIDEST * section.fwhm
    left, right = (
        _other_lights(
            side * across, observed - peak * section(across), max(floor, 6 * error, 0.08 * peak), track
        )
        for side in (-1, 1)
    )
    left, right = max(left, min(reach, cap)), max(right, min(reach, cap))
    light, light_error = _light_curve(chunks, across, centre, (across >= -left) & (across <= right), section)

    # A flare or a fireball needs more room than the rest of its trail.
    heights = ndimage.maximum_filter1d(light, 3) / max(
        float(nanmedian(light)), light_error * len(light) ** 0.5
    )
    least = max(1, (flashes or 0) / noise / peak)
    extra = section.half_width(floor / peak / np.maximum(heights / 1.5, least)) - reach
    extra = extra + _strays(chunks, across, section, min(left, right))
    reaches = np.clip(_MARGIN * (left + right) / 2 + extra, 1.0, max(cap, (left + right) / 2))
    points = track.points + (centre + (right - left) / 2) * line_normals(track.points)
    capped = bool(reach + extra.max() > cap)
    peak_error = np.hypot(_error_of_mean(nan_to_zero(chunks[:, good]) @ response), _SHAPE_ERROR * peak)
    return Profile(
        points, section, reaches, capped, light * noise, light_error * noise, peak * noise, peak_error * noise
    )


def pixel_noise(track: Candidate, pyramid: Pyramid) -> float:
    """The noise of one unbinned pixel around a track."""
    rows, columns = pyramid.shape
    centres = resample_line(track.points, track.length / 8)
    x, y = (centres[:, i, None, None].astype(int) for i in (0, 1))
    grid = np.arange(-63, 64, 6)  # an even step stays on one colour of a mosaic
    y, x = y + grid[:, None], x + grid
    pixels = pyramid[1].pixels[y.clip(0, rows - 1), x.clip(0, columns - 1)]
    pixels[(y < 0) | (y >= rows) | (x < 0) | (x >= columns)] = np.nan
    measured = robust_std(np.diff(pixels, axis=-1).ravel()) / np.sqrt(2)
    binned = float(nanmedian(pyramid[2].rms_at(centres)))
    return max(measured, binned / 3)  # a clipped sky has no scatter to measure


def sample_candidate(
    track: Candidate, pyramid: Pyramid, half_width: float = 0, *, flashing: bool = False
) -> Sample:
    """The flashes of a `flashing` trail are measured apart, since they would otherwise pass for stars."""
    level = pyramid.level_for(track.fwhm / 5)
    half_width = half_width or max(4.5 * track.fwhm, 1.2 * track.span) + 5
    across = strip_offsets(
        half_width, max(0.5, track.fwhm / (8 if track.length < _LONG else 5), half_width / 60)
    )
    length = track.length / level.factor
    # A long, bright trail is measured as well from fewer rows, if they miss no flash.
    most = track.fwhm / level.factor * (1 if flashing else 3)
    stride = max(1, min(most, max((track.snr / _AMPLE_SNR) ** 2, track.stride / 2), length / 500))
    along = np.linspace(0, length, stable_floor(length / stride) + 2)
    strip = extract_strip(
        level.pixels, level.from_frame(track.points), along, across / level.factor, cubic=True
    )
    count = stable_floor(np.clip(track.length / max(12, 3 * track.fwhm), 5, 150))
    chunks = bin_strip(strip, min(count, len(strip)))
    if not flashing:
        return Sample(across, chunks, None)
    ridge = strip[:, len(across) // 2] - nanmedian(strip[:, [0, 1, -2, -1]])
    return Sample(across, chunks, float(nan_to_zero(nanquantiles(ridge, np.array([0.97])))[0]))


def _above_sky(chunks: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Each row less the straight line through its two flanks."""
    flank = _FLANK * across[-1]
    left, right = nanmedian(chunks[:, across < -flank]), nanmedian(chunks[:, across > flank])
    left, right = np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)
    share = (0.5 + across / (flank + across[-1])).astype(chunks.dtype)
    return chunks - left[:, None] * (1 - share) - right[:, None] * share


def _fit(
    across: np.ndarray, observed: np.ndarray, error: float, fwhm: float
) -> tuple[MoffatProfile, float, float, np.ndarray, np.ndarray]:
    """The shape, peak and centre of a cross-section, the sky under it, and each sample's pull on the peak."""
    top = max(float(observed[np.abs(across) <= fwhm].max()), error)
    # The model is good to a few percent at best, and a mask's edge depends on the wings, not the core.
    slope = across / np.abs(across).max()
    wings = abs(float(nanmedian(observed[np.abs(slope) < _FLANK])))
    errors = np.hypot(max(error * 1.5, 0.1 * wings), 0.03 * ndimage.maximum_filter1d(np.abs(observed), 3))
    least = errors.min()

    def unpack(p: np.ndarray) -> tuple[MoffatProfile, Any, Any, np.ndarray]:
        height, centre, width, wings, flat = np.minimum(np.maximum(p[:5].T, _LOWEST), _HIGHEST).T
        section = MoffatProfile(fwhm * np.exp(width), 1 / wings, abs(flat))
        return section, top * np.exp(height), fwhm * centre, least * (p[5] + p[6] * slope)

    def misfit(p: np.ndarray) -> np.ndarray:
        """For several sets of numbers at once, as (number, set, 1)."""
        section, peak, centre, sky = unpack(p)
        priors = (p[:5, :, 0].T - _USUAL) / _LEEWAY
        return np.concatenate([(peak * section(across - centre) + sky - observed) / errors, priors], axis=-1)

    best, slopes = _least_squares(misfit, np.array([0, 0, -0.1, 0.28, 0.05, 0, 0]))
    section, peak, centre, sky = unpack(best)
    response = peak * np.linalg.pinv(slopes)[0, : len(errors)] / errors
    return MoffatProfile(*map(float, astuple(section))), float(peak), float(centre), sky, response


def _least_squares(misfit: Callable, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg-Marquardt, and its last Jacobian. Importing scipy.optimize takes as long as a detection."""
    size = len(best)
    for _ in range(30):
        misfits = misfit((best[:, None] + 1e-6 * np.eye(size, size + 1, 1))[..., None])
        slopes, cost = (misfits[1:] - misfits[0]) / 1e-6, misfits[0] @ misfits[0]
        normal = slopes @ slopes.T
        damped = normal + _DAMPINGS[:, None, None] * np.diag(normal.diagonal() + 1e-9)
        tried = best - np.linalg.solve(damped, (slopes @ misfits[0])[:, None])[..., 0]
        costs = (misfit(tried.T[..., None]) ** 2).sum(axis=1)
        best = tried[costs.argmin()] if costs.min() < cost else best
        if not costs.min() < cost * (1 - 1e-3):
            break
    return best, slopes.T


def _other_lights(across: np.ndarray, excess: np.ndarray, floor: float, track: Candidate) -> float:
    """How far out, on the positive side, there is light that one cross-section doesn't explain."""
    if not (excess > floor).any():
        return 0.0
    runs, count = ndimage.label(excess > floor)
    near = max(track.span, 2 * track.fwhm, 8)
    lights = [across[runs == run] for run in range(1, count + 1)]
    return max((light.max() + track.fwhm / 3 for light in lights if np.abs(light).min() <= near), default=0.0)


def _strays(chunks: np.ndarray, across: np.ndarray, section: MoffatProfile, reach: float) -> np.ndarray:
    """How far the ridge clearly lies from the fitted line in each chunk, as at a step between two trails."""
    core = ndimage.median_filter(nan_to_zero(chunks[:, np.abs(across).argmin()]), 5, mode="mirror")
    if core.min() > 0.5 * nanmedian(core):
        return np.zeros(len(chunks))
    steady = ndimage.median_filter(nan_to_zero(chunks), (5, 1), mode="mirror")
    shifts = across[np.abs(across) <= reach + 2]
    kernels = section(across - shifts[:, None])
    heights = steady @ (kernels / kernels.sum(axis=1, keepdims=True)).T.astype(np.float32)
    best, middle = heights.max(axis=1), heights[:, np.abs(shifts).argmin()]
    noise = robust_std(steady[:, np.abs(across) > _FLANK * across[-1]])
    clear = (best > 2 * middle) & (best > 0.4 * nanmedian(best)) & (best - middle > 3 * noise)
    return ndimage.maximum_filter1d(np.abs(shifts[heights.argmax(axis=1)]) * clear, 3)


def _light_curve(
    chunks: np.ndarray, across: np.ndarray, centre: float, aperture: np.ndarray, section: MoffatProfile
) -> tuple[np.ndarray, float]:
    """The flux per pixel of length in each chunk, and the error of its mean."""
    model = section(across)
    fine = np.linspace(-20, 20, 801) * section.fwhm
    area = np.trapezoid(section(fine), fine)
    # The flanks hold a little of the trail, and the aperture misses a little: the model gives both.
    seen = _above_sky(model[None], across + centre)[0] * aperture
    covered = ~np.isnan(chunks) @ seen
    light = area * (nan_to_zero(chunks) @ aperture) / np.where(covered > 0.5 * seen.sum(), covered, np.nan)
    good = ~np.isnan(light)
    if good.sum() < 2:
        return np.zeros(len(light)), np.inf
    light = np.interp(np.arange(len(light)), np.flatnonzero(good), light[good])
    error = _error_of_mean(light[good])
    noise = error * np.sqrt(good.sum())
    # A star on the track, or in a flank, shows in one or two chunks only.
    smooth = ndimage.median_filter(light, 5, mode="mirror")
    light = np.where(np.abs(light - smooth) > 3 * noise + 0.1 * np.abs(smooth), smooth, light)
    unseen = abs(1 - seen.sum() * (across[1] - across[0]) / area) + _SHAPE_ERROR
    return light, max(float(np.hypot(error, 0.5 * unseen * light.mean())), 1e-6)


def _error_of_mean(values: np.ndarray) -> float:
    """From the steps between neighbours, so that a trail's own slow changes don't count as noise."""
    return 1.1 * robust_std(np.diff(values)) / np.sqrt(2 * len(values))
