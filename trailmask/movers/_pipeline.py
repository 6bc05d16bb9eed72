"""The steps from a prepared series to the result of a search, in order."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial

import numpy as np
from astropy.table import Table, vstack

from trailmask.movers.measure import (
    Efficiency,
    ImplantedTile,
    Networks,
    chance_snr,
    fit_efficiency,
    flux_to_magnitude,
    is_contaminated,
    is_detector_defect,
    judge_implants,
    make_given_tiles,
    make_implant_table,
    make_motion_table,
    make_mover_table,
    make_random_tiles,
    merge_tiles,
    vet_implanted_tile,
    vet_tile,
)
from trailmask.movers.output import MoverSearch
from trailmask.movers.prepare import SearchSetup, Series, displacements, match_trajectories
from trailmask.movers.search import (
    MAX_SUBSTACKS,
    STAMP_SIZE,
    cut_tile,
    find_fast_movers,
    split_into_windows,
    velocity_grid,
)
from trailmask.utils import available_cores, bounded_map, thread_pool

_MAX_IMPLANTS = 100_000
_BRIGHT_IMPLANT_SNR = 15  # a sound search finds nearly all of these
# How near a fast mover a candidate must pass to be the same object: the sum of both.
_FAST_MATCH_FWHMS = 3
_FAST_MATCH_FRACTION = 0.1  # of its displacement


def run_search(
    setup: SearchSetup,
    networks: Networks,
    *,
    implants: int | Table,
    executor: Executor | None = None,
    progress: Callable[..., Iterable] = lambda items, **_: items,
) -> MoverSearch:
    """Search the tiles of a series, search others with implants, and collect the results.

    Parameters
    ----------
    setup : `SearchSetup`
        From `prepare_search`.
    networks : `Networks`
    implants, executor
        As for `search_movers`.
    progress : callable, optional
        Wraps long loops, as `tqdm.tqdm` does.

    Returns
    -------
    `MoverSearch`
    """
    count = len(implants) if isinstance(implants, Table) else int(implants)
    if not 0 <= count <= _MAX_IMPLANTS:
        raise ValueError(f"Got {count} implants; expected 0 to {_MAX_IMPLANTS}.")
    min_snr = chance_snr(setup)
    threads = networks.finder.threads or available_cores()
    with thread_pool(networks.finder.threads) as pool:

        def run(function: Callable, tiles: Iterable, **labels: str | int) -> list:
            job = partial(function, networks=networks, min_snr=min_snr)
            futures = bounded_map(job, tiles, executor or pool, max_pending=threads)
            return list(progress((future.result() for future in futures), unit="tile", **labels))

        windows = split_into_windows(setup)
        tiles = (cut_tile(setup, window) for window in windows)
        results = run(vet_tile, tiles, desc="Searching", total=len(windows))

        flux_errors = [result.flux_error for result in results if np.isfinite(result.flux_error)]
        implanted_tiles: Iterable[ImplantedTile] = []
        if isinstance(implants, Table):
            implanted_tiles = make_given_tiles(setup, implants)
        elif flux_errors:
            implanted_tiles = make_random_tiles(setup, count=count, flux_error=float(np.median(flux_errors)))
        implant_results = run(vet_implanted_tile, implanted_tiles, desc="Implanting")

    candidates = merge_tiles([result.candidates for result in results], setup.series)
    candidates["accepted"] &= ~is_detector_defect(candidates, setup.series)
    outcomes = judge_implants(implant_results, setup) if implant_results else None
    return _collect_results(candidates, outcomes, setup, min_snr=min_snr)


def _collect_results(
    candidates: Table, implants: Table | None, setup: SearchSetup, *, min_snr: float
) -> MoverSearch:
    series = setup.series
    accepted = candidates[candidates["accepted"]]
    comparisons = accepted if implants is None else implants[implants["accepted"]]
    accepted["contaminated"] = is_contaminated(accepted, comparisons)
    accepted = _add_fast_movers(accepted, series)
    stamps = np.array(list(accepted["stamps"]), np.float32)
    stamps = stamps.reshape(-1, 1 + MAX_SUBSTACKS, STAMP_SIZE, STAMP_SIZE)

    efficiency: dict[str, Efficiency | None] = {"search": None, "vetting": None}
    implant_table = None
    if implants is not None:
        implants["contaminated"] = is_contaminated(implants, comparisons)
        efficiency = _measure_efficiency(implants)
        implant_table = make_implant_table(implants, series)

    movers = make_mover_table(accepted, series)
    epoch = series.time_axis.epoch
    movers.meta.update(
        epoch="" if epoch is None else epoch.isot,
        frames=len(series.frames),
        fwhm=series.exposures.fwhm,
        velocities=len(velocity_grid(setup.max_displacement, fwhm=series.exposures.fwhm)),
        least_snr=float(min_snr),
    )
    if curve := efficiency["vetting"]:
        movers.meta["flux_limit"] = 10 ** (-0.4 * curve.limit)

    turned_down = candidates[~candidates["accepted"]]
    rejected = make_motion_table(np.array(turned_down["trajectories"]), series)
    rejected["snr"] = turned_down["snr"]
    rejected["score"] = turned_down["score"]
    return MoverSearch(movers, rejected, implant_table, efficiency, stamps)


def _add_fast_movers(movers: Table, series: Series) -> Table:
    """Add the objects that drew trails, and sort all by S/N."""
    movers["fast"] = np.zeros(len(movers), bool)
    for fast in find_fast_movers(series):
        # The search may have found the same object, in the frames where its trail went unmasked.
        trajectory = np.array(fast["trajectories"])
        tolerance = _FAST_MATCH_FWHMS * series.exposures.fwhm + _FAST_MATCH_FRACTION * displacements(
            trajectory
        )
        matches = match_trajectories(np.array(movers["trajectories"]), trajectory, tolerance=tolerance.item())
        movers = vstack([movers[matches < 0], fast])
    return movers[np.argsort(-np.array(movers["snr"]), kind="stable")]


def _measure_efficiency(implants: Table) -> dict[str, Efficiency | None]:
    is_bright = implants["true_snr"] > _BRIGHT_IMPLANT_SNR
    if (is_bright & implants["accepted"]).sum() < (is_bright & implants["counted"]).sum() / 2:
        warnings.warn(
            "Most of the bright implants were lost, so this search can't be relied on.", stacklevel=5
        )
    counted = implants[implants["counted"]]
    magnitudes = flux_to_magnitude(counted["true_flux"])
    return {
        "search": fit_efficiency(magnitudes, np.isfinite(np.array(counted["snr"]))),
        "vetting": fit_efficiency(magnitudes, np.array(counted["accepted"])),
    }
