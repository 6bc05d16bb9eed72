"""Find, mask and subtract the trails of one frame."""

from trailmask.masking._corrections import DEFAULT_WIDTH, label_to_trail, read_regions
from trailmask.masking._fill import fill_with_sky
from trailmask.masking._find import TrailFinder, find_trails
from trailmask.masking._fixed_lines import (
    MIN_FRAME_FRACTION,
    SAME_LINE,
    LineCount,
    is_fixed_on_detector,
    measure_own_height,
    measure_relief,
    overlaps,
    sample_ridge,
)
from trailmask.masking._mask import mask_trails
from trailmask.masking._subtract import subtract_trails

__all__ = [
    "DEFAULT_WIDTH",
    "MIN_FRAME_FRACTION",
    "SAME_LINE",
    "LineCount",
    "TrailFinder",
    "fill_with_sky",
    "find_trails",
    "is_fixed_on_detector",
    "label_to_trail",
    "mask_trails",
    "measure_own_height",
    "measure_relief",
    "overlaps",
    "read_regions",
    "sample_ridge",
    "subtract_trails",
]
