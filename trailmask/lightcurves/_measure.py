"""Aperture photometry of a few stars in one frame, with its trails subtracted where that is safe."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.nddata import CCDData, StdDevUncertainty
from astropy.stats import sigma_clip
from photutils.aperture import CircularAperture

from trailmask.core import COUNT_CARD, colour_planes, flagged_pixels, grey_pixels, on_any_plane
from trailmask.imaging import nanmedian
from trailmask.io import get_number
from trailmask.masking import TrailFinder, subtract_trails
from trailmask.series import measure_stars

_MAX_CENTROID_SHIFT = 0.5  # FWHM; a centroid that goes further has been drawn off by something else
_MIN_CENTROID_SNR = 20.0  # a fainter star's place is better known from the other stars
_MAX_FILLED_FRACTION = 0.15  # of an aperture; enough for a bad column, and too little for a trail
_MIN_SKY_PIXELS = 20  # of each colour
_SKY_CLIP = 3.0  # standard deviations
_SATURATED_FRACTION = 0.98  # of the full scale
_MAX_HEADER_GAIN = 20.0  # electrons per adu; a higher GAIN is a camera's setting


class Apertures(NamedTuple):
    """Radii in pixels."""

    radius: float
    inner: float
    outer: float


class StarFlux(NamedTuple):
    """One star in one frame. The flux is NaN if it can't be measured."""

    x: float = np.nan
    y: float = np.nan
    flux: float = np.nan
    variance: float = np.nan
    sky: float = np.nan
    trail: bool = False  # in the aperture or the annulus


class FramePhotometer:
    """Measures stars in the mean of a frame's colours.

    Parameters
    ----------
    ccd : `~astropy.nddata.CCDData`
        The frame, which is not changed.
    finder : `~trailmask.masking.TrailFinder`
        Searches it.
    gain : float or None
        Electrons for each unit of its values, for a frame with no uncertainty.
    is_bayer : bool
        Whether it is undebayered, so that each colour has a sky of its own.
    """

    def __init__(self, ccd: CCDData, finder: TrailFinder, *, gain: float | None, is_bayer: bool) -> None:
        self._is_bayer = is_bayer
        self._gain = gain or _find_gain(ccd)
        self._has_uncertainty = ccd.uncertainty is not None
        self._is_saturated = on_any_plane(ccd.data >= _find_saturation(ccd))
        has_lost_flags = flagged_pixels(ccd) is None and COUNT_CARD in ccd.meta
        if not has_lost_flags and ccd.meta.get(COUNT_CARD) != 0:
            ccd = subtract_trails(ccd, model=finder.model, provider=finder.provider, threads=finder.threads)
        self._image = grey_pixels(ccd.data, ccd.mask)

        flagged = flagged_pixels(ccd)
        if flagged is None:
            # With no bits left, any masked pixel may be the trail's.
            self._on_trail = np.isnan(self._image) & bool(ccd.meta.get(COUNT_CARD))
        else:
            self._on_trail = on_any_plane(flagged)
        self._variance = None
        if ccd.uncertainty is not None:
            sigma = ccd.uncertainty.represent_as(StdDevUncertainty).quantity.to_value(ccd.unit)
            self._variance = grey_pixels(sigma**2) / len(colour_planes(sigma))

    def measure(self, positions: np.ndarray, apertures: Apertures, *, fwhm: float) -> list[StarFlux]:
        """Measure the stars near (N, 2) positions (x, y), which are `fwhm` pixels wide."""
        found = measure_stars(self._image, positions, fwhm=fwhm, is_bayer=self._is_bayer)
        is_centred = np.hypot(*(found.positions - positions).T) < max(_MAX_CENTROID_SHIFT * fwhm, 1)
        is_centred &= (found.snrs > _MIN_CENTROID_SNR) & np.isfinite(found.fluxes)
        centres = np.where(is_centred[:, None], found.positions, positions)
        return [self._measure_star(x, y, apertures) for x, y in centres]

    def _measure_star(self, x: float, y: float, apertures: Apertures) -> StarFlux:
        height, width = self._image.shape
        if min(x + 0.5, y + 0.5, width - 0.5 - x, height - 0.5 - y) < apertures.radius:
            return StarFlux(x, y)
        footprint = CircularAperture((x, y), apertures.outer).to_mask(method="center")
        box, _ = footprint.get_overlap_slices(self._image.shape)
        weights = CircularAperture((x - box[1].start, y - box[0].start), apertures.radius).to_mask()
        pixels = self._image[box].astype(float)
        weights = weights.to_image(pixels.shape)
        rows, columns = np.mgrid[box]
        radii = np.hypot(columns - x, rows - y)
        in_annulus = (radii >= apertures.inner) & (radii <= apertures.outer)
        inside = weights > 0
        on_trail = self._on_trail[box]
        unmeasured = StarFlux(x, y, trail=bool(on_trail[inside | in_annulus].any()))

        colours = 2 * (rows % 2) + columns % 2 if self._is_bayer else np.zeros_like(rows)
        sky = _measure_sky(pixels, colours, in_annulus, on_trail)
        is_missing = inside & np.isnan(pixels)
        if (
            sky is None
            or self._is_saturated[box][inside].any()
            or on_trail[is_missing].any()
            or weights[is_missing].sum() > _MAX_FILLED_FRACTION * weights.sum()
        ):
            return unmeasured
        light = pixels - sky.levels
        _fill_from_profile(light, radii, is_missing)
        flux = float((weights * light)[inside].sum())

        sky_level = float(sky.levels.mean())
        variances = np.full(pixels.shape, sky.variance)
        if self._variance is not None and self._has_uncertainty:
            variances = np.where(np.isfinite(self._variance[box]), self._variance[box], variances)
        elif self._variance is not None:
            variances[on_trail] = np.fmax(self._variance[box][on_trail], sky.variance)
        variance = float(
            (weights * variances)[inside].sum() + weights.sum() ** 2 * sky.variance / sky.n_pixels
        )
        if not self._has_uncertainty:
            # With no gain to go by, the sky's noise is taken for photon noise.
            variance_per_unit = 1 / self._gain if self._gain else sky.variance / max(sky_level, sky.variance)
            variance += max(flux, 0) * variance_per_unit
        return unmeasured._replace(flux=flux, variance=variance, sky=sky_level)


class _Sky(NamedTuple):
    levels: np.ndarray  # for each pixel
    variance: float  # of one pixel
    n_pixels: int


def _measure_sky(
    pixels: np.ndarray, colours: np.ndarray, in_annulus: np.ndarray, on_trail: np.ndarray
) -> _Sky | None:
    """The sigma-clipped mean of each colour in the annulus, away from trails if enough of it is."""
    usable = in_annulus & ~np.isnan(pixels)
    if np.count_nonzero(usable & ~on_trail) > np.count_nonzero(usable) / 2:
        usable &= ~on_trail
    levels = np.empty(pixels.shape)
    residuals = []
    for colour in np.unique(colours):
        samples = pixels[usable & (colours == colour)]
        if len(samples) < _MIN_SKY_PIXELS:
            return None
        samples = sigma_clip(samples, sigma=_SKY_CLIP, masked=False)
        levels[colours == colour] = samples.mean()
        residuals.append(samples - samples.mean())
    pooled = np.concatenate(residuals)
    return _Sky(levels, max(float(pooled.var()), np.finfo(float).tiny), len(pooled))


def _fill_from_profile(light: np.ndarray, radii: np.ndarray, is_missing: np.ndarray) -> None:
    """Give each missing pixel the median of the few good ones at the most similar distance from the star."""
    is_good = ~np.isnan(light)
    similar = np.argsort(np.abs(radii[is_missing][:, None] - radii[is_good]), axis=1)[:, :3]
    light[is_missing] = nanmedian(light[is_good][similar])


def _find_gain(ccd: CCDData) -> float | None:
    if ccd.unit in (u.electron, u.photon):
        return 1.0
    gain = get_number(ccd.meta, "EGAIN", "GAIN")
    return gain if gain and ccd.unit == u.adu and 0 < gain < _MAX_HEADER_GAIN else None


def _find_saturation(ccd: CCDData) -> float:
    full_scale = np.iinfo(ccd.dtype).max if ccd.dtype.kind in "iu" else np.inf
    return _SATURATED_FRACTION * min(get_number(ccd.meta, "SATURATE") or np.inf, full_scale)
