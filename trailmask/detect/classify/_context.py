"""What is known of the frame in which candidates are judged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from trailmask.detect.classify._stars import StarField, measure_stars
from trailmask.detect.propose import CandidateSearch
from trailmask.imaging import BinnedImage, Pyramid

# Takes (..., 2) positions, and gives their red, green and blue as (3, ...).
ColourSampler: TypeAlias = Callable[[np.ndarray], np.ndarray]

_SOURCE_THRESHOLD = 4.0  # sigma


@dataclass
class FrameContext:
    """A frame, the search that proposed its candidates, and its colours if it has any."""

    pyramid: Pyramid
    search: CandidateSearch
    colour: ColourSampler | None = None

    @property
    def level(self) -> BinnedImage:
        """The finest level that was searched."""
        return self.pyramid[min(self.search.maps)]

    @cached_property
    def is_source(self) -> np.ndarray:
        """Whether every other pixel of `level` stands out of the noise."""
        return self.level.snr_image[::2, ::2] > _SOURCE_THRESHOLD

    @cached_property
    def stars(self) -> StarField:
        return measure_stars(self.level)
