"""Measure a trail in the frame's own pixels: its profile, its brightness and the width of its mask."""

from trailmask.detect.measure._sampling import CrossSections, measure_pixel_noise, sample_cross_sections
from trailmask.detect.measure._trail import measure_line, measure_peak_snr, measure_trail

__all__ = [
    "CrossSections",
    "measure_line",
    "measure_peak_snr",
    "measure_pixel_noise",
    "measure_trail",
    "sample_cross_sections",
]
