"""Bring the frames of a series on to one grid, and compare them."""

from trailmask.series._aligned import AlignedFrame, exposure_scales, make_warp
from trailmask.series._aligner import Aligner
from trailmask.series._alignment import make_unmoved
from trailmask.series._compare import MIN_FRAMES, compare_frames, search_frame
from trailmask.series._frame_list import FrameList, FramesLike
from trailmask.series._frames import StackFrame, restore_shape, to_planes, to_stack_frame
from trailmask.series._quality import Quality, measure_quality
from trailmask.series._reference import Reference, Registrar
from trailmask.series._register import Registration
from trailmask.series._report import Figures, Report
from trailmask.series._sky import Skies
from trailmask.series._sky_fit import measure_skies
from trailmask.series._spool import Spool
from trailmask.series._stamps import measure_stars
from trailmask.series._star_light import map_star_light
from trailmask.series._stars import find_star_field
from trailmask.series._units import grows_with_exposure
from trailmask.series._warp import Warp

__all__ = [
    "MIN_FRAMES",
    "AlignedFrame",
    "Aligner",
    "Figures",
    "FrameList",
    "FramesLike",
    "Quality",
    "Reference",
    "Registrar",
    "Registration",
    "Report",
    "Skies",
    "Spool",
    "StackFrame",
    "Warp",
    "compare_frames",
    "exposure_scales",
    "find_star_field",
    "grows_with_exposure",
    "make_unmoved",
    "make_warp",
    "map_star_light",
    "measure_quality",
    "measure_skies",
    "measure_stars",
    "restore_shape",
    "search_frame",
    "to_planes",
    "to_stack_frame",
]
