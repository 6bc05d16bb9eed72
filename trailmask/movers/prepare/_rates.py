"""Convert a user's rate of motion to pixels."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from astropy import units as u
from astropy.nddata import CCDData
from astropy.wcs.utils import proj_plane_pixel_area

from trailmask.io import get_number

RateLike: TypeAlias = u.Quantity | str | float

_ARCSEC_PER_MILLIRADIAN = 206.265  # a pixel in micrometres over a focal length in millimetres


def get_time_unit(rate: RateLike) -> u.UnitBase | None:
    """Return the unit of time in a rate, or None for a plain number. A ValueError refuses a bad rate."""
    try:
        quantity = u.Quantity(rate)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Got max_rate={rate!r}; expected a rate such as '60 arcsec/h'.") from error
    if not quantity.isscalar or not 0 < quantity.value < np.inf:
        raise ValueError(f"Got max_rate={quantity}; expected one positive rate.")
    if quantity.unit == u.one:
        return None
    if not quantity.unit.is_equivalent((u.arcsec / u.h, u.pix / u.h, 1 / u.h)):
        raise ValueError(
            f"Got max_rate={quantity}; expected an angle or pixels in a time, such as '60 arcsec/h'."
        )
    return next((base for base in quantity.unit.bases if base.is_equivalent(u.h)), u.s)


def rate_to_pixels(rate: RateLike, ccd: CCDData) -> float:
    """Convert a rate to pixels of ``ccd`` per the rate's own unit of time."""
    quantity = u.Quantity(rate)
    if not quantity.unit.is_equivalent(u.arcsec / u.h):
        return float(quantity.value)
    return float(quantity.to_value(u.arcsec / get_time_unit(rate)) / _get_pixel_scale(ccd))


def _get_pixel_scale(ccd: CCDData) -> float:
    """In arcseconds."""
    if ccd.wcs is not None:
        return float(np.sqrt(proj_plane_pixel_area(ccd.wcs.celestial)) * 3600)
    for keyword in ("PIXSCALE", "SECPIX", "SECPIXX"):
        if scale := get_number(ccd.meta, keyword):
            return scale
    pixel_size = get_number(ccd.meta, "XPIXSZ") or 0  # after binning
    focal_length = get_number(ccd.meta, "FOCALLEN") or 0
    if pixel_size <= 0 or focal_length <= 0:
        raise ValueError(
            "The frames have no WCS, PIXSCALE, or XPIXSZ and FOCALLEN; "
            "give the rate in pixels, such as '30 pix/h'."
        )
    return _ARCSEC_PER_MILLIRADIAN * pixel_size / focal_length
