"""Sort a night's files by type, and its lights into stacks."""

from trailmask.night.sorting._inventory import STEP_BY_TYPE, Inventory, sort_calibration, sort_night
from trailmask.night.sorting._targets import group_lights

__all__ = ["STEP_BY_TYPE", "Inventory", "group_lights", "sort_calibration", "sort_night"]
