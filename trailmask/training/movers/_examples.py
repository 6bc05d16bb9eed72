"""Stamps for the mover networks: implants that a search recovers, and all else that it proposes."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import BinnedImage
from trailmask.movers import (
    SPACING,
    Exposures,
    Series,
    Tile,
    add_implants,
    dimming,
    fluxes_of,
    matches,
    random_implants,
    search,
    seeing_of,
    stars_in,
    tile_around,
)
from trailmask.series import find_star_field
from trailmask.simulate import simulated_series

_SIZE = 320
_MOST_FALSE = 40  # from one search, so that no single series teaches too much


class Stamps(NamedTuple):
    """`flux` is in the stamps' own unit: NaN for a false candidate, and 0 where it isn't known exactly."""

    stamps: np.ndarray
    flux: np.ndarray
    series: np.ndarray


def simulated_stamps(seeds: range) -> Stamps:
    parts = []
    for seed in seeds:
        rng = np.random.default_rng([2, seed])
        cube, times, duration = simulated_series(_SIZE, rng)
        positions = find_star_field(cube[0], None).stars
        with warnings.catch_warnings(action="ignore"):
            psfs, fwhm, scales = seeing_of([stars_in(frame, positions) for frame in cube], None)
        cube *= np.nan_to_num(scales, nan=1).astype(np.float32)[:, None, None]
        exposures = Exposures(times, np.full(len(times), duration), psfs, fwhm)
        reach = min(fwhm * np.exp(rng.uniform(np.log(4), np.log(22))), 5 * fwhm / duration)
        tile = Tile(cube, np.zeros(2, int), np.s_[0:_SIZE, 0:_SIZE], exposures, max(reach, 4 * fwhm))
        parts.append(_stamps_of(tile, seed, rng))
    return Stamps(*map(np.concatenate, zip(*parts)))


def users_stamps(series: Series, reach: float) -> Iterator[Stamps]:
    """Endless searches of parts of a series. Its times are shuffled, so no real mover is labelled false."""
    rng = np.random.default_rng(0)
    while True:
        sides = np.minimum(series.shape, _SIZE)
        corner = rng.integers(np.array(series.shape) - sides + 1)
        tile = tile_around(
            series, (slice(corner[0], corner[0] + sides[0]), slice(corner[1], corner[1] + sides[1])), reach
        )
        tile = replace(tile, exposures=replace(tile.exposures, times=rng.permutation(tile.exposures.times)))
        # The strips of the field stand in for series, when some stamps are held out.
        yield _stamps_of(tile, int(5 * (corner[1] + sides[1] / 2) / series.shape[1]), rng)


def _stamps_of(tile: Tile, number: int, rng: np.random.Generator) -> Stamps:
    exposures = tile.exposures
    noise = np.array([np.median(BinnedImage(frame, 1).background_rms) for frame in tile.cube])
    flux_error = 1.15 * float(((exposures.psfs**2).sum(axis=(1, 2)) / noise**2).sum()) ** -0.5
    area = np.prod([part.stop - part.start for part in tile.window])
    count = int(np.clip(area / (SPACING * exposures.fwhm) ** 2, 4, 30))
    implants = random_implants(
        count, tile.window, exposures.fwhm, tile.reach, (5 * flux_error, 25 * flux_error), rng
    )
    tracks = np.array(implants["track"])
    flux = np.array(implants["flux"]) * np.where(rng.random(count) < 0.3, 100 ** rng.random(count), 1)
    # Real movers never match the measured PSF exactly, and their light changes.
    exact = rng.random(count) < 0.6
    add_implants(tile.cube, tracks[exact], flux[exact], exposures)
    for track, light in zip(tracks[~exact], flux[~exact]):
        curve = np.exp(rng.uniform(0, 0.25) * rng.standard_normal(len(tile.cube)))
        add_implants(tile.cube, track[None], light * curve[None], _distorted(exposures, rng))

    differences, _, found, _, stamps = search(tile)
    rows = matches(tracks, found.tracks, exposures.leeway(tracks))
    targets = np.full(len(stamps), np.nan)
    targets[rows[rows >= 0]] = 0
    known = exact & (rows >= 0)
    movers = found.take(rows[known])
    measured = fluxes_of(movers, differences, exposures)[:, 4]
    targets[rows[known]] = np.nan_to_num(flux[known] / measured * movers.snr / dimming(movers.snr)).clip(
        0, 100
    )
    near = matches(found.tracks, tracks, 2 * exposures.leeway(found.tracks)) >= 0
    false = np.flatnonzero(np.isnan(targets) & ~near)
    # Those with a high S/N are rare, and matter most.
    false = false[np.argsort(-found.snr[false] - rng.uniform(0, 1.5, len(false)))][:_MOST_FALSE]
    chosen = np.concatenate([np.flatnonzero(~np.isnan(targets)), false])
    stamps = (stamps / dimming(found.snr)[:, None, None, None])[chosen].clip(-1e4, 1e4)
    return Stamps(stamps.astype(np.float16), targets[chosen].astype(np.float32), np.full(len(chosen), number))


def _distorted(exposures: Exposures, rng: np.random.Generator) -> Exposures:
    """With PSFs stretched, as in the corners of a field, and with more or less trailing."""
    side = exposures.psfs.shape[-1]
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2]
    stretch = turn @ np.diag(np.exp(rng.normal(0.03, 0.13, 2))) @ turn.T
    matrix = np.c_[stretch, side // 2 - stretch @ [side // 2, side // 2]]
    psfs = np.array(
        [cv2.warpAffine(psf, matrix, (side, side), flags=cv2.INTER_CUBIC) for psf in exposures.psfs]
    )
    return replace(exposures, psfs=psfs / psfs.sum(axis=(1, 2), keepdims=True))
