"""Training of the networks: the only code that imports PyTorch."""

from trailmask.training.movers import SERIES, STEPS, check_mover_output, retrain_movers, train_movers
from trailmask.training.trails import (
    FINE_TUNING,
    FROM_NOTHING,
    TrainingConfig,
    check_output,
    choose_held_out,
    cut_windows,
    train,
)

__all__ = [
    "FINE_TUNING",
    "FROM_NOTHING",
    "SERIES",
    "STEPS",
    "TrainingConfig",
    "check_mover_output",
    "check_output",
    "choose_held_out",
    "cut_windows",
    "retrain_movers",
    "train",
    "train_movers",
]
