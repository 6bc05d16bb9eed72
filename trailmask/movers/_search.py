"""The steps of a search for movers, in order."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from trailmask.movers._depth import given_tiles, implant_table, outcomes, random_tiles
from trailmask.movers._efficiency import fit_efficiency, magnitude_of
from trailmask.movers._fast import fast_movers
from trailmask.movers._inputs import Inputs
from trailmask.movers._networks import mover_models
from trailmask.movers._plan import SearchSetup, plan_search
from trailmask.movers._result import MoverSearch
from trailmask.movers._shift_stack import velocity_grid
from trailmask.movers._stamps import SIZE
from trailmask.movers._tables import motion_columns, mover_table
from trailmask.movers._tile import Tile, TileResult, vetted
from trailmask.movers._tiling import tile_around, windows_of
from trailmask.movers._tracks import PARTS, matches
from trailmask.movers._vetting import chance_snr, is_contaminated, is_detector_defect, listed_once
from trailmask.series import Aligner, Spool
from trailmask.utils import available_cores, bounded_map, thread_pool

IMPLANTS = 200
_MOST_IMPLANTS = 100_000


def find_movers(frames: Any, max_rate: Any, **options: Any) -> Table:
    """Find the asteroids and other moving objects in one night's series, even if no single frame shows them.

    Parameters
    ----------
    frames, max_rate, **options
        As for `search_movers`.

    Returns
    -------
    `~astropy.table.Table`
        A row for each mover, strongest first. ``x`` and ``y`` are in the first frame's pixels at its
        mid-exposure. :ref:`mover-columns` lists the other columns, and the depth in ``meta``.
    """
    return search_movers(frames, max_rate, **options).movers


def search_movers(
    frames: Any,
    max_rate: Any,
    *,
    times: Any = None,
    fwhm: float | None = None,
    implants: int | Table = IMPLANTS,
    model: str | os.PathLike | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
) -> MoverSearch:
    """Search a series for movers, and keep the stamps, the implants and the efficiency too.

    Parameters
    ----------
    frames : iterable, path-like or `ccdproc.ImageFileCollection`
        Three or more frames of one field, as `~trailmask.find_trails` takes them, or their paths or folder.
    max_rate : `~astropy.units.Quantity`, str or float
        The fastest motion to search, as an angle or pixels in a time. A plain number is in pixels for each
        unit of plain ``times``.
    times : `~astropy.time.Time`, `~astropy.units.Quantity` or array_like, optional
        The middle of each exposure. The default comes from the headers: see :ref:`mover-times`.
    fwhm : float, optional
        The seeing in pixels, for frames with no stars. By default each frame's PSF is measured.
    implants : int or `~astropy.table.Table`, optional
        How many synthetic movers measure the depth, or your own: ``x``, ``y``, ``vx``, ``vy`` and ``flux``.
        They are searched apart, and never appear among the movers.
    model : path-like, optional
        A folder of networks from ``trailmask movers --retrain``.
    executor : `concurrent.futures.Executor`, optional
        Where to search the tiles, as for `~trailmask.mask_files`.
    threads : int, optional
        The default is one for each core.

    Returns
    -------
    `MoverSearch`

    Raises
    ------
    ValueError
        If a frame's time is unclear, too few frames can be aligned, or the rate is out of reach.

    Warns
    -----
    UserWarning
        For each frame that is left out or mostly masked, and before a search that will be long.
    """
    mover_models(model)
    inputs = Inputs(frames)
    with Spool() as spool:
        plan = plan_search(inputs, max_rate, times, fwhm, Aligner(inputs.load, threads, grey=True), spool)
        return run_search(plan, implants, model, executor, threads)


def run_search(
    plan: SearchSetup,
    implants: int | Table,
    model: str | os.PathLike | None,
    executor: Executor | None,
    threads: int | None,
    progress: Callable[..., Iterable] = lambda items, **_: items,
) -> MoverSearch:
    series, reach = plan
    count = len(implants) if isinstance(implants, Table) else int(implants)
    if not 0 <= count <= _MOST_IMPLANTS:
        raise ValueError(f"Got {count} implants; expected 0 to {_MOST_IMPLANTS}.")
    least_snr = chance_snr(series, reach)
    work = partial(vetted, models=mover_models(model), least_snr=least_snr)
    with thread_pool(threads) as pool:

        def run(tiles: Iterable[Tile], **labels: Any) -> list[TileResult]:
            futures = bounded_map(work, tiles, executor or pool, max_pending=threads or available_cores())
            results = (future.result() for future in futures)
            return list(progress(results, unit="tile", **labels))

        windows = windows_of(series, reach)
        results = run(
            (tile_around(series, one, reach) for one in windows), desc="Searching", total=len(windows)
        )
        errors = [result.flux_error for result in results if np.isfinite(result.flux_error)]
        flux_error = float(np.median(errors)) if errors else np.nan
        if isinstance(implants, Table):
            implanted = run(given_tiles(series, reach, implants), desc="Implanting")
        else:
            implanted = run(random_tiles(series, reach, count * bool(errors), flux_error), desc="Implanting")

    candidates = listed_once(vstack([result.candidates for result in results]), series)
    candidates["accepted"] &= ~is_detector_defect(candidates, series)
    fakes = outcomes(implanted, series, reach) if implanted else None
    rows = candidates[candidates["accepted"]]
    peers = rows if fakes is None else fakes[fakes["accepted"]]
    rows["contaminated"], rows["fast"] = is_contaminated(rows, peers), np.zeros(len(rows), bool)
    rows = _with_fast(rows, fast_movers(series), series.exposures.fwhm)

    efficiency: dict = {"search": None, "vetting": None}
    if fakes is not None:
        fakes["contaminated"] = is_contaminated(fakes, peers)
        counted = fakes[fakes["counted"]]
        for stage, found in [("search", np.isfinite(counted["snr"])), ("vetting", counted["accepted"])]:
            efficiency[stage] = fit_efficiency(magnitude_of(counted["true_flux"]), np.array(found))
        if fakes["accepted"][fakes["true_snr"] > 15].sum() < 0.5 * (counted["true_snr"] > 15).sum():
            warnings.warn(
                "Most of the bright implants were lost, so this search can't be relied on.", stacklevel=3
            )

    movers, rejected = mover_table(rows, series), candidates[~candidates["accepted"]]
    movers.meta.update(
        epoch=series.clock.epoch.isot if series.clock.epoch else "",
        frames=len(series.frames),
        fwhm=series.exposures.fwhm,
        velocities=len(velocity_grid(reach, series.exposures.fwhm)),
        least_snr=float(least_snr),
        **({"flux_limit": 10 ** (-0.4 * efficiency["vetting"].limit)} if efficiency["vetting"] else {}),
    )
    others = motion_columns(np.array(rejected["tracks"]), series)
    others["snr"], others["score"] = rejected["snr"], rejected["score"]
    stamps = np.array(list(rows["pictures"]), np.float32).reshape(-1, 1 + PARTS, SIZE, SIZE)
    return MoverSearch(
        movers, others, None if fakes is None else implant_table(fakes, series), efficiency, stamps
    )


def _with_fast(rows: Table, fast: list[Table], fwhm: float) -> Table:
    """The search may have found the same object in the frames where its trail went unmasked."""
    for row in fast:
        row["fast"] = True
        motion = np.hypot(*row["tracks"][0][2:])
        rows = rows[matches(np.array(rows["tracks"]), np.array(row["tracks"]), 3 * fwhm + 0.1 * motion) < 0]
        rows = vstack([rows, row])
    return rows[np.argsort(-np.array(rows["snr"]), kind="stable")]
