"""Convert between trajectories on the search's own grid and times, and the tables that users see."""

from __future__ import annotations

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Column, Table
from astropy.wcs import WCS

from trailmask.movers.prepare import MOTION, POSITION, Series

FLUX_COLUMNS = ("flux", "flux_err", "flux_net", "flux_net_err")
_MOTION_COLUMNS = ("x", "y", "vx", "vy")
_TIME_STEP = 1e-3  # of the series' span, over which rates on the sky are measured


def make_motion_table(trajectories: np.ndarray, series: Series) -> Table:
    """Tabulate (n, 4) trajectories as x and y in the first frame at its mid-exposure, and their rates."""
    to_frame = series.frames[0].alignment.to_frame
    epoch = _get_epoch(series)
    start = to_frame(_positions_at(trajectories, epoch))
    stop = to_frame(_positions_at(trajectories, epoch + 1))
    table = Table(np.hstack([start, (stop - start) / series.span]), names=_MOTION_COLUMNS)
    table["vx"].unit = table["vy"].unit = _get_rate_unit(series)
    return table


def table_to_trajectories(table: Table, series: Series) -> np.ndarray:
    """Check a user's implants, and invert `make_motion_table` to give their (n, 4) trajectories."""
    for name in (*_MOTION_COLUMNS, "flux"):
        if name not in table.colnames:
            raise ValueError(f"The implants have no column {name!r}; expected x, y, vx, vy and flux.")

    def read_rate(name: str) -> np.ndarray:
        if table[name].unit:
            return u.Quantity(table[name], _get_rate_unit(series)).value
        return np.array(table[name], float)

    positions = np.column_stack([np.array(table[name], float) for name in ("x", "y")])
    motions = np.column_stack([read_rate("vx"), read_rate("vy")]) * series.span
    if not np.isfinite([positions, motions]).all() or not (np.array(table["flux"]) > 0).all():
        raise ValueError("Each implant needs a finite position and rate, and a positive flux.")
    to_reference = series.frames[0].alignment.to_reference
    start = to_reference(positions)
    motions = to_reference(positions + motions) - start
    return np.hstack([start - _get_epoch(series) * motions, motions])


def make_mover_table(movers: Table, series: Series) -> Table:
    """Turn accepted candidates into the table that `find_movers` returns."""
    trajectories = np.array(movers["trajectories"]).reshape(-1, 4)
    table = make_motion_table(trajectories, series)
    table["snr"] = movers["snr"]
    table["score"] = movers["score"]
    # Fast movers lack some of the columns.
    for name in FLUX_COLUMNS:
        table[name] = Column(np.ma.filled(movers[name], np.nan), unit=series.reference.ccd.unit)
    for name in ("contaminated", "fast"):
        table[name] = np.ma.filled(movers[name], False)
    valid = np.zeros((len(movers), len(series.time_axis.times)), bool)
    valid[:, series.input_indices] = movers["kept"]
    table["n_frames"] = valid.sum(axis=1)
    table["valid"] = valid

    wcs = series.reference.stars.wcs
    if wcs is not None:
        _add_sky_motion(table, trajectories, wcs, series)
        if series.time_axis.epoch is not None:
            _add_observations(table, movers, trajectories, wcs, series)
    return table


def _add_sky_motion(table: Table, trajectories: np.ndarray, wcs: WCS, series: Series) -> None:
    start = _to_sky(_positions_at(trajectories, _get_epoch(series)), wcs)
    table["ra"] = Column(start.ra.deg, unit="deg")
    table["dec"] = Column(start.dec.deg, unit="deg")
    if series.time_axis.unit is None:
        return
    middle = _to_sky(trajectories[POSITION], wcs)
    later = _to_sky(_positions_at(trajectories, _TIME_STEP), wcs)
    interval = _TIME_STEP * series.span * series.time_axis.unit
    for name, offset in zip(("ra_rate", "dec_rate"), middle.spherical_offsets_to(later)):
        table[name] = Column((offset / interval).to(u.arcsec / u.h))


def _add_observations(
    table: Table, movers: Table, trajectories: np.ndarray, wcs: WCS, series: Series
) -> None:
    """Add the time, sky position and error of each sub-stack."""
    time_axis = series.time_axis
    assert time_axis.epoch is not None
    elapsed = (series.mid_time + np.array(movers["substack_times"]) * series.span) * time_axis.unit
    table["obs_mjd"] = time_axis.epoch.mjd + elapsed.to_value(u.day)

    unused = np.isnan(elapsed)
    coordinates = _to_sky(np.nan_to_num(np.array(movers["substack_positions"])), wcs)
    table["obs_ra"] = Column(np.where(unused, np.nan, coordinates.ra.deg), unit="deg")
    table["obs_dec"] = Column(np.where(unused, np.nan, coordinates.dec.deg), unit="deg")

    # The local pixel scale, from a diagonal step of one pixel.
    middle = trajectories[POSITION]
    pixel_scales = _to_sky(middle, wcs).separation(_to_sky(middle + np.sqrt(0.5), wcs)).arcsec
    errors = np.array(movers["substack_errors"]) * pixel_scales[:, None]
    table["obs_ra_err"] = Column(errors, unit="arcsec")
    table["obs_dec_err"] = Column(errors, unit="arcsec")


def _to_sky(positions: np.ndarray, wcs: WCS) -> SkyCoord:
    x, y = np.moveaxis(positions, -1, 0)
    return wcs.pixel_to_world(x, y).icrs


def _get_rate_unit(series: Series) -> u.UnitBase | None:
    return None if series.time_axis.unit is None else u.pix / series.time_axis.unit


def _get_epoch(series: Series) -> float:
    """The first input frame's mid-exposure, in the search's own time."""
    return -series.mid_time / series.span


def _positions_at(trajectories: np.ndarray, time: float) -> np.ndarray:
    return trajectories[POSITION] + time * trajectories[MOTION]
