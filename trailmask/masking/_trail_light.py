"""Work out the light of one trail in every colour, on the stretches where it can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from trailmask.core import Trail
from trailmask.imaging import Band, band_around
from trailmask.masking._mosaic import NO_MOSAIC, colour_numbers, match_pattern
from trailmask.masking._residuals import find_failed_stretches
from trailmask.masking._saturation import find_saturated
from trailmask.masking._straighten import PIXEL_VARIANCE, StraightMap
from trailmask.masking._trail_model import TrailModel, fit_trail, round_off_tips

_WINGS = 1.3  # the light is removed out to this many half-widths of the mask
_SKY_WIDTH = 12  # pixels on each side, beyond the wings
_MIN_STRETCH = 8  # FWHM; a shorter stretch between two failures fits only by luck


class Scene(NamedTuple):
    """What a trail is fitted in."""

    planes: np.ndarray  # (plane, row, column): the values, as floats
    bad: np.ndarray  # (plane, row, column): pixels that are bad whether or not a trail covers them
    pattern: np.ndarray  # the colour filter array that shows in the sky
    maxima: list[float]  # the highest good value of each plane
    max_photon_variance: float  # as for `find_failed_stretches`
    footprints: dict[Trail, tuple[np.ndarray, np.ndarray]]  # the rows and columns of each mask
    trail_count: np.ndarray  # (row, column): how many trails still light each pixel
    unknown_trails: np.ndarray | None  # (row, column): masked earlier as trails whose tracks aren't known


class TrailLight(NamedTuple):
    """The pixels from which a trail can be subtracted. The rest is in the frame's unit, as (plane, pixel)."""

    rows: np.ndarray
    columns: np.ndarray
    light: np.ndarray
    model_variance: np.ndarray  # to add to a pixel's variance
    photon_variance: np.ndarray  # the part of a pixel's variance that the trail's light brought


class _ColourFit(NamedTuple):
    plane: int
    pixels: np.ndarray  # indices into the whole band
    model: TrailModel | None
    failed: np.ndarray  # as from `find_failed_stretches`


def measure_half_width(trail: Trail) -> float:
    """Return the distance from a trail's centre line out to which its light is removed, in pixels."""
    return _WINGS * trail.widths.max() / 2 + 1


def model_trail_light(trail: Trail, scene: Scene, pool: Executor) -> TrailLight | None:
    """Fit a trail in each colour, and keep the stretches on which every colour's fit is good.

    Returns None if there are no such stretches.
    """
    fwhm = trail.fwhm if trail.fwhm > 0 else trail.width / 3
    half_width = measure_half_width(trail)
    band = _cut_band(trail, half_width + _SKY_WIDTH, fwhm)
    if not band.rows.size:
        return None
    values = scene.planes[:, band.rows, band.columns]
    usable = np.isfinite(values) & ~scene.bad[: len(values), band.rows, band.columns]
    usable &= scene.trail_count[band.rows, band.columns] == 0
    failed = []
    if scene.unknown_trails is not None:
        is_unknown = scene.unknown_trails[band.rows, band.columns] & (np.abs(band.across) > half_width)
        usable &= ~is_unknown
        failed += _find_crossings(band, is_unknown, half_width)
    values[~usable] = np.nan

    colours = list(_split_colours(band, len(values), scene.pattern))
    for plane, pixels in colours:
        part = _select_pixels(band, pixels)
        saturated = find_saturated(values[plane, pixels], part, fwhm, scene.maxima[plane])
        values[plane, pixels[saturated]] = np.nan
        clipped = np.unique(np.rint(part.along[saturated & (np.abs(part.across) < fwhm)]))
        failed += list(np.column_stack([clipped, clipped]))
    if not _avoid_stretches(band.along, failed, fwhm).any():
        return None

    def fit_colour(colour: tuple[int, np.ndarray]) -> _ColourFit:
        plane, pixels = colour
        part = _select_pixels(band, pixels)
        model = fit_trail(values[plane, pixels], part, half_width, fwhm)
        if model is None:
            return _ColourFit(plane, pixels, model, failed=np.empty((0, 2)))
        model = round_off_tips(model, part, trail.length, fwhm)
        misfits = find_failed_stretches(model, part, half_width, fwhm, scene.max_photon_variance)
        return _ColourFit(plane, pixels, model, misfits)

    fits = list(pool.map(fit_colour, colours))
    if len(fits) == 1 and fits[0].model is not None:
        # A dark or grey sky hides a mosaic that the trail's own colour shows.
        pattern = _find_trail_pattern(fits[0].model, band, fwhm)
        if pattern is not NO_MOSAIC:
            fits = list(pool.map(fit_colour, _split_colours(band, len(values), pattern)))

    light, model_variance, photon_variance = np.zeros((3, *values.shape))
    for plane, pixels, model, stretches in fits:
        if model is None:
            return None
        sigma = np.float64(model.sigma)  # its square may be beyond float32
        light[plane, pixels] = model.light * sigma
        model_variance[plane, pixels] = model.aperture_variance * sigma**2
        photon_variance[plane, pixels] = (model.noise_variance - model.noise_variance.min()) * sigma**2
        failed += list(stretches)
    good = _avoid_stretches(band.along, failed, fwhm) & (np.abs(band.across) <= half_width)
    return TrailLight(
        band.rows[good], band.columns[good], light[:, good], model_variance[:, good], photon_variance[:, good]
    )


def _select_pixels(band: Band, pixels: np.ndarray) -> Band:
    return Band(*(field[pixels] for field in band))


def _cut_band(trail: Trail, half_width: float, fwhm: float) -> Band:
    """The pixels around a trail, short of any end that lies inside the frame."""
    points, extensions = trail.extend_to_edges(half_width)
    band = band_around(points, half_width, trail.shape)
    # Seeing rounds an end off, and its place is known only to a few pixels.
    first_margin, last_margin = np.where(extensions > 0, 0, 2 * fwhm + 2)
    length = trail.length + extensions.sum()
    band = _select_pixels(band, (band.along > first_margin) & (band.along < length - last_margin))
    return band._replace(along=band.along - extensions[0])


def _split_colours(band: Band, plane_count: int, pattern: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The plane and the pixels of each colour, since each has its own sky and its own part of the light."""
    colours = colour_numbers(pattern, band.rows, band.columns)
    for plane in range(plane_count):
        for colour in np.unique(pattern):
            yield plane, np.flatnonzero(colours == colour)


def _find_trail_pattern(model: TrailModel, band: Band, fwhm: float) -> np.ndarray:
    """The colour filter array that shows in the residuals of a fit that took the frame for mono."""
    core = ~np.isnan(model.residual) & (np.abs(model.offset) < fwhm / 2)
    return match_pattern(model.residual[core], band.rows[core], band.columns[core])


def _find_crossings(band: Band, is_unknown: np.ndarray, half_width: float) -> list[np.ndarray]:
    """The stretches on which masks that are seen beside a trail, carried straight on, pass over it."""
    straight = StraightMap(band, fwhm=0)
    labels, _ = ndimage.label(straight.sum_cells(is_unknown) > 0, structure=np.ones((3, 3)))
    pixel_labels = straight.read_pixels(labels) * is_unknown
    stretches = []
    for pixels in ndimage.value_indices(pixel_labels, ignore_value=0).values():
        along, across = band.along[pixels], band.across[pixels]
        if np.abs(across).min() > half_width + straight.cell_size:
            continue
        covariance = np.cov(along, across, bias=True)
        slope = covariance[0, 1] / (covariance[1, 1] + PIXEL_VARIANCE)
        on_centre_line = along - slope * across
        margin = abs(slope) * half_width
        stretches.append(np.array([on_centre_line.min() - margin, on_centre_line.max() + margin]))
    return stretches


def _avoid_stretches(along: np.ndarray, failed: list[np.ndarray], fwhm: float) -> np.ndarray:
    """Which distances along the track are well clear of the failed stretches."""
    origin = along.min()
    steps = (along - origin).astype(np.intp)
    good = np.ones(steps.max() + 1, bool)
    # An error goes on, below the noise, for some way past where it can be seen.
    margin = np.array([-1, 1]) * (fwhm + 2)
    for stretch in failed:
        start, stop = np.ceil(stretch + margin - origin).clip(min=0).astype(int)
        good[start:stop] = False
    if failed:
        good = ndimage.binary_opening(good, structure=np.ones(int(_MIN_STRETCH * fwhm) + 1))
    return good[steps]
