"""Train the networks that find trails."""

from trailmask.training.trails._run import (
    FINE_TUNING,
    FROM_NOTHING,
    check_output,
    held_out_setups,
    train,
    windows_of,
)

__all__ = ["FINE_TUNING", "FROM_NOTHING", "check_output", "held_out_setups", "train", "windows_of"]
