"""Image processing on plain arrays: lines, strips, backgrounds, profiles and robust statistics."""

from trailmask.imaging._background import BOX_SIZE, BinnedImage, interpolate_mesh
from trailmask.imaging._band import Band, band_around
from trailmask.imaging._cube import Statistic, count_valid, cube_statistic
from trailmask.imaging._curves import Curve, fit_curve
from trailmask.imaging._debayer import debayer
from trailmask.imaging._geometry import (
    distances_to,
    distances_to_each,
    distances_to_edge,
    fraction_near,
    is_inside,
    line_length,
    line_normals,
    points_at,
    resample_line,
    sample_line,
    stable_floor,
    zoom_points,
)
from trailmask.imaging._profiles import MoffatProfile, draw_trail, gaussian
from trailmask.imaging._pyramid import MIN_SIDE, Pyramid
from trailmask.imaging._radon import line_sums
from trailmask.imaging._statistics import (
    MAD_TO_STD,
    correlate_noise,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    robust_std,
    weighted_median,
)
from trailmask.imaging._strips import MAX_SIDE, bin_strip, extract_strip, ridge_kernel, strip_offsets

__all__ = [
    "BOX_SIZE",
    "MAD_TO_STD",
    "MAX_SIDE",
    "MIN_SIDE",
    "Band",
    "BinnedImage",
    "Curve",
    "MoffatProfile",
    "Pyramid",
    "Statistic",
    "band_around",
    "bin_strip",
    "correlate_noise",
    "count_valid",
    "cube_statistic",
    "debayer",
    "distances_to",
    "distances_to_each",
    "distances_to_edge",
    "draw_trail",
    "extract_strip",
    "fit_curve",
    "fraction_near",
    "gaussian",
    "interpolate_mesh",
    "is_inside",
    "line_length",
    "line_normals",
    "line_sums",
    "nan_to_zero",
    "nanmedian",
    "nanquantiles",
    "points_at",
    "resample_line",
    "ridge_kernel",
    "robust_std",
    "sample_line",
    "stable_floor",
    "strip_offsets",
    "weighted_median",
    "zoom_points",
]
