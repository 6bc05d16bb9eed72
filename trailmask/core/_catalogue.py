"""Trails as a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Column, Table
from astropy.wcs import WCS

from trailmask.core._labels import KINDS
from trailmask.core._trail import Trail


def make_catalogue(
    trails: Sequence[Trail], *, wcs: WCS | None, unit: u.UnitBase | None, limit: float
) -> Table:
    """Return a row for each trail of a frame with this WCS, unit of brightness and detection limit."""
    table = Table(meta={"limit": limit})
    table["kind"] = np.array([trail.kind for trail in trails], "U9")

    ends = np.array([trail.points[[0, -1]] for trail in trails]).reshape(-1, 2, 2)  # (trail, end, xy)
    for end in (0, 1):
        table[f"x{end}"] = ends[:, end, 0]
        table[f"y{end}"] = ends[:, end, 1]
    sky = _to_icrs(ends, wcs)
    if sky is not None:
        for end in (0, 1):
            table[f"ra{end}"] = Column(sky.ra.deg[:, end], unit=u.deg)
            table[f"dec{end}"] = Column(sky.dec.deg[:, end], unit=u.deg)

    column_units = {
        "length": u.pix,
        "width": u.pix,
        "fwhm": u.pix,
        "angle": u.deg,
        "snr": None,
        "flux": unit,
        "flux_err": unit,
        "surface_brightness": unit,
        "surface_brightness_err": unit,
        "score": None,
    }
    for name, column_unit in column_units.items():
        table[name] = Column([getattr(trail, name) for trail in trails], dtype=float, unit=column_unit)
    for kind in KINDS:
        table[f"p_{kind}"] = np.array([trail.probabilities.get(kind, np.nan) for trail in trails], float)
    table["width_capped"] = np.array([trail.width_capped for trail in trails], bool)
    return table


def _to_icrs(points: np.ndarray, wcs: WCS | None) -> SkyCoord | None:
    """The sky positions of (..., 2) pixels, if the WCS has any."""
    if wcs is None:
        return None
    # A sliced or generalised WCS has only the shared high-level interface.
    if not getattr(wcs, "has_celestial", wcs.pixel_n_dim == 2):
        return None
    if wcs.pixel_n_dim != 2:
        wcs = wcs.celestial
    sky = wcs.pixel_to_world(points[..., 0], points[..., 1])
    return sky.icrs if isinstance(sky, SkyCoord) else None
