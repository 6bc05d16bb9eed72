"""A candidate trail, and the straightened strips of pixels along it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trailmask.imaging import distances_to_edge, line_length

MIN_FWHM = 1.4  # the least FWHM that is fitted, in a level's own pixels


@dataclass(frozen=True, eq=False)
class Candidate:
    """A centre line in the frame's pixels, proposed at binning `factor`.

    `span` is the width that the network saw, which covers all the lights of an aircraft. `starless_snr`
    is the S/N with the stars taken out, where that was measured. `stride` says how many times more pixels
    a long, bright track has than it needs to show.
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
        """Whether it is long, and runs from one edge of the frame to another."""
        return self.length > 800 and distances_to_edge(self.points[[0, -1]], shape).max() < 10

    def fwhm_at(self, factor: int) -> float:
        return max(self.fwhm / factor, MIN_FWHM)
