"""The mix of simulated and real scenes that the networks learn from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trailmask.core import LabelledFrame
from trailmask.simulate import augmented_scene, simulated_scene


class SceneSource:
    """Draws scenes: `real_fraction` of them from real frames, half of those from frames with trails."""

    def __init__(self, frames: Sequence[LabelledFrame], real_fraction: float = 0.45) -> None:
        groups = [[frame for frame in frames if bool(frame.trails) == wanted] for wanted in (True, False)]
        self._groups = [group for group in groups if group]
        self._real_fraction = real_fraction if frames else 0

    def draw(self, size: int, rng: np.random.Generator) -> LabelledFrame:
        if rng.random() >= self._real_fraction:
            return simulated_scene(size, rng)
        group = self._groups[rng.integers(len(self._groups))]
        return augmented_scene(group[rng.integers(len(group))], size, rng)
