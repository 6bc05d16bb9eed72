"""Find, mask and subtract the trails of one frame."""

from trailmask.masking._corrections import DEFAULT_WIDTH, label_to_trail, read_regions
from trailmask.masking._fill import fill_with_sky
from trailmask.masking._find import TrailFinder, find_trails
from trailmask.masking._mask import mask_trails
from trailmask.masking._subtract import subtract_trails

__all__ = [
    "DEFAULT_WIDTH",
    "TrailFinder",
    "fill_with_sky",
    "find_trails",
    "label_to_trail",
    "mask_trails",
    "read_regions",
    "subtract_trails",
]
