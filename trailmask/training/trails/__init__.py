"""Train the networks that find trails, and calibrate them."""

from trailmask.training.trails._config import FINE_TUNING, FROM_NOTHING, GOING_ON, TrainingConfig
from trailmask.training.trails._train import train

__all__ = ["FINE_TUNING", "FROM_NOTHING", "GOING_ON", "TrainingConfig", "train"]
