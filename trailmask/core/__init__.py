"""The data model: trails, labels, and frames with their masks and bitmasks."""

from trailmask.core._bits import (
    BIT_CARD,
    COUNT_CARD,
    DEFAULT_BIT,
    SUBTRACTED_CARD,
    bad_pixels,
    check_bit,
    flagged_pixels,
    is_bitmask,
    new_flags,
    recorded_bit,
)
from trailmask.core._ccddata import FORMAT_VERSION, PLANES, FlaggedCCDData
from trailmask.core._labels import KINDS, Label, LabelledFrame, polygon_axis
from trailmask.core._pixels import (
    as_planes,
    colour_planes,
    frame_shape,
    from_planes,
    grey_pixels,
    mean_of_planes,
    on_any_plane,
    on_every_plane,
    plane_axis,
    unpack_frame,
    unusable_pixels,
)
from trailmask.core._plot import stretch_image
from trailmask.core._trail import Trail, zoom_trail
from trailmask.core._trails import Trails, check_kinds
from trailmask.core._types import FrameLike, HeaderLike

__all__ = [
    "BIT_CARD",
    "COUNT_CARD",
    "DEFAULT_BIT",
    "FORMAT_VERSION",
    "KINDS",
    "PLANES",
    "SUBTRACTED_CARD",
    "FlaggedCCDData",
    "FrameLike",
    "HeaderLike",
    "Label",
    "LabelledFrame",
    "Trail",
    "Trails",
    "as_planes",
    "bad_pixels",
    "check_bit",
    "check_kinds",
    "colour_planes",
    "flagged_pixels",
    "frame_shape",
    "from_planes",
    "grey_pixels",
    "is_bitmask",
    "mean_of_planes",
    "new_flags",
    "on_any_plane",
    "on_every_plane",
    "plane_axis",
    "polygon_axis",
    "recorded_bit",
    "stretch_image",
    "unpack_frame",
    "unusable_pixels",
    "zoom_trail",
]
