"""The training loop that all networks share: optimising, resuming and exporting."""

from trailmask.training.loop._loop import DEVICE, export, optimise, restore, steps_done

__all__ = ["DEVICE", "export", "optimise", "restore", "steps_done"]
