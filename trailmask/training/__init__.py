"""Training of the networks: the only code that imports PyTorch."""

from trailmask.training.movers import SERIES, STEPS, check_mover_output, retrain_movers, train_movers
from trailmask.training.trails import (
    FINE_TUNING,
    FROM_NOTHING,
    check_output,
    held_out_setups,
    train,
    windows_of,
)

__all__ = [
    "FINE_TUNING",
    "FROM_NOTHING",
    "SERIES",
    "STEPS",
    "check_mover_output",
    "check_output",
    "held_out_setups",
    "retrain_movers",
    "train",
    "train_movers",
    "windows_of",
]
