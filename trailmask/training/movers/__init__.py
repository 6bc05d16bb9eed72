"""Train the networks that vet and measure movers."""

from trailmask.training.movers._run import SERIES, STEPS, check_mover_output, retrain_movers, train_movers

__all__ = ["SERIES", "STEPS", "check_mover_output", "retrain_movers", "train_movers"]
