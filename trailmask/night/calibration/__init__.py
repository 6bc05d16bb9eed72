"""Match calibration frames to lights, make the masters, and apply them."""

from trailmask.night.calibration._calibrator import Calibrator, needs_hot_pixel_search
from trailmask.night.calibration._matching import Library, Match
from trailmask.night.calibration._sets import FrameSet

__all__ = ["Calibrator", "FrameSet", "Library", "Match", "needs_hot_pixel_search"]
