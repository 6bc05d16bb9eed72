"""Find the stars by which a frame is aligned and weighed, whether they are sharp or defocused."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from astropy.wcs import WCS
from scipy.spatial import KDTree

from trailmask.imaging import BinnedImage, Pyramid, is_inside, nanmedian, robust_std
from trailmask.series._stamps import FWHM_PER_SIGMA, Measurements, measure_stars

_MAX_STARS = 800  # enough for the distortion of a fisheye lens
_CELLS = 6  # on each side; each gets its turn, so that a lit foreground can't crowd the stars out
_MAX_UNBINNED = 9e6  # pixels; a larger frame has stars to spare, and is searched binned
_MIN_SNR = 5.0  # noise makes about one such peak in a megapixel
_MAX_CURVATURE_RATIO = 8.0  # across a peak over along it; more is a trail, a column or an edge
_RIDGE_RADIUS = 2.0  # FWHM; there a star has next to no light left
_RIDGE_DIRECTIONS = 16  # so that one of them stays on any line
_MAX_RIDGE_HEIGHT = 0.5  # of a peak, on both sides of it
_MIN_FWHM = 2.0  # binned pixels, of the matched filter
_MAX_FWHM = 5.0  # binned pixels; wider stars are searched for at a coarser binning
_SIZED_SOURCES = 300  # the largest, which vote on the stars' size
_MAX_AXIS_RATIO = 1.6  # of a source that may vote
_SIZE_TOLERANCE = 0.2  # in the logarithm, among sources of one size
_SATURATED_FRACTION = 0.8  # of the highest peak, above which a star may be saturated
_WIDTH_STARS = 50  # the brightest unsaturated ones, which give the frame's FWHM
_MIN_CONTRAST = 3.0  # a star's S/N against the scatter around it
_MIN_NOISE_FRACTION = 0.3  # of the frame's noise; blending the colours leaves 0.375
_MAX_PEAK_OFFSET = 2.0  # pixels, from a binned pixel's centre to a sharp star in it
_SAMPLED_ROWS = 64  # enough to tell whether the sky is flat
_BORDER = 3  # binned pixels
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


@dataclass(frozen=True, eq=False)
class StarField:
    """The stars of a frame, brightest first. Lengths are in its pixels, and fluxes in its unit.

    Attributes
    ----------
    shape : tuple of int
        The frame's rows and columns.
    stars : (N, 2) `~numpy.ndarray`
        The positions, as (x, y).
    fluxes, flux_errors, fwhms : (N,) `~numpy.ndarray`
        The fluxes and widths are NaN for stars that may be saturated, or have bad pixels.
    fwhm : float
        The typical width. Without stars it is a guess.
    noise : float
        The standard deviation of a pixel of sky.
    is_sky_clipped : bool
        Whether the sky is mostly one value, as in a dark JPEG, so that ``noise`` is only a guess.
    is_bayer : bool
        Whether the pixels show the pattern of a colour filter array.
    wcs : `~astropy.wcs.WCS` or None
        The frame's celestial WCS.
    """

    shape: tuple[int, int]
    stars: np.ndarray
    fluxes: np.ndarray
    flux_errors: np.ndarray
    fwhms: np.ndarray
    fwhm: float
    noise: float
    is_sky_clipped: bool
    is_bayer: bool
    wcs: WCS | None

    def __len__(self) -> int:
        return len(self.stars)

    def select(self, index: np.ndarray) -> StarField:
        """Return the field with only the stars that a boolean or integer array picks."""
        return replace(
            self,
            stars=self.stars[index],
            fluxes=self.fluxes[index],
            flux_errors=self.flux_errors[index],
            fwhms=self.fwhms[index],
        )

    def is_near(self, positions: np.ndarray, radius: float) -> np.ndarray:
        """Return which stars lie within `radius` pixels of any of the (N, 2) positions."""
        return KDTree(positions).query(self.stars)[0] < radius


def find_star_field(grey: np.ndarray, wcs: WCS | None, *, is_bayer: bool = False) -> StarField:
    """Find and measure a frame's stars.

    Parameters
    ----------
    grey : (rows, columns) `~numpy.ndarray` of float32
        The frame, with NaN for bad pixels.
    wcs : `~astropy.wcs.WCS` or None
        Its world coordinates.
    is_bayer : bool, optional
        Whether the frame is known to be undebayered. Otherwise its pixels decide.
    """
    pyramid = Pyramid(grey)
    is_bayer = is_bayer or pyramid.is_bayer
    level = pyramid[2 if is_bayer or grey.size > _MAX_UNBINNED else 1]
    noise = float(np.median(level.background_rms)) * level.factor
    snr_image = _remove_hot_pixels(level.snr_image)
    fwhm = _estimate_size(snr_image) * level.factor
    coarser = pyramid.level_for(2 * fwhm / _MAX_FWHM)
    if coarser.factor > level.factor:
        snr_image = _bin_by(snr_image, coarser.factor // level.factor)
        level = coarser
    peaks = level.to_frame(_find_peaks(snr_image, fwhm=max(fwhm / level.factor, _MIN_FWHM)))

    # Large stars are measured on binned pixels, so that their stamps stay small.
    measuring = pyramid[max(level.factor // 2, 1)]
    found = _measure(measuring, peaks, fwhm=fwhm, noise=noise, is_bayer=is_bayer)
    fwhm = _find_typical_width(found, default=fwhm)
    found = _measure(measuring, found.positions, fwhm=fwhm, noise=noise, is_bayer=is_bayer)
    duplicates = KDTree(found.positions).query_pairs(fwhm / 2, output_type="ndarray")[:, 1]
    found = found.select(np.delete(np.arange(len(found.positions)), duplicates))
    return StarField(
        shape=grey.shape,
        stars=found.positions,
        fluxes=found.fluxes,
        flux_errors=found.flux_errors,
        fwhms=found.fwhms,
        fwhm=_find_typical_width(found, default=fwhm),
        noise=noise,
        is_sky_clipped=_is_mostly_flat(grey),
        is_bayer=is_bayer,
        wcs=None if wcs is None else wcs.celestial,
    )


def _is_mostly_flat(grey: np.ndarray) -> bool:
    rows = grey[:: 1 + len(grey) // _SAMPLED_ROWS]
    return bool(np.count_nonzero(rows[:, 2:] == rows[:, :-2]) > rows.size / 2)


def _remove_hot_pixels(image: np.ndarray) -> np.ndarray:
    """Lower each pixel to its highest neighbour. A median would take undersampled stars too."""
    return np.minimum(image, cv2.dilate(image, _NEIGHBOURS))


def _bin_by(image: np.ndarray, factor: int) -> np.ndarray:
    rows, columns = (size // factor for size in image.shape)
    return cv2.resize(
        image[: rows * factor, : columns * factor], (columns, rows), interpolation=cv2.INTER_AREA
    )


def _smooth(snr_image: np.ndarray, fwhm: float) -> np.ndarray:
    """The image through a matched filter, in units of its new noise."""
    sigma = fwhm / FWHM_PER_SIGMA
    smooth = cv2.GaussianBlur(snr_image, (0, 0), sigma)
    step = 1 + int(np.sqrt(smooth.size) / 200)
    white_noise = 1 / (2 * np.sqrt(np.pi) * sigma)
    # Crowded stars would pass for noise, so only the values below the background count.
    samples = smooth[::step, ::step].ravel()
    centre = nanmedian(samples)
    below = samples[samples <= centre] - centre
    smooth -= centre
    smooth /= max(robust_std(np.concatenate([below, -below])), white_noise / 2)
    return smooth


def _estimate_size(snr_image: np.ndarray) -> float:
    """The commonest diameter of the bright, round sources. A ring counts as one source, unlike its peaks."""
    smooth = _smooth(snr_image, _MIN_FWHM)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((smooth > _MIN_SNR).view(np.uint8))
    largest = 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA])[:_SIZED_SOURCES]
    sizes = []
    votes = []
    for label in largest:
        left, top, width, height, _ = boxes[label]
        box = np.s_[top : top + height, left : left + width]
        light = np.where(labels[box] == label, smooth[box], 0)
        above_half = np.argwhere(light > light.max() / 2)
        minor, major = np.linalg.eigvalsh(np.cov(above_half.T, bias=True) + np.eye(2) / 12)
        if major < _MAX_AXIS_RATIO**2 * minor:
            sizes.append(4 * (minor * major) ** 0.25)  # the diameter of a disc with these moments
            # Bright sources count for more, but the Moon or a lamp must not outvote the stars.
            votes.append(np.log(light.sum()) ** 2)
    if not sizes:
        return _MIN_FWHM
    log_sizes = np.log(sizes)
    is_alike = np.abs(log_sizes - log_sizes[:, None]) < _SIZE_TOLERANCE
    commonest = is_alike[np.argmax(is_alike @ np.array(votes))]
    return float(np.exp(np.median(log_sizes[commonest])))


def _find_peaks(snr_image: np.ndarray, *, fwhm: float) -> np.ndarray:
    """The positions of star-like peaks, strongest first."""
    smooth = _smooth(snr_image, fwhm)
    side = 2 * round(fwhm / 2) + 1
    is_peak = (smooth == cv2.dilate(smooth, np.ones((side, side), np.uint8))) & (smooth > _MIN_SNR)
    peaks = np.column_stack(np.unravel_index(np.flatnonzero(is_peak), smooth.shape)[::-1])
    inner_shape = tuple(size - 2 * _BORDER for size in smooth.shape)
    x, y = peaks[is_inside(peaks - _BORDER, inner_shape)].T

    # The test of the Hessian matrix by Lowe (2004).
    xx = 2 * smooth[y, x] - smooth[y, x - 1] - smooth[y, x + 1]
    yy = 2 * smooth[y, x] - smooth[y - 1, x] - smooth[y + 1, x]
    xy = (smooth[y - 1, x + 1] + smooth[y + 1, x - 1] - smooth[y - 1, x - 1] - smooth[y + 1, x + 1]) / 4
    max_ratio = (_MAX_CURVATURE_RATIO + 1) ** 2 / _MAX_CURVATURE_RATIO
    is_round = (xx + yy) ** 2 < max_ratio * (xx * yy - xy**2)
    order = np.argsort(-smooth[y, x], kind="stable")
    peaks = np.column_stack([x, y])[order[is_round[order]]]
    peaks = peaks[~_is_on_ridge(smooth, peaks, fwhm=fwhm)]
    return peaks[_spread_over_cells(peaks, smooth.shape)].astype(float)


def _is_on_ridge(smooth: np.ndarray, peaks: np.ndarray, *, fwhm: float) -> np.ndarray:
    """Noise makes round bumps on a trail, but its light goes on to both sides of them."""
    angles = np.linspace(0, np.pi, _RIDGE_DIRECTIONS, endpoint=False)
    steps = np.rint(_RIDGE_RADIUS * fwhm * np.column_stack([np.cos(angles), np.sin(angles)])).astype(int)
    last_pixel = np.array(smooth.shape[::-1]) - 1
    sides = []
    for offsets in (steps, -steps):
        x, y = (peaks[:, None] + offsets).clip(0, last_pixel).T
        sides.append(smooth[y, x])
    ridge = np.minimum(*sides).max(axis=0)
    surroundings = np.minimum(*sides).min(axis=0).clip(min=0)
    peak = smooth[peaks[:, 1], peaks[:, 0]]
    return ridge - surroundings > _MAX_RIDGE_HEIGHT * (peak - surroundings)


def _spread_over_cells(peaks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The indices of the first peaks of every cell, in their order."""
    columns, rows = (peaks * _CELLS // shape[::-1]).T
    cells = rows * _CELLS + columns
    ranks = np.empty(len(peaks), int)
    for cell in np.unique(cells):
        ranks[cells == cell] = np.arange(np.count_nonzero(cells == cell))
    return np.sort(np.argsort(ranks, kind="stable")[:_MAX_STARS])


def _measure(
    level: BinnedImage, peaks: np.ndarray, *, fwhm: float, noise: float, is_bayer: bool
) -> Measurements:
    """Measure at one binning, and give the peaks that are stars, for the frame's pixels, brightest first."""
    factor = level.factor
    starts = level.from_frame(peaks)
    found = measure_stars(
        level.pixels,
        starts,
        fwhm=fwhm / factor,
        min_noise=_MIN_NOISE_FRACTION * noise / factor,
        is_bayer=is_bayer and factor == 1,
    )
    # A centroid that runs away from its peak has found a neighbour, or nothing.
    stays = np.hypot(*(found.positions - starts).T) < max(fwhm / factor / 2, _MAX_PEAK_OFFSET)
    # A twig or a rivet doesn't stand out from its surroundings as a star does.
    found = found.select(stays & (found.snrs > _MIN_CONTRAST))
    found = found.select(np.argsort(-found.snrs, kind="stable"))

    # A few stars are better than none, saturated or not.
    is_saturated = found.peaks > _SATURATED_FRACTION * np.fmax.reduce(found.peaks, initial=-np.inf)
    if np.count_nonzero(~is_saturated) < 3:
        is_saturated[:] = False
    return found._replace(
        positions=level.to_frame(found.positions),
        fwhms=np.where(is_saturated, np.nan, found.fwhms * factor),
        fluxes=np.where(is_saturated, np.nan, found.fluxes * factor**2),
        flux_errors=found.flux_errors * factor**2,
    )


def _find_typical_width(found: Measurements, *, default: float) -> float:
    fwhms = found.fwhms[np.isfinite(found.fwhms)]
    # Half of a short list is faint, and mostly noise.
    brightest = fwhms[: min(_WIDTH_STARS, (len(fwhms) + 1) // 2)]
    return float(np.median(brightest)) if len(brightest) else default
