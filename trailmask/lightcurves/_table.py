"""The table of a light curve."""

from __future__ import annotations

import warnings

import numpy as np
from astropy.table import QTable
from astropy.time import Time
from astropy.utils.exceptions import AstropyUserWarning

from trailmask.lightcurves._ensemble import divide_by_ensemble, measure_excess_scatter
from trailmask.lightcurves._follow import Sighting
from trailmask.lightcurves._measure import StarFlux
from trailmask.series import (
    FrameList,
)

_TIME_SCALES = {"TAI": "tai", "TT": "tt", "TDB": "tdb", "LOCAL": "local"}  # any other is a name of UTC


def make_table(stars: list[list[StarFlux]], sightings: list[Sighting], inputs: FrameList) -> QTable:
    """Return the table of `light_curve`, from each frame's stars with the target first."""
    x, y, fluxes, variances, skies, trails = np.moveaxis(np.array(stars, float), 2, 0)
    causes = "it is saturated, masked or at the edge"
    for index in np.flatnonzero(np.isnan(fluxes[:, 1:]).all(axis=0)):
        warnings.warn(
            f"Comparison star {index} can't be measured in any frame: {causes}.",
            AstropyUserWarning,
            stacklevel=3,
        )
    relative, errors = divide_by_ensemble(fluxes, variances)
    if np.isnan(relative).all():
        raise ValueError(f"No frame gives a flux for both the target and a comparison star: {causes}.")

    table = QTable({"frame": np.arange(len(stars))})
    order = np.arange(len(stars))
    times = _tabulate_times(sightings, inputs)
    if times is not None:
        table["time"] = times
        order = np.argsort(times.unmasked.mjd, kind="stable")
    excess = measure_excess_scatter(relative[order], errors[order])
    table["flux"] = relative
    table["flux_err"] = np.hypot(errors, excess)
    table["trail"] = trails.any(axis=1)
    table["x"] = x[:, 0]
    table["y"] = y[:, 0]
    table["fwhm"] = [sighting.fwhm for sighting in sightings]
    table["sky"] = skies[:, 0]
    table["star_flux"] = fluxes
    table["star_flux_err"] = np.sqrt(variances)
    table["star_trail"] = trails > 0
    table.meta["excess_scatter"] = excess
    return table


def _tabulate_times(sightings: list[Sighting], inputs: FrameList) -> Time | None:
    """The mid-exposure times, masked where a frame has none; None if no frame has one."""
    known = [sighting.interval for sighting in sightings if sighting.interval is not None]
    if not known:
        return None
    scale = known[0].scale
    times = Time([known[0].middle] * len(sightings), scale=_TIME_SCALES.get(scale, "utc"))
    for index, sighting in enumerate(sightings):
        if sighting.interval is not None and sighting.interval.scale == scale:
            times[index] = sighting.interval.middle
        else:
            times[index] = np.ma.masked
            warnings.warn(
                f"{inputs.describe(index)} has no time in {scale}.", AstropyUserWarning, stacklevel=4
            )
    times.format = "isot"
    return times
