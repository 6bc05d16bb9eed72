"""Judge a trail's model by its residuals, stretch by stretch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from trailmask.imaging import Band
from trailmask.masking._straighten import StraightMap
from trailmask.masking._trail_model import TrailModel, fit_noise_variance

# A residual counts when it passes both of these.
_MIN_SNR = 4.5  # of a star-sized box; noise passes it once in some 50,000 pixels of track
_MIN_RESIDUAL = 1.0  # sigma per pixel
_ISOPHOTE_SNR = 3.0  # of a star-sized box, at the outline of a source
_MAX_MODEL_ERROR = 1.0  # sigma per pixel, as a standard error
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


def find_failed_stretches(model: TrailModel, band: Band, half_width: float, fwhm: float) -> np.ndarray:
    """Find where subtracting a model would take too much, leave some of the trail, or be a guess.

    Parameters
    ----------
    model : `TrailModel`
        The fit in one colour.
    band, half_width, fwhm
        As they were given to `fit_trail`.

    Returns
    -------
    `~numpy.ndarray`
        As (stretch, 2): where each starts and stops along the track, in pixels. They may overlap.
    """
    usable = ~np.isnan(model.residual)
    variance = _measure_pixel_variance(model, band)
    deviation = np.where(usable, model.residual / np.sqrt(variance), 0)
    straight = StraightMap(band, fwhm)
    counts = straight.sum_boxes(usable)
    root_counts = np.sqrt(counts.clip(min=1))
    significance = straight.sum_boxes(deviation) / root_counts
    is_large = np.abs(significance) / root_counts > _MIN_RESIDUAL
    significance /= straight.measure_sky_scatter(significance, counts, half_width)

    # Nothing in the sky is darker than the sky, so a hole shows a wrong model of the trail or of the sky.
    # It is harmless only where next to nothing is subtracted.
    is_lit = straight.sum_boxes(model.light) > _MIN_RESIDUAL * counts.clip(min=1)
    is_near_light = ndimage.binary_dilation(is_lit, _NEIGHBOURS, iterations=2)
    holes = is_large & is_near_light & (significance < -_MIN_SNR)
    # Under stars and bad pixels the model is interpolated, which only a steady trail allows.
    guesses = straight.sum_cells(model.model_variance > _MAX_MODEL_ERROR**2 * variance) > 0
    failed = straight.along[(holes | guesses).any(axis=1)]
    stretches = failed[:, None] + np.array([-1.5, 0.5]) * straight.cell_size

    labels, _ = ndimage.label(significance > _ISOPHOTE_SNR, _NEIGHBOURS)
    numbers = np.unique(labels[is_large & (significance > _MIN_SNR)])
    sources = _measure_sources(straight, labels, numbers, model, band)
    is_trail = _identify_trail_light(sources, fwhm, half_width)
    return np.concatenate([stretches, np.column_stack([sources.start, sources.stop])[is_trail]])


def _measure_pixel_variance(model: TrailModel, band: Band) -> np.ndarray:
    """The variance from noise alone. That of the fit also holds whatever the model fails to follow."""
    # Neighbours along the track have the same error of the model, and it cancels in their difference.
    order = np.lexsort((band.along, np.rint(band.across / 2)))
    order = order[model.is_fitted[order]]
    differences = np.diff(model.residual[order]) / np.sqrt(2)
    light = model.light[order[1:]]
    variance = fit_noise_variance(differences, light, used=np.ones(len(light), bool))
    gain = np.ptp(variance) / variance.min() / max(light.max(), 1)
    sky_variance = model.noise_variance.min()
    return np.minimum(sky_variance * (1 + gain * model.light.clip(min=0)), model.noise_variance)


def _measure_sources(
    straight: StraightMap, labels: np.ndarray, numbers: np.ndarray, model: TrailModel, band: Band
) -> _Sources:
    """Measure the numbered sources of a labelled map of boxes."""
    boxes = ndimage.find_objects(labels)
    measures = []
    # A box also covers the cells before its own.
    pixel_labels = straight.read_pixels(ndimage.maximum_filter(labels, size=2, origin=-1))
    inside = np.flatnonzero((pixel_labels > 0) & (model.residual > 0))
    members = ndimage.value_indices(pixel_labels[inside]) if inside.size else {}
    for number in members.keys() & set(numbers):
        pixels = inside[members[number]]
        # Squared weights favour the bright middle, where the outline and the noise matter least.
        weights = model.residual[pixels].astype(float) ** 2
        offsets = model.offset[pixels]
        covariance = np.cov(band.along[pixels], offsets, aweights=weights, bias=True)
        along_variance, across_variance = np.diag(covariance) + 1 / 12  # a pixel's own size
        rows, _ = boxes[number - 1]
        measures.append(
            _Sources(
                start=straight.along[rows.start] - 1.5 * straight.cell_size,
                stop=straight.along[rows.stop - 1] + 0.5 * straight.cell_size,
                breadth=np.ptp(offsets),
                offset=np.average(offsets, weights=weights),
                elongation=np.sqrt(along_variance / across_variance),
                gap=np.abs(offsets).min(),
            )
        )
    return _Sources(*np.reshape(measures, (-1, len(_Sources._fields))).T)


def _identify_trail_light(sources: _Sources, fwhm: float, half_width: float) -> np.ndarray:
    """Which sources are light of the trail that the model has missed, rather than stars."""
    distance = np.abs(sources.offset)
    is_flare = (distance < fwhm / 2) & (sources.elongation > _MAX_ELONGATION)
    # A bright star rules the moments of a ridge that it lies on, but not its outline.
    length = sources.stop - sources.start
    is_ridge = (sources.gap < fwhm) & (length > _MAX_ELONGATION * sources.breadth + 2 * fwhm)

    # One glint can't be told from a star, but stars don't line up on the track.
    on_track = distance < _ON_TRACK * fwhm
    nearby_count = np.count_nonzero(distance < half_width)
    chance = _ON_TRACK * fwhm / half_width
    probability = special.bdtrc(np.count_nonzero(on_track) - 1, nearby_count, min(chance, 1))
    is_flash = on_track & (probability < _FLASH_PROBABILITY)
    return is_flare | is_ridge | is_flash
