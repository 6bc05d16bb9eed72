"""Judge a trail's model by its residuals, stretch by stretch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from astropy.stats import gaussian_sigma_to_fwhm
from scipy import ndimage, special

from trailmask.imaging import Band, nan_to_zero
from trailmask.masking._straighten import PIXEL_VARIANCE, ResidualMap
from trailmask.masking._trail_model import TrailModel, fit_noise_variance

# A residual counts when it passes both of these.
_MIN_SNR = 5.0  # of a star-sized box; a long trail in three colours has some 50,000 of them
_MIN_RESIDUAL = 1.0  # sigma per pixel
_MIN_FWHM = 2.0  # pixels; the shape of anything narrower is that of the pixels
_ISOPHOTE_SNR = 3.0  # of a star-sized box, at the outline of a source
_MAX_ROUGHNESS = 10.0  # a box's excess chi-squared over the root of its area; noise scatters by 1.1
_MAX_MODEL_ERROR = 1.0  # sigma per pixel, as a standard error
_MAX_GAP = 20  # FWHM; however steady a trail is elsewhere, it may change in a longer one
_RIDGE_LENGTH = 9.0  # FWHM; a star is not so long while it is still narrow
_RIDGE_SNR = 1.5  # of a box over its sides; one box of noise in twenty passes it
_RIDGE_FILLING = 0.7  # the fraction of the boxes along a ridge that must pass it
_TRAIL_EDGE = 1.5  # FWHM from the centre line, where a trail has next to no light
_MAX_ELONGATION = 1.4  # a source's length along the track over its width, beyond which it is no star
_WIDTH_TOLERANCE = 2.0  # factor by which a flare may seem wider or narrower than its trail
_ON_TRACK = 0.17  # FWHM; a glint lies this near the centre line, and few stars do
_FLASH_PROBABILITY = 1e-3  # that stars would crowd the centre line as the sources do


class _Sources(NamedTuple):
    """What is left above the sky. Each array has a value per source, and all are in pixels."""

    start: np.ndarray  # along the track
    stop: np.ndarray
    fwhm_along: np.ndarray
    fwhm_across: np.ndarray
    offset: np.ndarray  # of the centroid from the centre line
    gap: np.ndarray  # between the outline and the centre line


def find_failed_stretches(
    model: TrailModel, band: Band, half_width: float, fwhm: float, max_photon_variance: float
) -> np.ndarray:
    """Find where subtracting a model would take too much, leave some of the trail, or be a guess.

    Parameters
    ----------
    model : `TrailModel`
        The fit in one colour.
    band, half_width, fwhm
        As they were given to `fit_trail`.
    max_photon_variance : float
        The most variance that one unit of light can bring, both in units of the sky's noise.

    Returns
    -------
    `~numpy.ndarray`
        As (stretch, 2): where each starts and stops along the track, in pixels. They may overlap.
    """
    fwhm = max(fwhm, _MIN_FWHM)
    variance = _measure_pixel_variance(model, band, max_photon_variance)
    deviation = nan_to_zero(model.residual / np.sqrt(variance))
    straight = ResidualMap(band, ~np.isnan(model.residual), half_width, fwhm)
    significance = straight.measure_significance(deviation)
    root_counts = np.sqrt(straight.counts)
    is_large = np.abs(significance) > _MIN_RESIDUAL * root_counts
    scatter = straight.measure_scatter(significance)
    significance /= scatter

    # Nothing in the sky is darker than the sky, so a hole shows a wrong model of the trail or of the sky.
    # It is harmless only at distances from the track where the trail has next to no light.
    is_lit = straight.measure_significance(model.light) > _MIN_RESIDUAL * root_counts
    is_near_light = ndimage.binary_dilation(is_lit.any(axis=0), iterations=2)
    holes = is_large & is_near_light & (significance < -_MIN_SNR)

    # Interlacing, compression and undersampling leave errors that cancel in a sum. Stars are never
    # negative, and the negative half of noise has a mean square of 1/2.
    excess_power = straight.sum_boxes(deviation.clip(max=0) ** 2) - straight.counts / 2
    rough = is_lit & (excess_power > _MAX_ROUGHNESS * scatter * root_counts)

    ridges = _find_ridges(straight, significance) & (np.abs(straight.across) < half_width)
    troughs = _find_ridges(straight, -significance) & is_lit
    failed_rows = (holes | rough | ridges | troughs).any(axis=1) | _find_guesses(
        straight, model, variance, fwhm
    )
    stretches = straight.locate_boxes(failed_rows)

    labels, _ = ndimage.label(significance > _ISOPHOTE_SNR, structure=np.ones((3, 3)))
    numbers = np.unique(labels[is_large & (significance > _MIN_SNR)])
    # Stars further out would only blend with those on the track.
    pixel_labels = straight.read_box_labels(labels) * (np.abs(model.offset) < _TRAIL_EDGE * fwhm)
    sources = _measure_sources(pixel_labels, numbers, model, band)
    glints = np.column_stack([sources.start, sources.stop])[_identify_glints(sources, fwhm)]
    return np.concatenate([stretches, glints])


def _find_guesses(straight: ResidualMap, model: TrailModel, variance: np.ndarray, fwhm: float) -> np.ndarray:
    """The rows of the map in which the model, interpolated under stars or bad pixels, is too uncertain."""
    is_uncertain = model.model_variance > _MAX_MODEL_ERROR**2 * variance
    measures_trail = model.is_fitted & (np.abs(model.offset) < fwhm)
    is_gap = ~straight.sum_cells(measures_trail).any(axis=1)
    window = straight.count_cells(_MAX_GAP)
    is_long_gap = ndimage.binary_opening(is_gap, structure=np.ones(window))
    return straight.sum_cells(is_uncertain).any(axis=1) | is_long_gap


def _measure_pixel_variance(model: TrailModel, band: Band, max_photon_variance: float) -> np.ndarray:
    """The variance from noise alone. That of the fit also holds whatever the model fails to follow."""
    # Neighbours along the track have the same error of the model, and it cancels in their difference.
    lanes = np.rint(band.across / 2)  # two pixels wide, to hold every colour of a mosaic
    order = np.lexsort((band.along, lanes))
    order = order[model.is_fitted[order]]
    differences = np.diff(model.residual[order]) / np.sqrt(2)
    light = model.light[order[1:]]
    variance = fit_noise_variance(differences, light, used=np.ones(len(light), bool))
    # Noise that is tied between pixels lowers the differences, but on the trail and in the sky alike.
    gain = np.ptp(variance) / variance.min() / max(light.max(), 1)
    gain = min(gain, max_photon_variance)
    sky_variance = model.noise_variance.min()
    return np.minimum(sky_variance * (1 + gain * model.light.clip(min=0)), model.noise_variance)


def _find_ridges(straight: ResidualMap, significance: np.ndarray) -> np.ndarray:
    """The boxes in which a line of light is left along the track, about as narrow as the trail."""
    # Galaxies and the halos of bright stars are wide, and light the two sides more than half as much.
    step = straight.count_cells(_TRAIL_EDGE)
    padded = np.pad(significance, ((0, 0), (step, step)))
    sides = padded[:, : -2 * step] + padded[:, 2 * step :]
    height = significance - sides.clip(min=0)
    window = straight.count_cells(_RIDGE_LENGTH)
    is_high = (height > _RIDGE_SNR).astype(np.float32)
    is_middle = ndimage.uniform_filter1d(is_high, window, axis=0) > _RIDGE_FILLING
    return ndimage.maximum_filter1d(is_middle, window, axis=0)


def _measure_sources(labels: np.ndarray, numbers: np.ndarray, model: TrailModel, band: Band) -> _Sources:
    """Measure the sources that have the given numbers. There is a label for each pixel."""
    inside = np.flatnonzero(np.isin(labels, numbers) & (model.residual > 0))
    members = ndimage.value_indices(labels[inside]) if inside.size else {}
    measures = []
    for indices in members.values():
        pixels = inside[indices]
        along, offsets = band.along[pixels], model.offset[pixels]
        # Squared weights favour the bright middle, where the outline and the noise matter least.
        weights = model.residual[pixels].astype(float) ** 2
        covariance = np.cov(along, offsets, aweights=weights, bias=True)
        # Squaring a Gaussian halves its variance.
        fwhm_along, fwhm_across = gaussian_sigma_to_fwhm * np.sqrt(2 * np.diag(covariance) + PIXEL_VARIANCE)
        measures.append(
            _Sources(
                start=along.min(),
                stop=along.max(),
                fwhm_along=fwhm_along,
                fwhm_across=fwhm_across,
                offset=np.average(offsets, weights=weights),
                gap=np.abs(offsets).min(),
            )
        )
    return _Sources(*np.reshape(measures, (-1, len(_Sources._fields))).T)


def _identify_glints(sources: _Sources, fwhm: float) -> np.ndarray:
    """Which sources may be light of the trail that the model has missed, rather than stars."""
    distance = np.abs(sources.offset)
    # One round glint can't be told from a star, but stars don't line up on the track.
    on_track_count = np.count_nonzero(distance < _ON_TRACK * fwhm)
    # The centroids of stars beyond the edge, of which only a part is measured, lie between 1 FWHM and it.
    nearby_count = np.count_nonzero(distance < fwhm)
    if special.bdtrc(on_track_count - 1, nearby_count, _ON_TRACK) < _FLASH_PROBABILITY:
        # Then a star that touches the track may be blended with a glint.
        return sources.gap < fwhm / 3
    # A flare is as wide as its trail. Galaxies are wider, and the stars under a defocused trail narrower.
    width_ratio = sources.fwhm_across / fwhm
    has_trail_width = (width_ratio > 1 / _WIDTH_TOLERANCE) & (width_ratio < _WIDTH_TOLERANCE)
    is_elongated = sources.fwhm_along > _MAX_ELONGATION * sources.fwhm_across
    return has_trail_width & is_elongated & (distance < fwhm / 2)
