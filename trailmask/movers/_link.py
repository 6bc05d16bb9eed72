"""Recognise one object in the movers of several nights."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack

_PARALLAX = 0.08  # of the rate: the observer's own daily motion, for an asteroid beyond about 1 au
_CHANGE = 0.08  # of the rate, in a day
_LEAST_CHANGE = 0.4 * 24 / 206_265  # radians a day, in a day: the Earth's, at a stationary point
_LONGEST_GAP = 10  # days
_CLEARLY_BETTER = 4.0  # in chi-squared
_LIMIT = 13.0  # for four degrees of freedom


class _Tracklets(NamedTuple):
    """In days, and on the unit sphere."""

    times: np.ndarray
    places: np.ndarray
    rates: np.ndarray
    rate_errors: np.ndarray


def link_movers(nights: Iterable[Table]) -> Table:
    """Join the movers of nights up to ten days apart, and name each object.

    Two are linked if the mean of their rates carries one to the other, and no rival fits nearly as well.
    No orbit is fitted, so a near-Earth object, whose rate changes quickly, may stay unlinked.

    Parameters
    ----------
    nights : iterable of `~astropy.table.Table`
        Results of `find_movers`, from frames that have a WCS.

    Returns
    -------
    `~astropy.table.Table`
        All rows, without ``valid``. ``night`` is each one's table, ``name`` its object, and ``n_nights``
        the number of nights that object was found on.
    """
    tables = [require_positions(Table(night)) for night in nights]
    if not tables:
        raise ValueError("Got no tables to link.")
    tracklets, starts = [_tracklets(table) for table in tables], np.cumsum([0, *map(len, tables)])
    nights_of = np.repeat(np.arange(len(tables)), np.diff(starts))
    objects = np.arange(starts[-1])
    pairs = [(a, b) for a, b in combinations(range(len(tables)), 2) if len(tables[a]) and len(tables[b])]
    for a, b in sorted(
        pairs, key=lambda pair: abs(tracklets[pair[0]].times[0] - tracklets[pair[1]].times[0])
    ):
        for i, j in _clear_pairs(_misfits(tracklets[a], tracklets[b])):
            one, other = objects == objects[starts[a] + i], objects == objects[starts[b] + j]
            if not np.isin(nights_of[one], nights_of[other]).any():
                objects[one | other] = objects[one | other].min()

    for table in tables:
        table.remove_columns({"valid", "name", "night", "n_nights"}.intersection(table.colnames))
        table.meta.clear()
    linked = vstack(tables)
    _, numbers, counts = np.unique(objects, return_inverse=True, return_counts=True)
    names = np.array([object_name(number + 1) for number in numbers], "U8")
    linked.add_columns([names, nights_of, counts[numbers]], [0, 0, 0], ["name", "night", "n_nights"])
    return linked


def object_name(number: int) -> str:
    """No packed designation starts with two small letters."""
    return f"tm{number:05d}"


def require_positions(table: Table) -> Table:
    if table.meta.get("implants") or "lost_at" in table.colnames:
        raise ValueError("These are implants, not real objects.")
    if not {"obs_mjd", "obs_ra", "obs_dec"} <= set(table.colnames):
        raise ValueError(
            "The movers have no sky positions: that needs a WCS, and times in UTC, not DATE-LOC."
        )
    return table


def _tracklets(table: Table) -> _Tracklets:
    times, errors = (np.ma.filled(table[name], np.nan).view(np.ndarray) for name in ("obs_mjd", "obs_ra_err"))
    angles = (np.nan_to_num(np.ma.filled(table[name], 0).view(np.ndarray)) for name in ("obs_ra", "obs_dec"))
    places = np.moveaxis(SkyCoord(*angles, unit="deg").cartesian.xyz.value, 0, -1)
    weights = np.nan_to_num((errors * u.arcsec).to_value(u.rad) ** -2)
    middle = np.nansum(weights * times, axis=1) / weights.sum(axis=1)
    elapsed = np.nan_to_num(times - middle[:, None])
    leverage = (weights * elapsed**2).sum(axis=1)
    place = np.einsum("kp,kpc->kc", weights, places) / weights.sum(axis=1)[:, None]
    rates = np.einsum("kp,kpc->kc", weights * elapsed, places - place[:, None]) / leverage[:, None]
    return _Tracklets(middle, place, rates, leverage**-0.5)


def _misfits(one: _Tracklets, other: _Tracklets) -> np.ndarray:
    """Chi-squared of each pair. With steady acceleration, the way is the mean of the rates times the gap."""
    gaps = other.times - one.times[:, None]
    days = np.maximum(np.abs(gaps), 1e-3)
    mean, change = (one.rates[:, None] + other.rates) / 2, other.rates - one.rates[:, None]
    speed, noise = np.linalg.norm(mean, axis=-1), np.hypot(one.rate_errors[:, None], other.rate_errors)
    way = (other.places - one.places[:, None]) / np.copysign(days, gaps)[..., None]
    misfit = ((way - mean) ** 2).sum(axis=-1) / ((noise / 2) ** 2 + (_PARALLAX / 2 * speed) ** 2)
    misfit += (change**2).sum(axis=-1) / (
        noise**2 + ((_CHANGE * speed + _LEAST_CHANGE) * np.maximum(days, 1) / 2) ** 2
    )
    return np.where(days <= _LONGEST_GAP, misfit, np.inf)


def _clear_pairs(misfits: np.ndarray) -> list[tuple[int, int]]:
    pairs = []
    for i, j in enumerate(misfits.argmin(axis=1)):
        rivals = np.concatenate([np.delete(misfits[i], j), np.delete(misfits[:, j], i)])
        if misfits[i, j] < min(_LIMIT, rivals.min(initial=np.inf) - _CLEARLY_BETTER):
            pairs.append((i, j))
    return pairs
