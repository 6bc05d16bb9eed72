"""Judge a trail's model by its residuals, stretch by stretch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from trailmask.imaging import Band, nan_to_zero
from trailmask.masking._straighten import PIXEL_VARIANCE, ResidualMap
from trailmask.masking._trail_model import TrailModel, fit_noise_variance

# A residual counts when it passes both of these.
_MIN_SNR = 4.5  # of a star-sized box; noise passes it once in some 50,000 pixels of track
_MIN_RESIDUAL = 1.0  # sigma per pixel
_ISOPHOTE_SNR = 3.0  # of a star-sized box, at the outline of a source
_MAX_ROUGHNESS = 10.0  # excess chi-squared of a box over the root of its area; noise gives 1.1, with a long tail
_MAX_MODEL_ERROR = 1.0  # sigma per pixel, as a standard error
_RIDGE_LENGTH = 9.0  # FWHM; a star is not so long while it is still narrow
_RIDGE_SNR = 1.5  # of a box over its sides; one box of noise in twenty passes it
_RIDGE_FILLING = 0.7  # the fraction of the boxes along a ridge that must pass it
_RIDGE_SIDE = 1.5  # FWHM from the centre line, where a trail has next to no light
_MAX_ELONGATION = 1.4  # a source's length along the track over its width, beyond which it is no star
_ON_TRACK = 0.25  # FWHM; a glint lies this near the centre line, and few stars do
_FLASH_PROBABILITY = 1e-3  # that stars would crowd the centre line as the sources do
_NEIGHBOURS = np.ones((3, 3), bool)


class _Sources(NamedTuple):
    """What is left above the sky. Each array has a value per source, and all are in pixels."""

    start: np.ndarray  # along the track
    stop: np.ndarray
    breadth: np.ndarray  # across the track, between the same isophotes
    offset: np.ndarray  # of the centroid from the centre line
    elongation: np.ndarray  # the ratio of the rms sizes along and across the track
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
    variance = _measure_pixel_variance(model, band, max_photon_variance)
    deviation = nan_to_zero(model.residual / np.sqrt(variance))
    straight = ResidualMap(band, ~np.isnan(model.residual), half_width, fwhm)
    significance = straight.measure_significance(deviation)
    root_counts = np.sqrt(straight.counts)
    is_large = np.abs(significance) > _MIN_RESIDUAL * root_counts
    scatter = straight.measure_scatter(significance)
    significance /= scatter

    # Nothing in the sky is darker than the sky, so a hole shows a wrong model of the trail or of the sky.
    # It is harmless only where next to nothing is subtracted.
    is_lit = straight.measure_significance(model.light) > _MIN_RESIDUAL * root_counts
    is_near_light = ndimage.binary_dilation(is_lit, _NEIGHBOURS, iterations=2)
    holes = is_large & is_near_light & (significance < -_MIN_SNR)
    # Interlacing, compression and undersampling leave errors that cancel in a sum. Stars are never
    # negative, and the negative half of noise has a mean square of 1/2.
    excess_power = straight.sum_boxes(deviation.clip(max=0) ** 2) - straight.counts / 2
    rough = is_lit & (excess_power > _MAX_ROUGHNESS * scatter * root_counts)
    # Under stars and bad pixels the model is interpolated, which only a steady trail allows.
    guesses = straight.sum_cells(model.model_variance > _MAX_MODEL_ERROR**2 * variance) > 0
    ridges = _find_ridges(straight, significance, fwhm) & (np.abs(straight.across) < half_width)
    failed_rows = (holes | rough | guesses | ridges).any(axis=1)

    labels, _ = ndimage.label(significance > _ISOPHOTE_SNR, _NEIGHBOURS)
    numbers = np.unique(labels[is_large & (significance > _MIN_SNR)])
    sources = _measure_sources(straight.read_box_labels(labels), numbers, model, band)
    glints = np.column_stack([sources.start, sources.stop])[_identify_glints(sources, fwhm, half_width)]
    stretches = straight.along[failed_rows, None] + np.array([-1.5, 0.5]) * straight.cell_size
    return np.concatenate([stretches, glints])


def _measure_pixel_variance(model: TrailModel, band: Band, max_photon_variance: float) -> np.ndarray:
    """The variance from noise alone. That of the fit also holds whatever the model fails to follow."""
    # Neighbours along the track have the same error of the model, and it cancels in their difference.
    order = np.lexsort((band.along, np.rint(band.across / 2)))
    order = order[model.is_fitted[order]]
    differences = np.diff(model.residual[order]) / np.sqrt(2)
    light = model.light[order[1:]]
    variance = fit_noise_variance(differences, light, used=np.ones(len(light), bool))
    gain = np.ptp(variance) / variance.min() / max(light.max(), 1)
    gain = min(gain, max_photon_variance)
    sky_variance = model.noise_variance.min()
    return np.minimum(sky_variance * (1 + gain * model.light.clip(min=0)), model.noise_variance)


def _find_ridges(straight: ResidualMap, significance: np.ndarray, fwhm: float) -> np.ndarray:
    """The boxes in which a line of light is left along the track, about as narrow as the trail."""
    # Galaxies and the halos of bright stars are wide, and light the two sides more than half as much.
    step = max(round(_RIDGE_SIDE * fwhm / straight.cell_size), 2)
    padded = np.pad(significance, ((0, 0), (step, step)))
    sides = padded[:, : -2 * step] + padded[:, 2 * step :]
    height = significance - sides.clip(min=0)
    window = round(_RIDGE_LENGTH * max(fwhm / straight.cell_size, 2))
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
        along_variance, across_variance = np.diag(covariance) + PIXEL_VARIANCE
        measures.append(
            _Sources(
                start=along.min(),
                stop=along.max(),
                breadth=np.ptp(offsets),
                offset=np.average(offsets, weights=weights),
                elongation=np.sqrt(along_variance / across_variance),
                gap=np.abs(offsets).min(),
            )
        )
    return _Sources(*np.reshape(measures, (-1, len(_Sources._fields))).T)


def _identify_glints(sources: _Sources, fwhm: float, half_width: float) -> np.ndarray:
    """Which sources may be light of the trail that the model has missed, rather than stars."""
    distance = np.abs(sources.offset)
    # One round glint can't be told from a star, but stars don't line up on the track.
    on_track_count = np.count_nonzero(distance < _ON_TRACK * fwhm)
    nearby_count = np.count_nonzero(distance < half_width)
    chance = min(_ON_TRACK * fwhm / half_width, 1)
    if special.bdtrc(on_track_count - 1, nearby_count, chance) < _FLASH_PROBABILITY:
        # Then a star that touches the track may be blended with a glint.
        return sources.gap < _ON_TRACK * fwhm
    # The stars under a defocused trail are narrower than any of its own light can be.
    is_wide = sources.breadth > fwhm
    return is_wide & (distance < fwhm / 2) & (sources.elongation > _MAX_ELONGATION)
