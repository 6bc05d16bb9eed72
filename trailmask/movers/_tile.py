"""Search one tile of a series, from its aligned pixels to vetted and measured candidates."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from trailmask.movers._difference import Differences, subtract_static_sky
from trailmask.movers._exposures import Exposures
from trailmask.movers._flux import matched_flux
from trailmask.movers._implants import add_implants, coverage_of
from trailmask.movers._networks import regressed_flux, scores_of
from trailmask.movers._shift_stack import SLOWEST, best_tracks, likelihoods, velocity_grid
from trailmask.movers._smear import by_smear
from trailmask.movers._stamps import SIZE, relative_widths, stamps_along
from trailmask.movers._tracks import LEAST_SNR, PARTS, Likelihood, Scored, distinct, matches, parts_of, peaks

ACCEPTED = 0.5
_LEAST_MOTION = 0.85 * SLOWEST
_DOUBTFUL = 0.7  # of S/N below the least that is accepted: such candidates are listed as rejected


@dataclass(frozen=True, eq=False)
class Tile:
    """`cube` starts at the (x, y) pixel `origin`. Tracks that pass through `window` at time 0 are sought.

    `reach` is the most that they move in all. `implants` has a `track` and a `flux` for each to be added.
    """

    cube: np.ndarray
    origin: np.ndarray
    window: tuple[slice, slice]
    exposures: Exposures
    reach: float
    implants: Table | None = None

    @property
    def shift(self) -> np.ndarray:
        """What turns the tile's tracks into the series'."""
        return np.array([*self.origin, 0, 0])


class Searched(NamedTuple):
    """In the tile's own pixels."""

    differences: Differences
    peaks: np.ndarray
    found: Scored
    parts: np.ndarray
    stamps: np.ndarray


class TileResult(NamedTuple):
    candidates: Table
    implants: Table | None
    flux_error: float  # of a fast mover on empty sky, before the static sky is removed


def search(tile: Tile, least_snr: float = LEAST_SNR) -> Searched:
    """All that comes before the networks. It overwrites the tile's pixels."""
    exposures = tile.exposures
    if tile.implants is not None:
        add_implants(tile.cube, tile.implants["track"] - tile.shift, tile.implants["flux"], exposures)
    differences = subtract_static_sky(tile.cube, exposures.psfs)
    groups = by_smear(
        velocity_grid(tile.reach, exposures.fwhm), *likelihoods(differences, exposures.psfs), exposures
    )
    proposed, parts, *scores = map(
        np.concatenate, zip(*(_tracks(tile, *group, least_snr) for group in groups))
    )
    rows = distinct(Scored(*scores), exposures)
    found = Scored(*scores).take(rows)
    stamps = stamps_along(found.tracks, found.kept, differences, exposures, rounded=True)
    return Searched(differences, proposed, found, parts[rows], stamps)


def _tracks(tile: Tile, grid: np.ndarray, psi: np.ndarray, phi: np.ndarray, least_snr: float) -> tuple:
    """The peaks at these velocities; then the sub-stacks and the `Scored` of those that stand."""
    exposures, (rows, columns) = tile.exposures, tile.window
    shifts = np.rint(grid[:, None] * exposures.times[:, None]).astype(int)
    best = best_tracks(psi, phi, shifts, exposures.shares_left(grid), tile.window)
    proposed = peaks(*best, grid, exposures.fwhm, least_snr) + np.array([columns.start, rows.start, 0, 0])
    likelihood = Likelihood(psi, phi, exposures)
    found = likelihood.score(likelihood.refine(proposed))
    motion = np.hypot(*found.tracks[:, 2:].T) / exposures.fwhm
    found = found.take(
        (found.snr >= least_snr) & (motion > _LEAST_MOTION) & (motion < tile.reach / exposures.fwhm + 1)
    )
    return proposed, likelihood.sub_stacks(found), *found


def fluxes_of(found: Scored, differences: Differences, exposures: Exposures) -> np.ndarray:
    """`matched_flux` for each track, as rows of x, y, dx, dy, flux, error and disagreement."""
    rows = [
        np.hstack(matched_flux(track, frames, differences, exposures))
        for track, frames in zip(found.tracks, found.kept)
    ]
    return np.array(rows).reshape(-1, 7)


def flux_error_of(differences: Differences, exposures: Exposures) -> float:
    shown = differences.weights[:, ::8, ::8].astype(bool).mean(axis=(1, 2)) > 0.5
    weights = np.median(differences.meshes, axis=(1, 2)) * (exposures.psfs**2).sum(axis=(1, 2))
    return float(weights[shown].sum() ** -0.5) if shown.any() else np.nan


def vetted(tile: Tile, models: tuple[Path, Path], least_snr: float) -> TileResult:
    """Only candidates that the classifier accepts, and that reach `least_snr`, are measured."""
    differences, proposed, found, parts, stamps = search(tile, max(least_snr - _DOUBTFUL, LEAST_SNR))
    table, exposures, plain = Table(found._asdict()), tile.exposures, stamps.copy()
    table["score"] = scores_of(stamps, found.snr, models[0])
    # A mover that the telescope followed is not drawn out.
    if (long := exposures.stretches(found.tracks) > 1.1).any():
        plain[long] = stamps_along(found.tracks[long], found.kept[long], differences, exposures)
        scores = scores_of(plain[long], found.snr[long], models[0])
        table["score"][long] = np.maximum(table["score"][long], scores)
    table["accepted"] = accepted = np.array((table["score"] >= ACCEPTED) & (found.snr >= least_snr))
    table["width"] = relative_widths(plain)

    movers = found.take(accepted)
    tracks, (flux, flux_err, disagreement) = (
        (fits := fluxes_of(movers, differences, exposures))[:, :4],
        fits[:, 4:].T,
    )
    table["tracks"][accepted] = tracks
    table["accepted"][accepted] = np.hypot(*tracks[:, 2:].T) > _LEAST_MOTION * exposures.fwhm
    flux_net, flux_net_err = regressed_flux(stamps[accepted], movers.snr, flux, models[1]).T
    parts = parts[accepted]
    moved = (tracks - movers.tracks)[:, None]
    parts[..., 1:3] += tile.origin + moved[..., :2] + parts[..., :1] * moved[..., 2:]
    measured = {"flux": flux, "flux_err": flux_err, "flux_net": flux_net, "flux_net_err": flux_net_err}
    for name, values in (measured | {"disagreement": disagreement, "parts": parts}).items():
        table[name] = np.full((len(table), *values.shape[1:]), np.nan)
        table[name][accepted] = values
    table["tracks"] += tile.shift
    table["pictures"] = np.full(len(table), None)
    if tile.implants is None:
        frames = parts_of(movers, exposures.times).reshape(-1, len(tile.cube))
        blinks = stamps_along(movers.tracks.repeat(PARTS, axis=0), frames, differences, exposures)
        for row, blink in zip(np.flatnonzero(accepted), blinks[:, 0].reshape(-1, PARTS, SIZE, SIZE)):
            table["pictures"][row] = np.concatenate([plain[row, :1], blink])
        return TileResult(table, None, flux_error_of(differences, exposures))

    implants, tracks = tile.implants.copy(), np.array(tile.implants["track"]) - tile.shift
    implants["n_frames"], error = coverage_of(tracks, differences, exposures)
    implants["snr"] = implants["flux"] / error
    implants["proposed"] = matches(tracks, proposed, exposures.leeway(tracks) + exposures.fwhm / 2) >= 0
    implants["row"] = matches(tracks, found.tracks, exposures.leeway(tracks))
    return TileResult(table, implants, np.nan)
