"""Write stacks, their previews and their tables."""

from trailmask.night.output._files import StackPaths, is_own_picture, is_tiff, write_stack
from trailmask.night.output._preview import render_preview
from trailmask.night.output._table import tabulate_frames

__all__ = ["StackPaths", "is_own_picture", "is_tiff", "render_preview", "tabulate_frames", "write_stack"]
