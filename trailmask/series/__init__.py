"""Bring the frames of a series on to one grid, and compare them."""

from trailmask.series._align import find_star_field
from trailmask.series._aligner import AlignedFrame, Aligner, Reference, exposure_scales
from trailmask.series._compare import MIN_FRAMES, compare_frames, search_frame
from trailmask.series._frames import StackFrame, restore_shape, to_planes, to_stack_frame
from trailmask.series._sky import Skies
from trailmask.series._sky_fit import measure_skies
from trailmask.series._spool import Spool

__all__ = [
    "MIN_FRAMES",
    "AlignedFrame",
    "Aligner",
    "Reference",
    "Skies",
    "Spool",
    "StackFrame",
    "compare_frames",
    "exposure_scales",
    "find_star_field",
    "measure_skies",
    "restore_shape",
    "search_frame",
    "to_planes",
    "to_stack_frame",
]
