"""From a night's folder to its stacks: sort the files, calibrate the lights, and write the results."""

from trailmask.night._calibration import Calibration
from trailmask.night._describe import describe_plan
from trailmask.night._plan import NightPlan, StackPlan, plan_night
from trailmask.night._run import StackOptions, StackResult, stack_night

__all__ = [
    "Calibration",
    "NightPlan",
    "StackOptions",
    "StackPlan",
    "StackResult",
    "describe_plan",
    "plan_night",
    "stack_night",
]
