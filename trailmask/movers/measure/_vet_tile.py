"""Search one tile, then vet and measure its candidates. These are the jobs that an executor runs.

The candidates pass on as a table, with the fields of `Candidates` in the series' pixels, and:

``score``, ``accepted``, ``width``
    The classifier's probability, the verdict, and the FWHM over that of a star.
``flux``, ``flux_err``, ``disagreement``, ``flux_net``, ``flux_net_err``
    From `fit_movers` and the regressor. Like the columns below, they are filled only for accepted rows.
``substack_times``, ``substack_positions``, ``substack_errors``
    The fields of `SubStacks`.
``stamps``
    An array of the whole stack's stamp and each sub-stack's. Tiles with implants have none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from astropy.table import Table

from trailmask.movers.measure._flux import fit_movers
from trailmask.movers.measure._implants import estimate_flux_error, measure_coverage
from trailmask.movers.measure._networks import Networks
from trailmask.movers.prepare import MOTION, POSITION, Exposures, match_trajectories
from trailmask.movers.search import (
    MAX_SUBSTACKS,
    MIN_SNR,
    STAMP_SIZE,
    Detections,
    Tile,
    assign_substacks,
    is_moving,
    measure_relative_widths,
    search_tile,
    stack_stamps,
)

_MIN_SCORE = 0.5
_REJECTED_SNR_RANGE = 0.7  # candidates up to this far below the threshold are listed as rejected
_MIN_ELONGATION = 1.1  # below it, circularising hardly changes a stamp


class ImplantedTile(NamedTuple):
    """A tile, and the implants to add to it."""

    tile: Tile
    implants: Table  # ``trajectories`` in the series' pixels, and ``flux``


class TileResult(NamedTuple):
    candidates: Table
    flux_error: float  # of a point source on empty sky, before the static sky is subtracted


class ImplantResult(NamedTuple):
    candidates: Table
    implants: Table  # with ``n_frames``, ``snr``, ``proposed``, and its ``candidate``'s row or -1


def vet_tile(tile: Tile, *, networks: Networks, min_snr: float) -> TileResult:
    """Search a tile. Candidates that the classifier accepts, and that reach ``min_snr``, are measured."""
    exposures = tile.exposures
    detections, table, plain_stamps = _search_and_vet(tile, networks, min_snr)
    rows = np.flatnonzero(table["accepted"])
    movers = detections.candidates.take(rows)
    frames = assign_substacks(movers, exposures.times).reshape(-1, len(tile.cube))
    trajectories = movers.trajectories.repeat(MAX_SUBSTACKS, axis=0)
    substack_stamps = stack_stamps(trajectories, frames, detections.differences, exposures)[:, 0]
    table["stamps"] = np.full(len(table), None)
    for row, stamps in zip(rows, substack_stamps.reshape(-1, MAX_SUBSTACKS, STAMP_SIZE, STAMP_SIZE)):
        table["stamps"][row] = np.concatenate([plain_stamps[row, :1], stamps])
    return TileResult(table, estimate_flux_error(detections.differences, exposures))


def vet_implanted_tile(job: ImplantedTile, *, networks: Networks, min_snr: float) -> ImplantResult:
    """Add implants to a tile, search it as `vet_tile` does, and match them to the candidates."""
    tile = job.tile
    exposures = tile.exposures
    implants = job.implants.copy()
    trajectories = np.array(implants["trajectories"]) - tile.offset
    exposures.add_sources(tile.cube, trajectories, np.array(implants["flux"]))
    detections, table, _ = _search_and_vet(tile, networks, min_snr)

    implants["n_frames"], flux_errors = measure_coverage(trajectories, detections.differences, exposures)
    implants["snr"] = implants["flux"] / flux_errors
    radii = exposures.match_radii(trajectories)
    # A peak lies on the grid of velocities, up to half a step from the truth.
    peak_radii = radii + exposures.fwhm / 2
    implants["proposed"] = match_trajectories(trajectories, detections.peaks, tolerance=peak_radii) >= 0
    implants["candidate"] = match_trajectories(
        trajectories, detections.candidates.trajectories, tolerance=radii
    )
    return ImplantResult(table, implants)


def _search_and_vet(tile: Tile, networks: Networks, min_snr: float) -> tuple[Detections, Table, np.ndarray]:
    """The detections, their table, and their stamps without circularising."""
    detections = search_tile(tile, min_snr=max(min_snr - _REJECTED_SNR_RANGE, MIN_SNR))
    candidates = detections.candidates
    scores, plain_stamps = _classify(detections, tile.exposures, networks)
    accepted = (scores >= _MIN_SCORE) & (candidates.snr >= min_snr)

    table = Table(candidates._asdict())
    table["score"] = scores
    table["accepted"] = accepted
    table["width"] = measure_relative_widths(plain_stamps)

    movers = candidates.take(accepted)
    photometry = fit_movers(movers, detections.differences, tile.exposures)
    flux_net, flux_net_err = networks.regress_flux(detections.stamps[accepted], movers.snr, photometry.flux)
    table["trajectories"][accepted] = photometry.trajectories
    table["trajectories"] += tile.offset
    table["accepted"][accepted] = is_moving(photometry.trajectories, fwhm=tile.exposures.fwhm)

    # The sub-stacks' positions take the correction that the fit made to the trajectory.
    substacks = detections.substacks.take(accepted)
    corrections = (photometry.trajectories - movers.trajectories)[:, None]
    shifts = tile.origin + corrections[POSITION] + substacks.times[..., None] * corrections[MOTION]
    measurements = {
        "flux": photometry.flux,
        "flux_err": photometry.flux_err,
        "disagreement": photometry.disagreement,
        "flux_net": flux_net,
        "flux_net_err": flux_net_err,
        "substack_times": substacks.times,
        "substack_positions": substacks.positions + shifts,
        "substack_errors": substacks.errors,
    }
    for name, values in measurements.items():
        table[name] = np.full((len(table), *values.shape[1:]), np.nan)
        table[name][accepted] = values
    return detections, table, plain_stamps


def _classify(
    detections: Detections, exposures: Exposures, networks: Networks
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's score, and its stamp without circularising."""
    candidates = detections.candidates
    scores = networks.classify(detections.stamps, candidates.snr)
    plain_stamps = detections.stamps.copy()
    # A mover that the telescope followed is not smeared, so both kinds of stamp are tried.
    elongated = exposures.elongations(candidates.trajectories) > _MIN_ELONGATION
    if elongated.any():
        fast = candidates.take(elongated)
        plain_stamps[elongated] = stack_stamps(
            fast.trajectories, fast.kept, detections.differences, exposures
        )
        plain_scores = networks.classify(plain_stamps[elongated], fast.snr)
        scores[elongated] = np.maximum(scores[elongated], plain_scores)
    return scores, plain_stamps
