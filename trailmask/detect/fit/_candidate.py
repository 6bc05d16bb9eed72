"""A line that might be a trail."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trailmask.imaging import distances_to_edge, line_length

MIN_FWHM = 1.4  # binned pixels; sampling and interpolation blur any line to about this
_MIN_CROSSING_LENGTH = 800  # pixels; shorter lines join two edges by chance
_EDGE_TOLERANCE = 10  # pixels


@dataclass(frozen=True, eq=False)
class Candidate:
    """A line that might be a trail. All lengths are in the frame's own pixels.

    Parameters
    ----------
    points : `~numpy.ndarray`
        The centre line, as (N, 2) positions (x, y).
    fwhm : float
        The width of its light.
    factor : int
        The binning at which it was proposed or last fitted.
    span : float
        The width that the segmenter saw, which covers all the lights of an aircraft.
    snr : float
        The matched-filter S/N of the whole line.
    stride : float
        How many times more pixels a long, bright line has than a fit needs.
    starless_snr : float or None
        The S/N with the stars taken out, where that was measured.
    """

    points: np.ndarray
    fwhm: float
    factor: int
    span: float = 0.0
    snr: float = 0.0
    stride: float = 1.0
    starless_snr: float | None = None

    @cached_property
    def length(self) -> float:
        return line_length(self.points)

    def crosses(self, shape: tuple[int, ...]) -> bool:
        """Tell whether it is long, and runs from one edge of a frame to another."""
        to_edge = distances_to_edge(self.points[[0, -1]], shape).max()
        return bool(self.length > _MIN_CROSSING_LENGTH and to_edge < _EDGE_TOLERANCE)

    def fwhm_at(self, factor: int) -> float:
        """Return its FWHM in the pixels of an image binned by `factor`."""
        return max(self.fwhm / factor, MIN_FWHM)
