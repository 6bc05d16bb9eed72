"""A camera's record of an exposure, as FITS cards."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from astropy.io import fits

from trailmask.io._dates import parse_time
from trailmask.io._values import get_number, get_text


def exif_to_header(tags: Mapping[str, Any]) -> fits.Header:
    """Make the cards for the exposure, the ISO speed and the time.

    Parameters
    ----------
    tags : mapping
        EXIF values, by the names of their tags.

    Returns
    -------
    `~astropy.io.fits.Header`
        A camera's clock shows local time, so there is a ``DATE-OBS`` only if it recorded its time zone.
    """
    values = {name: _to_text(value) for name, value in tags.items()}
    header = fits.Header()
    if exposure := get_number(values, "EXPOSURETIME"):
        header["EXPTIME"] = exposure, "[s]"
    if iso_speed := get_number(values, "ISOSPEEDRATINGS"):
        header["ISOSPEED"] = round(iso_speed)
    time = get_text(values, "DATETIMEORIGINAL")
    fraction = get_text(values, "SUBSECTIMEORIGINAL")
    if fraction.isdigit():
        time += f".{fraction}"
    if local_time := parse_time(time):
        header["DATE-LOC"] = local_time
    zone = get_text(values, "OFFSETTIMEORIGINAL")
    if zone and (utc := parse_time(time + zone)):
        header["DATE-OBS"] = utc
    return header


def _to_text(value: object) -> str:
    if isinstance(value, tuple) and len(value) == 2:  # a rational, as tifffile gives it
        return "/".join(map(str, value))
    return str(value).strip("\0 ")
