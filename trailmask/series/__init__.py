"""Bring the frames of a series on to one grid, and compare them."""

from trailmask.series._align import find_star_field
from trailmask.series._aligner import AlignedFrame, Aligner, Reference, exposure_scales
from trailmask.series._compare import MIN_FRAMES, compare_frames
from trailmask.series._frames import needs_search, to_stack_frame
from trailmask.series._layers import Spool, StackFrame
from trailmask.series._sky import Skies, measure_skies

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
    "needs_search",
    "to_stack_frame",
]
