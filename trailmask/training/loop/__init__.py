"""The training loop that all networks share: optimising, resuming and exporting."""

from trailmask.training.loop._loop import DEVICE, optimise, steps_done
from trailmask.training.loop._onnx import export, restore

__all__ = ["DEVICE", "export", "optimise", "restore", "steps_done"]
