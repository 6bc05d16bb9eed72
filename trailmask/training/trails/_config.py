"""The settings of a training run."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from trailmask.utils import MODELS


@dataclass(frozen=True)
class TrainingConfig:
    """How long and how hard to train. A step count of 0 leaves that network as it starts.

    Parameters
    ----------
    steps, verifier_steps : int
        Of the segmenter and of the verifier.
    scenes : int
        In which the verifier's candidates are collected. The calibration gets a tenth as many others.
    rate : float
        The peak learning rate of both networks.
    real_fraction : float
        Of the scenes, which are made from real frames.
    start : `~pathlib.Path` or None
        The model to go on from.
    keep_calibration : bool
        Whether the calibration stays near that of `start`, which was fitted to many cameras.
    preset : str
        The segmenter's size.
    seed : int
    """

    steps: int
    scenes: int
    verifier_steps: int
    rate: float
    real_fraction: float = 0.45
    start: Path | None = None
    keep_calibration: bool = False
    preset: str = "slim"
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.steps, self.verifier_steps, self.seed) < 0 or not 0 < self.rate < 1:
            raise ValueError("the steps and the seed can't be negative, and the rate must be between 0 and 1")


FROM_NOTHING = TrainingConfig(steps=96_000, scenes=54_000, verifier_steps=36_000, rate=3e-3)
# The bundled model's settings.
GOING_ON = TrainingConfig(steps=12_000, scenes=12_000, verifier_steps=5000, rate=1e-3)
FINE_TUNING = TrainingConfig(
    steps=1500,
    scenes=1000,
    verifier_steps=500,
    rate=3e-4,
    real_fraction=0.6,
    start=MODELS,
    keep_calibration=True,
)
