"""The light of a trail: one model for simulating, measuring and subtracting."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.imaging._geometry import band_around, line_length


@dataclass(frozen=True)
class MoffatProfile:
    """A Moffat profile with a flat top, of peak 1.

    `flat_fraction` is the share of the FWHM that the top takes: near 0 for a point source, and larger for a
    defocused or saturated one.
    """

    fwhm: float
    beta: float = 3.5
    flat_fraction: float = 0.0

    def __call__(self, across: np.ndarray) -> np.ndarray:
        flank = np.maximum(np.abs(across) - self.flat_fraction * self.fwhm / 2, 0) / self._core
        return (1 + flank * flank) ** -self.beta

    def half_width(self, share: float | np.ndarray) -> np.ndarray:
        """The distance from the centre at which the light has fallen to a share of its peak."""
        return self.flat_fraction * self.fwhm / 2 + self._core * np.sqrt(
            np.minimum(share, 1) ** (-1 / self.beta) - 1
        )

    @property
    def _core(self) -> float:
        return (1 - self.flat_fraction) * self.fwhm / 2 / (2 ** (1 / self.beta) - 1) ** 0.5


def draw_trail(
    image: np.ndarray, points: np.ndarray, peak: float | np.ndarray, section: MoffatProfile
) -> None:
    """Add a trail to a float image.

    `peak` is the height of the centre line: one value, or values evenly spaced from end to end.
    """
    length = line_length(points)
    band = band_around(points, min(float(section.half_width(1e-5)), 8 * section.fwhm), image.shape)
    peak = np.atleast_1d(peak)
    height = np.interp(band.along, np.linspace(0, length, len(peak)), peak)
    overshoot = np.maximum(0, np.maximum(-band.along, band.along - length))
    image[band.rows, band.columns] += height * section(np.hypot(band.across, overshoot))
