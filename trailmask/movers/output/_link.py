"""Recognise one object in the movers of several nights."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack

_DIURNAL_PARALLAX = 0.08  # of the rate: the observer's own motion, for an asteroid beyond about 1 au
_ACCELERATION = 0.08  # of the rate, per day
_MIN_ACCELERATION = (0.4 * u.arcsec / u.h).to_value(u.rad / u.day)  # per day, at a stationary point
_MIN_GAP = 1e-3  # days; it keeps simultaneous tracklets from dividing by zero
_MAX_GAP = 10  # days
_MAX_CHI_SQUARED = 13.0  # 99% for four degrees of freedom
_MIN_MARGIN = 4.0  # in chi-squared, over the next best pairing


class _Tracklets(NamedTuple):
    """Straight lines fitted to one night's positions, on the unit sphere."""

    mjds: np.ndarray  # (n,)
    positions: np.ndarray  # (n, xyz)
    rates: np.ndarray  # (n, xyz), in radians per day
    rate_errors: np.ndarray  # (n,)


def link_movers(nights: Iterable[Table]) -> Table:
    """Join the movers of nights up to ten days apart, and name each object.

    Two are linked if the mean of their rates carries one to the other, and no other pairing fits nearly as
    well. No orbit is fitted, so a near-Earth object, whose rate changes quickly, may stay unlinked.

    Parameters
    ----------
    nights : iterable of `~astropy.table.Table`
        Results of `find_movers`, from frames that have a WCS.

    Returns
    -------
    `~astropy.table.Table`
        All rows, without ``valid``. ``night`` is each one's table, ``name`` its object, and ``n_nights``
        the number of nights that object was found on.

    Examples
    --------
    An asteroid goes north at 30″ an hour, and is seen again a day later:

    >>> from trailmask.movers import find_movers, link_movers
    >>> from trailmask.simulate import make_series
    >>> monday = find_movers(make_series([(100, 120, 0, 30, 2000)], frames=6), "40 arcsec/h", implants=0)
    >>> tuesday = monday.copy()
    >>> tuesday["obs_mjd"] += 1
    >>> tuesday["obs_dec"] += 24 * 30 / 3600
    >>> print(link_movers([monday, tuesday])["name", "night", "n_nights"])
      name  night n_nights
    ------- ----- --------
    tm00001     0        2
    tm00001     1        2
    """
    tables = [Table(night) for night in nights]
    if not tables:
        raise ValueError("Got no tables to link.")
    for table in tables:
        check_sky_positions(table)
    row_nights = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    labels = _label_objects([_fit_tracklets(table) for table in tables], row_nights)
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)

    for table in tables:
        table.remove_columns({"valid", "name", "night", "n_nights"}.intersection(table.colnames))
        table.meta.clear()
    linked = vstack(tables)
    names = np.array([make_object_name(number + 1) for number in numbers], "U8")
    linked.add_columns(
        [names, row_nights, counts[numbers]], indexes=[0, 0, 0], names=["name", "night", "n_nights"]
    )
    return linked


def make_object_name(number: int) -> str:
    """Name an object. No packed designation starts with two small letters."""
    return f"tm{number:05d}"


def check_sky_positions(table: Table) -> None:
    """Raise a ValueError unless a table holds real movers, with times and positions on the sky."""
    if table.meta.get("implants") or "lost_at" in table.colnames:
        raise ValueError("These are implants, not real objects.")
    if not {"obs_mjd", "obs_ra", "obs_dec"} <= set(table.colnames):
        raise ValueError(
            "The movers have no sky positions: that needs a WCS, and times in UTC, not DATE-LOC."
        )


def _label_objects(nights: list[_Tracklets], row_nights: np.ndarray) -> np.ndarray:
    """A label for each row, which the rows of one object have in common."""
    labels = np.arange(len(row_nights))
    first_rows = np.searchsorted(row_nights, np.arange(len(nights)))
    # The nearest nights come first, since their links are the surest.
    night_pairs = list(combinations(np.unique(row_nights), 2))
    night_pairs.sort(key=lambda pair: abs(nights[pair[0]].mjds[0] - nights[pair[1]].mjds[0]))
    for first, second in night_pairs:
        for row, column in _find_unambiguous_pairs(_compute_chi_squared(nights[first], nights[second])):
            first_object = labels == labels[first_rows[first] + row]
            second_object = labels == labels[first_rows[second] + column]
            # An object can't be seen twice in a night.
            if not np.isin(row_nights[first_object], row_nights[second_object]).any():
                merged = first_object | second_object
                labels[merged] = labels[merged].min()
    return labels


def _fit_tracklets(table: Table) -> _Tracklets:
    """A weighted straight line through each row's sub-stacks."""

    def read(name: str) -> np.ndarray:
        return np.asarray(np.ma.filled(table[name], np.nan))

    coordinates = SkyCoord(np.nan_to_num(read("obs_ra")), np.nan_to_num(read("obs_dec")), unit="deg")
    vectors = np.moveaxis(coordinates.cartesian.xyz.value, 0, -1)
    weights = np.nan_to_num((read("obs_ra_err") * u.arcsec).to_value(u.rad) ** -2)
    total_weights = weights.sum(axis=1)
    mjds = read("obs_mjd")
    mean_mjds = np.nansum(weights * mjds, axis=1) / total_weights
    positions = np.einsum("kp,kpc->kc", weights, vectors) / total_weights[:, None]
    elapsed = np.nan_to_num(mjds - mean_mjds[:, None])
    rate_weights = (weights * elapsed**2).sum(axis=1)
    rates = np.einsum("kp,kpc->kc", weights * elapsed, vectors - positions[:, None]) / rate_weights[:, None]
    return _Tracklets(mean_mjds, positions, rates, rate_errors=rate_weights**-0.5)


def _compute_chi_squared(first: _Tracklets, second: _Tracklets) -> np.ndarray:
    """For each pair. Under a steady acceleration, the rate between two nights is the mean of their own."""
    gaps = second.mjds - first.mjds[:, None]
    days = np.maximum(np.abs(gaps), _MIN_GAP)
    mean_rates = (first.rates[:, None] + second.rates) / 2
    speeds = np.linalg.norm(mean_rates, axis=-1)
    noise = np.hypot(first.rate_errors[:, None], second.rate_errors)

    implied_rates = (second.positions - first.positions[:, None]) / np.copysign(days, gaps)[..., None]
    mean_variance = (noise / 2) ** 2 + (_DIURNAL_PARALLAX / 2 * speeds) ** 2
    chi_squared = ((implied_rates - mean_rates) ** 2).sum(axis=-1) / mean_variance

    rate_changes = second.rates - first.rates[:, None]
    allowed_change = (_ACCELERATION * speeds + _MIN_ACCELERATION) * np.maximum(days, 1) / 2
    chi_squared += (rate_changes**2).sum(axis=-1) / (noise**2 + allowed_change**2)
    return np.where(days <= _MAX_GAP, chi_squared, np.inf)


def _find_unambiguous_pairs(chi_squared: np.ndarray) -> Iterator[tuple[int, int]]:
    for row, column in enumerate(chi_squared.argmin(axis=1)):
        others = np.concatenate([np.delete(chi_squared[row], column), np.delete(chi_squared[:, column], row)])
        if chi_squared[row, column] < min(_MAX_CHI_SQUARED, others.min(initial=np.inf) - _MIN_MARGIN):
            yield row, column
