"""Centroids, widths and aperture sums of many stars at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.imaging import MAD_TO_STD, debayer, gaussian, nan_to_zero, nanmedian

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
_APERTURE_RADIUS = 2.0  # FWHM; holds the same fraction of a star's light in any seeing
_SKY_RADIUS = 3.0  # FWHM; the sky is measured between the aperture and this
_MIN_FWHM = 2.0  # pixels, for apertures and windows; narrower ones are undersampled
_CENTROID_ITERATIONS = 6  # Newton's method needs three from a pixel away
_MAX_FILLING = 0.8  # of the window's variance; a source that fills more of it has no measurable width
_BAYER_BLUR = 0.5  # square pixels that blending the colours adds to a star's variance


class Measurements(NamedTuple):
    """One value for each star; NaN where it can't be measured."""

    positions: np.ndarray  # (star, xy)
    fwhms: np.ndarray  # pixels
    fluxes: np.ndarray  # in the image's unit
    flux_errors: np.ndarray  # from the sky's noise alone
    peaks: np.ndarray  # the highest pixel, with the sky
    snrs: np.ndarray  # of the light in the window, against the scatter of the pixels around it

    def select(self, index: np.ndarray) -> Measurements:
        """Return the stars that a boolean or integer array picks."""
        return Measurements(*(values[index] for values in self))


def measure_stars(
    image: np.ndarray, positions: np.ndarray, *, fwhm: float, min_noise: float = 0, is_bayer: bool = False
) -> Measurements:
    """Measure stars through a Gaussian window, as SExtractor's ``XWIN_IMAGE`` does (Bertin & Arnouts 1996).

    Parameters
    ----------
    image : (rows, columns) `~numpy.ndarray` of float32
        With NaN for bad pixels.
    positions : (N, 2) `~numpy.ndarray`
        Where to start, as (x, y).
    fwhm : float
        Roughly the stars' width in pixels, which sets the window and the aperture.
    min_noise : float, optional
        The noise of a pixel is never taken for less, as it would be where values are clipped.
    is_bayer : bool, optional
        Whether the image is undebayered.
    """
    fwhm = max(fwhm, _MIN_FWHM)
    radius = int(np.ceil(_SKY_RADIUS * fwhm))
    origins = np.rint(positions).astype(int)
    stamps = _cut_stamps(image, origins, radius + 1)
    if is_bayer and len(stamps):
        stamps = debayer(stamps.reshape(-1, stamps.shape[2]), None).reshape(stamps.shape)
    stamps = stamps[:, 1:-1, 1:-1]

    steps = np.arange(-radius, radius + 1, dtype=np.float32)
    radii = np.hypot(steps, steps[:, None])
    in_aperture = radii <= _APERTURE_RADIUS * fwhm
    sky_pixels = stamps[:, ~in_aperture & (radii <= radius)]
    sky = nanmedian(sky_pixels)
    noise = np.maximum(MAD_TO_STD * nanmedian(np.abs(sky_pixels - sky[:, None])), min_noise)
    core = stamps[:, radii <= fwhm]
    light = nan_to_zero(stamps - sky[:, None, None])

    window_variance = (fwhm / FWHM_PER_SIGMA) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        window = gaussian(radii, fwhm)
        snrs = np.einsum("syx,yx->s", light, window) / (noise * np.linalg.norm(window))
        offsets, filling = _find_centroids(light, steps, window_variance)
        filling = np.where((filling > 0) & (filling < _MAX_FILLING), filling, np.nan)
        variances = window_variance * filling / (1 - filling)
        if is_bayer:
            variances = np.maximum(variances - _BAYER_BLUR, variances / 4)
    # A bad pixel in the core spoils the flux, but hardly the position.
    fluxes = np.where(np.isnan(core).any(axis=1), np.nan, light[:, in_aperture].sum(axis=1))
    return Measurements(
        positions=origins + offsets,
        fwhms=FWHM_PER_SIGMA * np.sqrt(variances),
        fluxes=fluxes,
        flux_errors=noise * np.sqrt(in_aperture.sum()),
        peaks=np.fmax.reduce(core, axis=1),
        snrs=snrs,
    )


def _cut_stamps(image: np.ndarray, origins: np.ndarray, radius: int) -> np.ndarray:
    """Squares around whole-pixel positions, as (star, row, column), with NaN outside the image."""
    steps = np.arange(-radius, radius + 1)
    x = origins[:, 0, None, None] + steps
    y = origins[:, 1, None, None] + steps[:, None]
    height, width = image.shape
    stamps = image[y.clip(0, height - 1), x.clip(0, width - 1)]
    stamps[(x < 0) | (y < 0) | (x >= width) | (y >= height)] = np.nan
    return stamps


def _find_centroids(
    light: np.ndarray, steps: np.ndarray, window_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets from the stamps' centres, and the windowed light's variance over the window's own."""
    offsets = np.zeros((len(light), 2))
    for _ in range(_CENTROID_ITERATIONS):
        distances = steps - offsets[:, :, None]
        windows = np.exp(-(distances**2) / (2 * window_variance))
        along_x = np.einsum("sy,syx->sx", windows[:, 1], light)
        along_y = np.einsum("sx,syx->sy", windows[:, 0], light)
        profiles = np.stack([along_x, along_y], axis=1) * windows
        totals = profiles.sum(axis=2)
        profiles /= np.where(totals > 0, totals, np.nan)[:, :, None]
        means = (profiles * distances).sum(axis=2)
        filling = ((profiles * distances**2).sum(axis=2) - means**2) / window_variance
        offsets += means / (1 - filling.clip(0, _MAX_FILLING))
    return offsets, filling.mean(axis=1)
