"""A user's rate of motion, in pixels."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import CCDData
from astropy.wcs.utils import proj_plane_pixel_area


def time_unit_of(rate: Any) -> u.UnitBase | None:
    """The unit of time that a rate is given in, or None for a plain number."""
    try:
        rate = u.Quantity(rate)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Got max_rate={rate!r}; expected a rate such as '60 arcsec/h'.") from error
    if not rate.isscalar or not 0 < rate.value < np.inf:
        raise ValueError(f"Got max_rate={rate}; expected one positive rate.")
    if rate.unit == u.one:
        return None
    if not rate.unit.is_equivalent((u.arcsec / u.h, u.pix / u.h, 1 / u.h)):
        raise ValueError(
            f"Got max_rate={rate}; expected an angle or pixels in a time, such as '60 arcsec/h'."
        )
    return next((base for base in rate.unit.bases if base.is_equivalent(u.h)), u.s)


def in_pixels(rate: Any, ccd: CCDData) -> float:
    """Pixels for each of the rate's own unit of time."""
    rate, unit = u.Quantity(rate), time_unit_of(rate)
    if unit is None or not rate.unit.is_equivalent(u.arcsec / u.h):
        return float(rate.value)
    return float(rate.to_value(u.arcsec / unit) / _pixel_scale(ccd))


def _pixel_scale(ccd: CCDData) -> float:
    """In arcseconds."""
    if ccd.wcs is not None:
        return float(np.sqrt(proj_plane_pixel_area(ccd.wcs.celestial)) * 3600)
    for card in ("PIXSCALE", "SECPIX", "SECPIXX"):
        if ccd.meta.get(card):
            return float(ccd.meta[card])
    size, focal_length = (float(ccd.meta.get(card) or 0) for card in ("XPIXSZ", "FOCALLEN"))
    if size <= 0 or focal_length <= 0:
        raise ValueError(
            "The frames have no WCS, PIXSCALE, or XPIXSZ and FOCALLEN; "
            "give the rate in pixels, such as '30 pix/h'."
        )
    return 206.265 * size / focal_length  # micrometres, after binning, over millimetres
