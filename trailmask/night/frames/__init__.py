"""What headers and names say of a night's frames."""

from trailmask.night.frames._frame import Frame, describe_file
from trailmask.night.frames._names import (
    guess_frame_type,
    is_filter_name,
    is_rejects_folder,
    is_target_name,
    is_work_folder,
    normalise_filter,
    normalise_target,
)
from trailmask.night.frames._overscan import Readout, subtract_overscan

__all__ = [
    "Frame",
    "Readout",
    "describe_file",
    "guess_frame_type",
    "is_filter_name",
    "is_rejects_folder",
    "is_target_name",
    "is_work_folder",
    "normalise_filter",
    "normalise_target",
    "subtract_overscan",
]
