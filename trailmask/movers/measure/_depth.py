"""Place implants in tiles, and say what became of each."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from astropy.table import Column, Table, vstack

from trailmask.imaging import is_inside
from trailmask.movers.measure._efficiency import flux_to_magnitude
from trailmask.movers.measure._implants import IMPLANT_SPACING, draw_implants
from trailmask.movers.measure._tables import FLUX_COLUMNS, make_motion_table, table_to_trajectories
from trailmask.movers.measure._vet_tile import ImplantedTile, ImplantResult
from trailmask.movers.measure._vetting import is_detector_defect
from trailmask.movers.prepare import MIN_DISPLACEMENT, POSITION, SearchSetup, Series, displacements
from trailmask.movers.search import cut_tile, split_into_windows
from trailmask.series import MIN_FRAMES

# The implants' S/N runs from seldom found to nearly always.
_MIN_IMPLANT_SNR = 3.5
_MAX_IMPLANT_SNR = 30
_MIN_PER_TILE = 3
_MAX_PER_TILE = 50
_RATE_TOLERANCE = 0.001  # an implant on a limit, but for rounding, is within it


def make_random_tiles(setup: SearchSetup, *, count: int, flux_error: float) -> Iterator[ImplantedTile]:
    """Yield tiles at random places, each as large as its implants need, so that a large frame costs no more.

    ``flux_error`` is that of a point source on empty sky, and sets the implants' fluxes.
    """
    rng = np.random.default_rng(0)
    shape = np.array(setup.series.shape)
    fwhm = setup.series.exposures.fwhm
    spacing = IMPLANT_SPACING * fwhm
    flux_range = _MIN_IMPLANT_SNR * flux_error, _MAX_IMPLANT_SNR * flux_error
    max_sides = [axis.stop - axis.start for axis in split_into_windows(setup)[0]]
    remaining = count
    while remaining > 0:
        sides = np.minimum(max_sides, int(spacing * np.sqrt(min(remaining, _MAX_PER_TILE))))
        in_tile = min(max(round(sides.prod() / spacing**2), _MIN_PER_TILE), remaining)
        # A window may be drawn overhanging the field, so that the edges are sampled as often as the middle.
        corner = rng.integers(-sides // 2, shape - sides // 2)
        top, left = corner.clip(0, shape - sides)
        window = np.s_[top : top + sides[0], left : left + sides[1]]
        implants = draw_implants(
            window,
            rng,
            count=in_tile,
            fwhm=fwhm,
            max_displacement=setup.max_displacement,
            flux_range=flux_range,
        )
        yield ImplantedTile(cut_tile(setup, window), implants)
        remaining -= in_tile


def make_given_tiles(setup: SearchSetup, given: Table) -> Iterator[ImplantedTile]:
    """Yield the tiles that hold a user's implants. One that is off the field goes to the nearest tile."""
    trajectories = table_to_trajectories(given, setup.series)
    implants = Table(
        {"trajectories": trajectories, "flux": np.array(given["flux"], float), "order": np.arange(len(given))}
    )
    height, width = setup.series.shape
    x, y = trajectories[POSITION].clip(0, [width - 1, height - 1]).T
    for rows, columns in split_into_windows(setup):
        inside = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
        if inside.any():
            yield ImplantedTile(cut_tile(setup, (rows, columns)), implants[inside])


def judge_implants(results: list[ImplantResult], setup: SearchSetup) -> Table:
    """Tabulate each implant with its candidate's measurements (or NaN), ``lost_at`` and ``counted``."""
    series = setup.series
    table = vstack([_join_candidates(result, series) for result in results])
    if "order" in table.colnames:
        table.sort("order")

    trajectories = np.array(table["trajectories"])
    lengths = displacements(trajectories)
    frames_inside = is_inside(series.exposures.positions(trajectories), series.shape).sum(axis=1)
    unsearchable = {
        "too fast": lengths > setup.max_displacement * (1 + _RATE_TOLERANCE),
        "too slow": lengths < MIN_DISPLACEMENT * series.exposures.fwhm * (1 - _RATE_TOLERANCE),
        "off frame": (frames_inside < MIN_FRAMES) | ~is_inside(trajectories[POSITION], series.shape),
        "masked": table["n_frames"] < MIN_FRAMES,
    }
    # The first that holds is the verdict.
    verdicts = {
        "": table["accepted"],
        **unsearchable,
        "vetting": np.isfinite(table["snr"]),
        "clipping": table["proposed"],
    }
    table["lost_at"] = np.select(list(map(np.array, verdicts.values())), list(verdicts), default="search")
    table["counted"] = ~np.any(list(unsearchable.values()), axis=0)
    return table


def make_implant_table(implants: Table, series: Series) -> Table:
    """Turn the result of `judge_implants` into the table that users see."""
    unit = series.reference.ccd.unit
    table = make_motion_table(np.array(implants["trajectories"]), series)
    table["flux"] = Column(implants["true_flux"], unit=unit)
    table["magnitude"] = flux_to_magnitude(implants["true_flux"])
    table["snr"] = implants["true_snr"]
    for name in ("n_frames", "counted", "lost_at", "score", "contaminated"):
        table[name] = implants[name]
    table["found_snr"] = implants["snr"]
    for name in FLUX_COLUMNS:
        table[f"found_{name}"] = Column(implants[name], unit=unit)
    table.meta["implants"] = True
    return table


def _join_candidates(result: ImplantResult, series: Series) -> Table:
    candidates = result.candidates
    table = result.implants.copy()
    table.rename_columns(["flux", "snr"], ["true_flux", "true_snr"])
    # An implant without a candidate has the row -1, which picks the value that is appended.
    rows = np.array(table["candidate"])
    for name in ("snr", "score", "disagreement", *FLUX_COLUMNS):
        table[name] = np.append(candidates[name], np.nan)[rows]
    accepted = np.array(candidates["accepted"]) & ~is_detector_defect(candidates, series)
    table["accepted"] = np.append(accepted, False)[rows]
    return table
