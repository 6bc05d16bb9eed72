"""Profiles of trails and stars: one model for simulating and measuring."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trailmask.imaging._band import band_around
from trailmask.imaging._geometry import line_length

_FOUR_LN_2 = 4 * math.log(2)  # a Gaussian's exponent at one FWHM from its centre
_FAINTEST_DRAWN = 1e-5  # of the peak: under one count for any trail that 16 bits can hold
_MAX_DRAWN_FWHM = 8  # the wings of a small beta would otherwise cover the whole frame


def gaussian(offsets: np.ndarray, fwhm: float | np.ndarray) -> np.ndarray:
    """Return a Gaussian of peak 1 at `offsets` from its centre, which have the unit of `fwhm`."""
    return np.exp(-_FOUR_LN_2 * (offsets / fwhm) ** 2)


@dataclass(frozen=True)
class MoffatProfile:
    """A Moffat profile (Moffat 1969, A&A 3, 455) of peak 1, with an optional flat top.

    Parameters
    ----------
    fwhm : float
        The full width at half maximum, in pixels.
    beta : float
        The power of the wings. A small one gives broad wings, and a large one a Gaussian.
    flat_fraction : float
        The fraction of the FWHM that the top takes: near 0 for a point source, and larger for a defocused
        or saturated one.
    """

    fwhm: float
    beta: float = 3.5
    flat_fraction: float = 0.0

    def __call__(self, across: np.ndarray) -> np.ndarray:
        """Return the profile at distances from its centre, in pixels."""
        radius = np.maximum(np.abs(across) - self._top_half_width, 0) / self._core_width
        return (1 + radius * radius) ** -self.beta

    def half_width(self, fraction: float | np.ndarray) -> np.ndarray:
        """Return the distance from the centre, in pixels, at which the profile has fallen to `fraction`."""
        radius = np.sqrt(np.minimum(fraction, 1) ** (-1 / self.beta) - 1)
        return self._top_half_width + self._core_width * radius

    @property
    def _top_half_width(self) -> float:
        return self.flat_fraction * self.fwhm / 2

    @property
    def _core_width(self) -> float:
        return (1 - self.flat_fraction) * self.fwhm / 2 / (2 ** (1 / self.beta) - 1) ** 0.5


def draw_trail(
    image: np.ndarray, points: np.ndarray, peak: float | np.ndarray, profile: MoffatProfile
) -> None:
    """Add a trail with round ends to an image.

    Parameters
    ----------
    image : (rows, columns) `~numpy.ndarray` of float
        It is changed in place.
    points : (N, 2) `~numpy.ndarray`
        The centre line, as (x, y).
    peak : float or `~numpy.ndarray`
        The height of the centre line, in the image's unit: one value, or values evenly spaced from end to
        end.
    profile : `MoffatProfile`
        The cross-section.
    """
    length = line_length(points)
    half_width = min(float(profile.half_width(_FAINTEST_DRAWN)), _MAX_DRAWN_FWHM * profile.fwhm)
    band = band_around(points, half_width, image.shape)
    peak = np.atleast_1d(peak)
    height = np.interp(band.along, np.linspace(0, length, len(peak)), peak)
    past_end = np.maximum(0, np.maximum(-band.along, band.along - length))
    image[band.rows, band.columns] += height * profile(np.hypot(band.across, past_end))
