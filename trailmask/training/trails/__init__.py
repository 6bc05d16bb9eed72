"""Train the networks that find trails."""

from trailmask.training.trails._run import (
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
    "TrainingConfig",
    "check_output",
    "choose_held_out",
    "cut_windows",
    "train",
]
