"""Read XISF files, as PixInsight and N.I.N.A. write them (XISF 1.0 specification)."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from astropy.io import fits

from trailmask.core import frame_shape
from trailmask.io._dates import parse_time
from trailmask.io._header import fix_header, to_printable
from trailmask.io._keywords import BAYER_CARDS
from trailmask.io._values import parse_quantity
from trailmask.io._wcs import remove_wcs
from trailmask.utils import require

# Each property with its card, and the factor from its unit to the card's.
_NUMBER_PROPERTIES = {
    "Instrument:ExposureTime": ("EXPTIME", 1),
    "Instrument:Camera:Gain": ("EGAIN", 1),
    "Instrument:Camera:ISOSpeed": ("ISOSPEED", 1),
    "Instrument:Camera:XBinning": ("XBINNING", 1),
    "Instrument:Camera:YBinning": ("YBINNING", 1),
    "Instrument:Sensor:Temperature": ("CCD-TEMP", 1),
    "Instrument:Sensor:TargetTemperature": ("SET-TEMP", 1),
    "Instrument:Sensor:XPixelSize": ("XPIXSZ", 1),
    "Instrument:Sensor:YPixelSize": ("YPIXSZ", 1),
    "Instrument:Telescope:FocalLength": ("FOCALLEN", 1000),  # from m to mm
    "Observation:Center:RA": ("RA", 1),
    "Observation:Center:Dec": ("DEC", 1),
}
_TEXT_PROPERTIES = {
    "Instrument:Camera:Name": "INSTRUME",
    "Instrument:Filter:Name": "FILTER",
    "Instrument:Telescope:Name": "TELESCOP",
    "Observation:Object:Name": "OBJECT",
}
_TIME_PROPERTIES = {"Observation:Time:Start": "DATE-OBS", "Observation:Time:End": "DATE-END"}
_SOLUTION_PREFIX = re.compile(r"(PCL:)?AstrometricSolution:")
_NONLINEAR_SOLUTION = re.compile("Spline|Distortion|ProjectiveTransformation")


def read_xisf(path: Path) -> tuple[np.ndarray, fits.Header]:
    """Read the first image of an XISF file, as (rows, columns) or (3, rows, columns), top row first."""
    file = require("xisf", "all").XISF(str(path))
    metadata = file.get_images_metadata()[0]
    columns, rows, channels = metadata["geometry"]
    frame_shape((rows, columns))
    planes = file.read_image(0, data_format="channels_first")
    # The xisf package takes every image for planar and little-endian.
    if metadata.get("pixelStorage") == "Normal":
        planes = np.moveaxis(planes.reshape(rows, columns, channels), -1, 0)
    planes = planes.byteswap() if metadata.get("byteOrder") == "big" else planes.copy()

    element = file.get_metadata_xml().find("{*}Image")
    properties = {name: entry["value"] for name, entry in metadata["XISFProperties"].items()}
    header = _read_keywords(element)
    _add_properties(header, properties)
    _add_solution(header, properties)
    if "imageType" in metadata:
        header.setdefault("IMAGETYP", to_printable(metadata["imageType"]))
    colour_filter = element.find("{*}ColorFilterArray")
    if colour_filter is not None and colour_filter.get("width") == colour_filter.get("height") == "2":
        for keyword in BAYER_CARDS:
            header.remove(keyword, ignore_missing=True)
        header["BAYERPAT"] = to_printable(colour_filter.get("pattern", ""))
    # What follows the grey plane, or the three colours, is opacity.
    return (planes[0] if channels < 3 else planes[:3]), header


def _read_keywords(image: Element) -> fits.Header:
    cards = []
    for element in image.iterfind("{*}FITSKeyword"):
        keyword = element.get("name", "").strip().upper()
        value = to_printable(element.get("value", "")).strip()
        comment = to_printable(element.get("comment", ""))
        if keyword in ("HISTORY", "COMMENT"):
            cards.append(fits.Card(keyword, value or comment))
        elif re.fullmatch(r"[A-Z0-9_-]{1,8}", keyword) and keyword not in ("END", "CONTINUE"):
            cards.append(fits.Card(keyword, _parse_value(value), comment))
    header = fix_header(fits.Header(cards).copy(strip=True))
    # These were written for a FITS file, and programs differ in whether they flip its rows for XISF.
    remove_wcs(header)
    header.remove("ROWORDER", ignore_missing=True, remove_all=True)
    return header


def _parse_value(text: str) -> str | bool | int | float:
    if text.startswith("'"):
        return text[1:].removesuffix("'").replace("''", "'").strip()
    if text in ("T", "F"):
        return text == "T"
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    number, unit = parse_quantity(text)
    return text if number is None or unit or "/" in text else number


def _add_properties(header: fits.Header, properties: dict[str, Any]) -> None:
    """Fill in the cards that the file's FITS keywords leave out."""
    for name, (keyword, factor) in _NUMBER_PROPERTIES.items():
        value = properties.get(name)
        if isinstance(value, int | float) and np.isfinite(value):
            header.setdefault(keyword, value * factor)
    for name, keyword in _TEXT_PROPERTIES.items():
        if text := properties.get(name):
            header.setdefault(keyword, to_printable(str(text)))
    for name, keyword in _TIME_PROPERTIES.items():
        if time := parse_time(str(properties.get(name))):
            header.setdefault(keyword, time)


def _add_solution(header: fits.Header, properties: dict[str, Any]) -> None:
    """Add PixInsight's plate solution, if a FITS WCS can say all of it: a linear, gnomonic one."""
    solution = {
        _SOLUTION_PREFIX.sub("", name): value
        for name, value in properties.items()
        if _SOLUTION_PREFIX.match(name)
    }
    if solution.get("ProjectionSystem") != "Gnomonic" or any(map(_NONLINEAR_SOLUTION.search, properties)):
        return
    parts = ("ReferenceCelestialCoordinates", "ReferenceImageCoordinates", "LinearTransformationMatrix")
    frame = solution.get("CelestialReferenceSystem") or properties.get("Observation:CelestialReferenceSystem")
    if not all(part in solution for part in parts) or frame not in ("ICRS", None):
        return
    sky_position, pixel_position, matrix = (solution[part] for part in parts)
    header["RADESYS"] = "ICRS"
    for axis, projection in enumerate(["RA---TAN", "DEC--TAN"], start=1):
        header[f"CTYPE{axis}"] = projection
        header[f"CRVAL{axis}"] = float(sky_position[axis - 1])
        # The centre of the first pixel is 0.5 in PixInsight, and 1 in FITS.
        header[f"CRPIX{axis}"] = float(pixel_position[axis - 1]) + 0.5
        header[f"CD{axis}_1"], header[f"CD{axis}_2"] = map(float, matrix[axis - 1])
