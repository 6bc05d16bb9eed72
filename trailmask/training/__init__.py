"""Training of the networks: the only code that imports PyTorch."""

from trailmask.training.movers import SERIES, STEPS, check_mover_output, retrain_movers, train_movers
from trailmask.training.trails import FINE_TUNING, FROM_NOTHING, GOING_ON, TrainingConfig, train

__all__ = [
    "FINE_TUNING",
    "FROM_NOTHING",
    "GOING_ON",
    "SERIES",
    "STEPS",
    "TrainingConfig",
    "check_mover_output",
    "retrain_movers",
    "train",
    "train_movers",
]
