"""Between tracks on the search's own grid and clock, and the tables that users see."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Column, Table

from trailmask.movers._series import Series

MOTION = ("x", "y", "vx", "vy")
_STEP = 1e-3  # of the series' span, for rates on the sky


def motion_columns(tracks: np.ndarray, series: Series) -> Table:
    """x and y in the first frame at its mid-exposure, and their rates."""
    start, stop = (
        series.frames[0].alignment.to_frame(_at(tracks, _epoch(series) + later)) for later in (0, 1)
    )
    table = Table(np.hstack([start, (stop - start) / series.span]), names=MOTION)
    if series.clock.unit is not None:
        table["vx"].unit = table["vy"].unit = u.pix / series.clock.unit
    return table


def tracks_of(table: Table, series: Series) -> np.ndarray:
    """The inverse of `motion_columns`."""
    if missing := [name for name in (*MOTION, "flux") if name not in table.colnames]:
        raise ValueError(f"The implants have no column {missing[0]!r}; expected x, y, vx, vy and flux.")
    rate = None if series.clock.unit is None else u.pix / series.clock.unit
    x, y, vx, vy = (
        u.Quantity(table[name], rate).value
        if table[name].unit and name[0] == "v"
        else np.array(table[name], float)
        for name in MOTION
    )
    start, motion = np.column_stack([x, y]), np.column_stack([vx, vy]) * series.span
    if not np.isfinite([start, motion]).all() or not (np.array(table["flux"]) > 0).all():
        raise ValueError("Each implant needs a finite position and rate, and a positive flux.")
    start, stop = (series.frames[0].alignment.to_reference(points) for points in (start, start + motion))
    return np.hstack([start - _epoch(series) * (stop - start), stop - start])


def mover_table(rows: Table, series: Series) -> Table:
    tracks, unit = np.array(rows["tracks"]).reshape(-1, 4), series.reference.ccd.unit
    table = motion_columns(tracks, series)
    table["snr"], table["score"] = rows["snr"], rows["score"]
    for name in ("flux", "flux_err", "flux_net", "flux_net_err"):
        table[name] = Column(np.ma.filled(rows[name], np.nan), unit=unit)
    table["contaminated"], table["fast"] = (
        np.ma.filled(rows[name], False) for name in ("contaminated", "fast")
    )
    valid = np.zeros((len(rows), len(series.clock.times)), bool)
    valid[:, series.used] = rows["kept"]
    table["n_frames"], table["valid"] = valid.sum(axis=1), valid
    if (wcs := series.reference.stars.wcs) is not None:
        _add_sky_columns(table, tracks, np.array(rows["parts"]), wcs, series)
    return table


def _add_sky_columns(table: Table, tracks: np.ndarray, parts: np.ndarray, wcs: Any, series: Series) -> None:
    def on_sky(points: np.ndarray) -> Any:
        return wcs.pixel_to_world(*np.moveaxis(points, -1, 0)).icrs

    start = on_sky(_at(tracks, _epoch(series)))
    table["ra"], table["dec"] = (Column(angle.deg, unit="deg") for angle in (start.ra, start.dec))
    if (unit := series.clock.unit) is None:
        return
    middle = on_sky(tracks[:, :2])
    offsets = middle.spherical_offsets_to(on_sky(_at(tracks, _STEP)))
    for name, offset in zip(("ra_rate", "dec_rate"), offsets):
        table[name] = Column((offset / (_STEP * series.span * unit)).to(u.arcsec / u.h))
    if series.clock.epoch is None:
        return
    elapsed = (series.middle + parts[..., 0] * series.span) * unit
    places = on_sky(np.nan_to_num(parts[..., 1:3]))
    scale = middle.separation(on_sky(tracks[:, :2] + np.sqrt(0.5))).arcsec
    table["obs_mjd"] = series.clock.epoch.mjd + elapsed.to_value(u.day)
    for name, angle in [("obs_ra", places.ra), ("obs_dec", places.dec)]:
        table[name] = Column(np.where(np.isnan(elapsed), np.nan, angle.deg), unit="deg")
    for name in ("obs_ra_err", "obs_dec_err"):
        table[name] = Column(parts[..., 3] * scale[:, None], unit="arcsec")


def _epoch(series: Series) -> float:
    return -series.middle / series.span


def _at(tracks: np.ndarray, time: float) -> np.ndarray:
    return tracks[:, :2] + time * tracks[:, 2:]
