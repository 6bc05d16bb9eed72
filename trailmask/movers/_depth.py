"""Search for implants, and say what became of each."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from astropy.table import Column, Table, vstack

from trailmask.imaging import is_inside
from trailmask.movers._efficiency import magnitude_of
from trailmask.movers._implants import SPACING, random_implants
from trailmask.movers._series import Series
from trailmask.movers._shift_stack import SLOWEST
from trailmask.movers._tables import motion_columns, tracks_of
from trailmask.movers._tile import Tile, TileResult
from trailmask.movers._tiling import tile_around, windows_of
from trailmask.movers._vetting import is_detector_defect
from trailmask.series import MIN_FRAMES

SEARCHED = ("search", "clipping", "vetting", "")  # the stages that count towards the efficiency
_SNRS = (3.5, 30)
_FOR_ONE_TILE = 50
_MEASURED = ("snr", "score", "flux", "flux_err", "flux_net", "flux_net_err", "disagreement")


def random_tiles(series: Series, reach: float, count: int, flux_error: float) -> Iterator[Tile]:
    """Windows at random places, each as large as its implants need, so that a large frame costs no more."""
    rng, fwhm = np.random.default_rng(0), series.exposures.fwhm
    largest = [part.stop - part.start for part in windows_of(series, reach)[0]]
    while count > 0:
        sides = np.minimum(largest, int(SPACING * fwhm * np.sqrt(min(count, _FOR_ONE_TILE))))
        own = int(np.clip(round(sides.prod() / (SPACING * fwhm) ** 2), 3, count))
        # Overshooting gives the frame's edges their share.
        top, left = np.clip(rng.integers(-sides // 2, series.shape - sides // 2), 0, series.shape - sides)
        window = slice(top, top + sides[0]), slice(left, left + sides[1])
        fluxes = _SNRS[0] * flux_error, _SNRS[1] * flux_error
        yield tile_around(series, window, reach, random_implants(own, window, fwhm, reach, fluxes, rng))
        count -= own


def given_tiles(series: Series, reach: float, given: Table) -> Iterator[Tile]:
    tracks = tracks_of(given, series)
    implants = Table(
        {"track": tracks, "flux": np.array(given["flux"], float), "order": np.arange(len(given))}
    )
    x, y = tracks[:, :2].clip(0, np.array(series.shape[::-1]) - 1).T
    for rows, columns in windows_of(series, reach):
        own = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
        if own.any():
            yield tile_around(series, (rows, columns), reach, implants[own])


def outcomes(results: list[TileResult], series: Series, reach: float) -> Table:
    """A row for each implant. Its candidate's columns are there too, with NaN if it has none."""
    parts = []
    for candidates, implants, _ in results:
        assert implants is not None
        rows = np.array(implants["row"])
        accepted = np.array(candidates["accepted"]) & ~is_detector_defect(candidates, series)
        part = Table({"true_flux": implants["flux"], "true_snr": implants["snr"]})
        for name in {"track", "n_frames", "proposed", "order"}.intersection(implants.colnames):
            part[name] = implants[name]
        for name in _MEASURED:
            part[name] = np.append(candidates[name], np.nan)[rows]
        part["accepted"] = np.append(accepted, False)[rows]
        parts.append(part)
    rows = vstack(parts)
    if "order" in rows.colnames:
        rows.sort("order")

    tracks, exposures = np.array(rows["track"]), series.exposures
    motion = np.hypot(*tracks[:, 2:].T)
    in_frame = is_inside(exposures.positions(tracks), series.shape).sum(axis=1) >= MIN_FRAMES
    stages = {
        "": rows["accepted"],
        "too fast": motion > reach * 1.001,
        "too slow": motion < SLOWEST * exposures.fwhm * 0.999,
        "off frame": ~in_frame | ~is_inside(tracks[:, :2], series.shape),
        "masked": rows["n_frames"] < MIN_FRAMES,
        "vetting": np.isfinite(rows["snr"]),
        "clipping": rows["proposed"],
    }
    rows["lost_at"] = np.select([np.array(one) for one in stages.values()], list(stages), "search")
    rows["counted"] = ~np.any([stages[name] for name in stages if name not in SEARCHED], axis=0)
    return rows


def implant_table(rows: Table, series: Series) -> Table:
    table, unit = motion_columns(np.array(rows["track"]), series), series.reference.ccd.unit
    table["flux"], table["magnitude"] = Column(rows["true_flux"], unit=unit), magnitude_of(rows["true_flux"])
    table["snr"] = rows["true_snr"]
    for name in ("n_frames", "counted", "lost_at", "score", "contaminated"):
        table[name] = rows[name]
    table["found_snr"] = rows["snr"]
    for name in ("flux", "flux_err", "flux_net", "flux_net_err"):
        table[f"found_{name}"] = Column(rows[name], unit=unit)
    table.meta["implants"] = True
    return table
