"""Fit a proposed line to the pixels: its path, width, ends and signal-to-noise ratio."""

from trailmask.detect.fit._candidate import MIN_FWHM, Candidate
from trailmask.detect.fit._centre import centre_on_ridge
from trailmask.detect.fit._refine import refine
from trailmask.detect.fit._snr import measure_ridge_height, measure_snr

__all__ = ["MIN_FWHM", "Candidate", "centre_on_ridge", "measure_ridge_height", "measure_snr", "refine"]
