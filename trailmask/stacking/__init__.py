"""Align and combine frames, with stand-ins for ccdproc. Importing them patches nothing."""

from trailmask.stacking._align import align
from trailmask.stacking._combine import combine
from trailmask.stacking._combiner import Combiner
from trailmask.stacking._resample import ccd_process, transform_image, wcs_project
from trailmask.stacking._stack import stack_files

__all__ = [
    "Combiner",
    "align",
    "ccd_process",
    "combine",
    "stack_files",
    "transform_image",
    "wcs_project",
]
