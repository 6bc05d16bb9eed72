"""What a header says of where a frame came from: its camera, its pointing, and what was done to it."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np
from astropy.coordinates import Angle, angular_separation
from astropy.io import fits

from trailmask.io._values import get_number, get_text

# As ccdproc and IRAF mark each step.
_STEP_CARDS = {
    "overscan": ("SUBOSCAN", "OVERSCAN"),
    "trim": ("TRIMIM", "TRIM"),
    "bias": ("SUBBIAS", "ZEROCOR", "BIASCOR"),
    "dark": ("SUBDARK", "DARKCOR"),
    "flat": ("FLATCOR",),
}
_NOT_DONE = re.compile(r"|false|f|no|none|omit|perform|\d+", re.IGNORECASE)
_CALSTAT_LETTERS = {"B": "bias", "D": "dark", "F": "flat"}  # MaxIm DL, ASTAP
_STACKING_PROGRAMS = re.compile("siril|pixinsight|ImageIntegration|ImageCalibration", re.IGNORECASE)
_DEGREES_PER_HOUR = 15
_MICRONS_PER_MM = 1000


class Pointing(NamedTuple):
    """Where a frame looks, in degrees."""

    ra: float
    dec: float
    field: float | None  # the frame's shorter side

    def measure_separation(self, other: Pointing) -> float:
        """Return the angle to another pointing, in degrees."""
        radians = np.radians([self.ra, self.dec, other.ra, other.dec])
        return float(np.degrees(angular_separation(*radians)))


def get_applied_steps(header: fits.Header) -> frozenset[str]:
    """Find which of "overscan", "trim", "bias", "dark" and "flat" another program has done already."""
    steps = {step for step, cards in _STEP_CARDS.items() if not _NOT_DONE.fullmatch(get_text(header, *cards))}
    status = get_text(header, "CALSTAT").upper()
    if re.fullmatch("[BDFMS]+", status):
        steps.update(step for letter, step in _CALSTAT_LETTERS.items() if letter in status)
    return frozenset(steps)


def record_steps(header: fits.Header, steps: frozenset[str]) -> None:
    """Write which of "bias", "dark" and "flat" were done, so that no program does them again."""
    if status := "".join(letter for letter, step in _CALSTAT_LETTERS.items() if step in steps):
        header["CALSTAT"] = status, "corrected for bias, dark and flat: B, D, F"


def is_from_stacking_program(header: fits.Header) -> bool:
    """Whether Siril or PixInsight wrote the file."""
    keywords = ("PROGRAM", "SOFTWARE", "SWCREATE", "CREATOR", "HISTORY", "COMMENT")
    return any(_STACKING_PROGRAMS.search(get_text(header, keyword)) for keyword in keywords)


def get_camera(header: fits.Header) -> str:
    """Find the camera's name."""
    return get_text(header, "INSTRUME", "CAMERA")


def get_pedestal(header: fits.Header) -> float:
    """Find the constant that was added to keep a calibrated frame positive. Programs differ in its sign."""
    return abs(get_number(header, "PEDESTAL") or 0.0)


def has_gain_setting(header: fits.Header) -> bool:
    """Whether `trailmask.io.get_gain` gives a setting of the camera, rather than electrons per adu."""
    return get_number(header, "GAINRAW", "ISOSPEED", "GAIN", "ISO") is not None


def get_pointing(header: fits.Header, shape: tuple[int, ...]) -> Pointing | None:
    """Find where the telescope pointed, and the size of the field of a frame of this shape."""
    for ra_card, dec_card in [("RA", "DEC"), ("OBJCTRA", "OBJCTDEC"), ("CRVAL1", "CRVAL2")]:
        ra = _parse_angle(header, ra_card, degrees_per_unit=_DEGREES_PER_HOUR)
        dec = _parse_angle(header, dec_card, degrees_per_unit=1)
        is_sky = ra_card != "CRVAL1" or get_text(header, "CTYPE1").startswith("RA")
        # Both are zero when no mount is connected.
        if is_sky and ra is not None and dec is not None and (ra or dec):
            scale = _get_pixel_scale(header)
            return Pointing(ra, dec, field=scale * min(shape[-2:]) if scale else None)
    return None


def _parse_angle(header: fits.Header, keyword: str, *, degrees_per_unit: float) -> float | None:
    """A decimal number is in degrees, and a sexagesimal one in the given unit."""
    number = get_number(header, keyword)
    if number is not None:
        return number
    text = get_text(header, keyword)
    if not re.fullmatch(r"[-+]?\d+([: ][0-5]?\d){1,2}(\.\d*)?", text):
        return None
    return Angle(text, unit="deg").degree * degrees_per_unit


def _get_pixel_scale(header: fits.Header) -> float | None:
    """In degrees."""
    pixel_size = get_number(header, "XPIXSZ")
    focal_length = get_number(header, "FOCALLEN")
    if pixel_size and focal_length:
        return float(np.degrees(pixel_size / _MICRONS_PER_MM / focal_length))
    return math.hypot(get_number(header, "CD1_1") or 0, get_number(header, "CD2_1") or 0) or None
