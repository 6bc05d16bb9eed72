"""Turn the numbers in a DS9 region file into pixels, by the rules that DS9 wrote them with."""

from __future__ import annotations

import math
import re

import numpy as np
from astropy import units as u
from astropy.coordinates import Angle, SkyCoord
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales, wcs_to_celestial_frame

from trailmask.core import HeaderLike
from trailmask.io._values import get_number

PIXEL_SYSTEMS = ("image", "physical", "detector", "amplifier")
SKY_FRAMES = {
    "icrs": "icrs",
    "fk5": "fk5",
    "j2000": "fk5",
    "fk4": "fk4",
    "b1950": "fk4",
    "galactic": "galactic",
    "ecliptic": "barycentricmeanecliptic",
    "wcs": None,  # the frame's own
}

_ANGULAR_UNITS = {'"': u.arcsec, "'": u.arcmin, "d": u.deg, "r": u.rad}
_SYSTEM_BY_SUFFIX = {"i": "image", "p": "physical"}
_SEXAGESIMAL = re.compile(r"[-+]?\d+[:hd]\d+[:m][\d.]+s?")
_NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)([\"'drip]?)")


class CoordinateMap:
    """A frame's coordinate systems.

    Each method takes numbers as they are written, and the name of the system that is in force.

    Parameters
    ----------
    shape : tuple of int
        The frame's rows and columns.
    header : `~astropy.io.fits.Header` or dict
        Its IRAF cards (``LTM``, ``LTV`` and so on) define the pixel systems.
    wcs : `~astropy.wcs.WCS` or None
    """

    def __init__(self, shape: tuple[int, int], header: HeaderLike, wcs: WCS | None) -> None:
        self.shape = shape
        self._header = header
        self._wcs = wcs

    @property
    def wcs(self) -> WCS:
        """The celestial WCS. It raises a ValueError if there is none."""
        if self._wcs is None or not self._wcs.has_celestial:
            raise ValueError("its regions are on the sky, but the frame has no WCS")
        return self._wcs if self._wcs.naxis == 2 else self._wcs.celestial

    def parse_positions(self, words: list[str], system: str) -> np.ndarray:
        """Turn x, y, x, y, ... into (N, 2) pixels that count from 0."""
        if system in PIXEL_SYSTEMS:
            values = np.reshape([_split_unit(word)[0] for word in words], (-1, 2))
            homogeneous = np.column_stack([values, np.ones(len(values))])
            return (homogeneous @ self._to_image(system))[:, :2] - 1

        in_hours = system not in ("galactic", "ecliptic")
        longitudes = [_parse_degrees(word, in_hours=in_hours) for word in words[0::2]]
        latitudes = [_parse_degrees(word, in_hours=False) for word in words[1::2]]
        sky = SkyCoord(longitudes, latitudes, unit=u.deg, frame=self._get_sky_frame(system))
        return np.column_stack(self.wcs.world_to_pixel(sky))

    def parse_length(self, word: str, system: str, *, axis: int = 1) -> float:
        """Turn a size along x (axis 0) or y (axis 1) into pixels. DS9 scales a bare length as along y."""
        value, suffix = _split_unit(word)
        system = _SYSTEM_BY_SUFFIX.get(suffix, system)
        if system in PIXEL_SYSTEMS and suffix not in _ANGULAR_UNITS:
            return value * self._to_image(system)[axis, axis]
        degrees = _ANGULAR_UNITS.get(suffix, u.deg).to(u.deg, value)
        return degrees / proj_plane_pixel_scales(self.wcs)[axis]

    def parse_direction(self, word: str, system: str) -> np.ndarray:
        """Turn an angle into a unit vector (x, y) in pixels."""
        angle = math.radians(_parse_degrees(word, in_hours=False))
        components = np.array([math.cos(angle), math.sin(angle)])
        if system in PIXEL_SYSTEMS:
            return components
        return components @ self._find_west_and_north(system)

    def _find_west_and_north(self, system: str) -> np.ndarray:
        """Two unit vectors. DS9 counts angles from west to north, as those lie at the frame's centre."""
        centre = (np.array(self.shape[::-1]) - 1) / 2
        sky = self.wcs.pixel_to_world(*centre).transform_to(self._get_sky_frame(system))
        step = proj_plane_pixel_scales(self.wcs)[1] * u.deg
        neighbours = sky.directional_offset_by([270, 0] * u.deg, step)
        west, north = np.column_stack(self.wcs.world_to_pixel(neighbours)) - centre
        north /= np.hypot(*north)
        normal = np.array([north[1], -north[0]])
        return np.array([normal * np.sign(normal @ west), north])

    def _get_sky_frame(self, system: str) -> object:
        return SKY_FRAMES[system] or wcs_to_celestial_frame(self.wcs)

    def _to_image(self, system: str) -> np.ndarray:
        """The 3 × 3 matrix that takes a row (x, y, 1) from a pixel system to the image's."""
        if system == "image":
            return np.eye(3)
        physical_to_image = self._read_matrix("LT")
        if system == "physical":
            return physical_to_image
        from_physical = self._read_matrix("DT" if system == "detector" else "AT")
        return np.linalg.solve(from_physical, physical_to_image)

    def _read_matrix(self, prefix: str) -> np.ndarray:
        matrix = np.eye(3)
        for column in (0, 1):
            keywords = [f"{prefix}M1_{column + 1}", f"{prefix}M2_{column + 1}", f"{prefix}V{column + 1}"]
            for row, keyword in enumerate(keywords):
                value = get_number(self._header, keyword)
                if value is not None:
                    matrix[row, column] = value
        return matrix


def find_system(word: str, system: str) -> str:
    """Find the system of a position, whose own notation overrides the one in force."""
    suffix = "d" if _SEXAGESIMAL.fullmatch(word) else _split_unit(word)[1]
    if suffix in _ANGULAR_UNITS and system in PIXEL_SYSTEMS:
        return "fk5"
    return _SYSTEM_BY_SUFFIX.get(suffix, system)


def _parse_degrees(word: str, *, in_hours: bool) -> float:
    if _SEXAGESIMAL.fullmatch(word):
        default_unit = u.hourangle if in_hours else u.deg
        return Angle(word, default_unit if ":" in word else None).deg
    value, suffix = _split_unit(word)
    return _ANGULAR_UNITS.get(suffix, u.deg).to(u.deg, value)


def _split_unit(word: str) -> tuple[float, str]:
    match = _NUMBER.fullmatch(word)
    if match is None:
        raise ValueError(f"{word[:40]!r} is not a number")
    return float(match[1]), match[2]
