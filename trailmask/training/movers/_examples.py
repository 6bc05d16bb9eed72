"""Examples for the mover networks: implants that a search recovers, and all else that it proposes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import BinnedImage
from trailmask.movers import (
    IMPLANT_SPACING,
    Exposures,
    SearchSetup,
    Tile,
    cut_tile,
    draw_implants,
    fit_movers,
    match_trajectories,
    measure_seeing,
    search_tile,
    stamp_scales,
)
from trailmask.series import find_star_field
from trailmask.simulate import simulated_series

_TILE_SIDE = 320  # pixels
_MIN_DISPLACEMENT = 4  # FWHM; a simulated search goes up to a limit between these two
_MAX_DISPLACEMENT = 22
_MAX_SMEAR = 5  # FWHM in one exposure
_STRIPS = 5  # of a user's field; they stand in for series when some examples are held out

_MIN_IMPLANTS = 4  # in one search
_MAX_IMPLANTS = 30
_MIN_IMPLANT_SNR = 5
_MAX_IMPLANT_SNR = 25
_NOISE_PENALTY = 1.15  # what subtracting the static sky adds to a flux error
_BRIGHT_FRACTION = 0.3  # of the implants are made brighter, by up to the factor below
_MAX_BRIGHTENING = 100
_EXACT_FRACTION = 0.6  # have the measured PSF and a steady flux
_MAX_VARIABILITY = 0.25  # of the others, as the standard deviation of ln flux

_MAX_FALSE = 40  # from one search, so that no single series teaches too much
_SNR_JITTER = 1.5  # in choosing them
_MAX_FLUX_LABEL = 100
_MAX_STAMP_VALUE = 1e4  # within the range of float16


class Examples(NamedTuple):
    """Labelled stamps, scaled as the networks read them."""

    stamps: np.ndarray  # (n, 2, row, column)
    flux: np.ndarray  # in the stamps' unit: NaN for a false candidate, and 0 where it isn't known exactly
    series: np.ndarray  # the number of each one's series, by which they are held out


class _Implants(NamedTuple):
    trajectories: np.ndarray
    flux: np.ndarray
    is_exact: np.ndarray


def join_examples(batches: Iterable[Examples]) -> Examples:
    """Concatenate sets of examples."""
    return Examples(*map(np.concatenate, zip(*batches)))


def simulate_examples(seeds: range) -> Examples:
    """Search one simulated series for each seed."""
    batches = []
    for seed in seeds:
        rng = np.random.default_rng([2, seed])
        batches.append(_label_tile(_simulate_tile(rng), rng, series=seed))
    return join_examples(batches)


def sample_examples(setup: SearchSetup) -> Iterator[Examples]:
    """Search random tiles of a user's series, without end."""
    rng = np.random.default_rng(0)
    shape = np.array(setup.series.shape)
    height, width = sides = np.minimum(shape, _TILE_SIDE)
    while True:
        top, left = rng.integers(shape - sides + 1)
        tile = cut_tile(setup, np.s_[top : top + height, left : left + width])
        # With shuffled times no real mover is found, and so none is labelled false.
        shuffled = replace(tile.exposures, times=rng.permutation(tile.exposures.times))
        strip = int(_STRIPS * (left + width / 2) / shape[1])
        yield _label_tile(replace(tile, exposures=shuffled), rng, series=strip)


def _simulate_tile(rng: np.random.Generator) -> Tile:
    cube, times, duration = simulated_series(_TILE_SIDE, rng)
    seeing = measure_seeing(cube, find_star_field(cube[0], None).stars)
    cube *= np.nan_to_num(seeing.flux_scales, nan=1).astype(np.float32)[:, None, None]
    exposures = Exposures(times, np.full(len(times), duration), seeing.psfs, seeing.fwhm)
    fwhms = np.exp(rng.uniform(np.log(_MIN_DISPLACEMENT), np.log(_MAX_DISPLACEMENT)))
    fwhms = max(min(fwhms, _MAX_SMEAR / duration), _MIN_DISPLACEMENT)
    window = np.s_[0:_TILE_SIDE, 0:_TILE_SIDE]
    return Tile(cube, np.zeros(2, int), window, exposures, max_displacement=fwhms * seeing.fwhm)


def _label_tile(tile: Tile, rng: np.random.Generator, *, series: int) -> Examples:
    exposures = tile.exposures
    implants = _add_implants(tile, rng)
    detections = search_tile(tile)
    candidates = detections.candidates

    radii = exposures.match_radii(implants.trajectories)
    matches = match_trajectories(implants.trajectories, candidates.trajectories, tolerance=radii)
    recovered = matches >= 0
    labels = np.full(len(candidates.snr), np.nan)
    labels[matches[recovered]] = 0

    # The stamps' unit is the measured flux over the S/N, as it is when the regressor is used.
    known = recovered & implants.is_exact
    movers = candidates.take(matches[known])
    measured = fit_movers(movers, detections.differences, exposures).flux
    scaled_flux = implants.flux[known] / measured * movers.snr / stamp_scales(movers.snr)
    labels[matches[known]] = np.nan_to_num(scaled_flux).clip(0, _MAX_FLUX_LABEL)

    # A candidate that nearly matches an implant is neither true nor false.
    wide_radii = 2 * exposures.match_radii(candidates.trajectories)
    near_implant = (
        match_trajectories(candidates.trajectories, implants.trajectories, tolerance=wide_radii) >= 0
    )
    false = np.flatnonzero(np.isnan(labels) & ~near_implant)
    # False candidates with a high S/N are rare, and matter most.
    priorities = candidates.snr[false] + rng.uniform(0, _SNR_JITTER, size=len(false))
    false = false[np.argsort(-priorities)][:_MAX_FALSE]

    rows = np.concatenate([np.flatnonzero(~np.isnan(labels)), false])
    stamps = detections.stamps[rows] / stamp_scales(candidates.snr[rows])[:, None, None, None]
    stamps = stamps.clip(-_MAX_STAMP_VALUE, _MAX_STAMP_VALUE).astype(np.float16)
    return Examples(stamps, labels[rows].astype(np.float32), np.full(len(rows), series))


def _add_implants(tile: Tile, rng: np.random.Generator) -> _Implants:
    exposures = tile.exposures
    noise = np.array([np.median(BinnedImage(frame, 1).background_rms) for frame in tile.cube])
    phi = (exposures.psfs**2).sum(axis=(1, 2)) / noise**2
    flux_error = _NOISE_PENALTY * float(phi.sum()) ** -0.5
    area = np.prod([axis.stop - axis.start for axis in tile.window])
    count = int(np.clip(area / (IMPLANT_SPACING * exposures.fwhm) ** 2, _MIN_IMPLANTS, _MAX_IMPLANTS))
    table = draw_implants(
        tile.window,
        rng,
        count=count,
        fwhm=exposures.fwhm,
        max_displacement=tile.max_displacement,
        flux_range=(_MIN_IMPLANT_SNR * flux_error, _MAX_IMPLANT_SNR * flux_error),
    )
    trajectories = np.array(table["trajectories"])
    is_bright = rng.random(count) < _BRIGHT_FRACTION
    fluxes = np.array(table["flux"]) * np.where(is_bright, _MAX_BRIGHTENING ** rng.random(count), 1)

    # Real movers never match the measured PSF exactly, and their flux varies.
    is_exact = rng.random(count) < _EXACT_FRACTION
    exposures.add_sources(tile.cube, trajectories[is_exact], fluxes[is_exact])
    for trajectory, flux in zip(trajectories[~is_exact], fluxes[~is_exact]):
        variability = rng.uniform(0, _MAX_VARIABILITY)
        light_curve = flux * np.exp(variability * rng.standard_normal(len(tile.cube)))
        _distort_psfs(exposures, rng).add_sources(tile.cube, trajectory[None], light_curve[None])
    return _Implants(trajectories, fluxes, is_exact)


def _distort_psfs(exposures: Exposures, rng: np.random.Generator) -> Exposures:
    """Stretch the PSFs along random axes, as in the corners of a field."""
    side = exposures.psfs.shape[-1]
    centre = np.full(2, side // 2)
    rotation = cv2.getRotationMatrix2D(center=(0, 0), angle=rng.uniform(0, 180), scale=1)[:, :2]
    scales = np.exp(rng.normal(loc=0.03, scale=0.13, size=2))
    stretch = rotation @ np.diag(scales) @ rotation.T
    affine = np.c_[stretch, centre - stretch @ centre]
    psfs = np.array(
        [cv2.warpAffine(psf, affine, (side, side), flags=cv2.INTER_CUBIC) for psf in exposures.psfs]
    )
    return replace(exposures, psfs=psfs / psfs.sum(axis=(1, 2), keepdims=True))
