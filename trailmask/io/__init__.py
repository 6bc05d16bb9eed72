"""Reading frames, and writing masks and regions."""

from trailmask.io._dates import get_datetime, get_start_time
from trailmask.io._errors import decoding
from trailmask.io._extensions import OWN_NAMES, make_extensions, table_to_trails, users_plane
from trailmask.io._fits_file import BLOCK, open_fits
from trailmask.io._frame_file import DEFAULT_FOLDER, FrameFile, open_frame
from trailmask.io._frame_type import FrameType, get_frame_type, is_calibration, is_master
from trailmask.io._hdus import HduKey, companion, science_indices, select_hdus
from trailmask.io._header import full_header
from trailmask.io._interval import Interval, get_interval, list_intervals
from trailmask.io._keywords import (
    BAYER_CARDS,
    FORMAT_CARD,
    ORIGIN_CARD,
    STACK_CARD,
    get_bayer_pattern,
    get_binning,
    get_black_level,
    get_exposure,
    get_filter,
    get_gain,
    get_object_name,
    get_offset,
    get_row_order,
    get_source_format,
    get_temperature,
    get_unit,
    overscan_mask,
)
from trailmask.io._names import (
    MASK_SUFFIX,
    bare_name,
    expand_inputs,
    is_fits,
    is_frame,
    is_mask_file,
    is_other_format,
    is_preview,
    list_files,
    list_frames,
)
from trailmask.io._provenance import (
    Pointing,
    get_applied_steps,
    get_camera,
    get_pedestal,
    get_pointing,
    has_gain_setting,
    is_from_stacking_program,
    record_steps,
)
from trailmask.io._quiet import ignore_warnings
from trailmask.io._read import read, read_image, read_trails
from trailmask.io._regions import Drawing, read_drawing, regions_to_drawing, write_regions
from trailmask.io._values import get_number, get_text
from trailmask.io._wcs import add_colour_axis, is_usable_wcs, take_wcs
from trailmask.io._write import write_ccd

__all__ = [
    "BAYER_CARDS",
    "BLOCK",
    "DEFAULT_FOLDER",
    "FORMAT_CARD",
    "MASK_SUFFIX",
    "ORIGIN_CARD",
    "OWN_NAMES",
    "STACK_CARD",
    "Drawing",
    "FrameFile",
    "FrameType",
    "HduKey",
    "Interval",
    "Pointing",
    "add_colour_axis",
    "bare_name",
    "companion",
    "decoding",
    "expand_inputs",
    "full_header",
    "get_applied_steps",
    "get_bayer_pattern",
    "get_binning",
    "get_black_level",
    "get_camera",
    "get_datetime",
    "get_exposure",
    "get_filter",
    "get_frame_type",
    "get_gain",
    "get_interval",
    "get_number",
    "get_object_name",
    "get_offset",
    "get_pedestal",
    "get_pointing",
    "get_row_order",
    "get_source_format",
    "get_start_time",
    "get_temperature",
    "get_text",
    "get_unit",
    "has_gain_setting",
    "ignore_warnings",
    "is_calibration",
    "is_fits",
    "is_frame",
    "is_from_stacking_program",
    "is_mask_file",
    "is_master",
    "is_other_format",
    "is_preview",
    "is_usable_wcs",
    "list_files",
    "list_frames",
    "list_intervals",
    "make_extensions",
    "open_fits",
    "open_frame",
    "overscan_mask",
    "read",
    "read_drawing",
    "read_image",
    "read_trails",
    "record_steps",
    "regions_to_drawing",
    "science_indices",
    "select_hdus",
    "table_to_trails",
    "take_wcs",
    "users_plane",
    "write_ccd",
    "write_regions",
]
