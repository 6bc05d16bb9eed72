"""Read a frame's pixels, ready for calibration."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.core import FlaggedCCDData
from trailmask.imaging import MAD_TO_STD, nanmedian
from trailmask.io import get_black_level, read
from trailmask.night.frames import Frame, Readout, subtract_overscan

FULL_SCALE = 65535.0  # adu: what Siril and PixInsight store as 1
SATURATION = 0.95  # of the full scale; most cameras stop a little short of it
_MAX_CLIPPED_FRACTION = 0.05  # of a frame's pixels, at its highest value
_MIN_WHITE_LEVEL = 0.05  # of the full scale; a 12-bit sensor reaches 0.06
_MAX_UNIT_SCALED = 1.0 + 1e-3
_SAMPLE_SIDE = 192  # pixels; a median of so many squared is good to 1% of the noise


@dataclass
class Exposure:
    """A frame's pixels, less the bias level that its overscan or black level gives."""

    frame: Frame
    ccd: FlaggedCCDData  # untrimmed, in float32
    readout: Readout | None
    overscan_level: float
    black_level: np.ndarray  # (2, 2)
    full_scale: float  # the value of a saturated 16-bit pixel, in these pixels' scale
    is_8_bit: bool
    is_saturated: bool  # in much of the frame

    @property
    def pixels(self) -> np.ndarray:
        """A view of the exposed part."""
        return self.trim(self.ccd.data)

    @property
    def zero_level(self) -> float:
        """The level that was subtracted."""
        return self.overscan_level + float(self.black_level.mean())

    def trim(self, array: np.ndarray) -> np.ndarray:
        """Return a view of the exposed part of an array in the untrimmed shape."""
        return array[self.readout.trim.slices] if self.readout else array


def read_exposure(frame: Frame, readout: Readout | None) -> Exposure:
    """Read a frame, and subtract the overscan that `readout` describes."""
    ccd = read(frame.path, frame.hdu)
    ccd.uncertainty = None  # resampling would make it wrong; a stack's comes from the frames' scatter
    is_8_bit = ccd.data.dtype == np.uint8
    ccd.data = ccd.data.astype(np.float32, copy=not ccd.data.flags.writeable)
    full_scale = 1.0 if _is_unit_scaled(frame, ccd.data) else FULL_SCALE
    is_saturated = not frame.is_combined and _is_saturated(frame, ccd.data, is_8_bit=is_8_bit)
    overscan_level = subtract_overscan(ccd.data, readout) if readout else 0.0
    black_level = get_black_level(ccd.meta)
    return Exposure(frame, ccd, readout, overscan_level, black_level, full_scale, is_8_bit, is_saturated)


def choose_readout(frame: Frame, sample: Exposure) -> Readout | None:
    """Find the layout that trims a calibration frame like `sample`. Siril's masters lose their own cards."""
    if frame.trimmed_shape == sample.pixels.shape:
        return frame.readout
    return sample.readout if frame.shape == sample.frame.shape else None


def subsample(pixels: np.ndarray) -> np.ndarray:
    """Return a view of a few rows and columns of the first plane, all of one colour of a Bayer pattern."""
    plane = pixels if pixels.ndim == 2 else pixels[0]
    row_step, column_step = (2 * max(length // (2 * _SAMPLE_SIDE), 1) for length in plane.shape)
    return plane[::row_step, ::column_step]


def measure_level(pixels: np.ndarray) -> float:
    """Return the median of a `subsample`."""
    return float(nanmedian(subsample(pixels).ravel()))


def measure_noise(pixels: np.ndarray) -> float:
    """Return the noise of one pixel, from the differences within a `subsample`."""
    steps = np.abs(np.diff(subsample(pixels), axis=1))
    return float(MAD_TO_STD * nanmedian(steps.ravel()) / np.sqrt(2))


def split_colours(pixels: np.ndarray) -> list[np.ndarray]:
    """Return views of the colour planes, or of the four pixels of each 2 × 2 cell."""
    if pixels.ndim == 3:
        return list(pixels)
    return [pixels[row::2, column::2] for row, column in np.ndindex(2, 2)]


def add_to_cells(pixels: np.ndarray, levels: np.ndarray) -> None:
    """Add a (2, 2) pattern that repeats across the frame, in place."""
    for (row, column), level in np.ndenumerate(levels):
        pixels[..., row::2, column::2] += level


def _is_unit_scaled(frame: Frame, pixels: np.ndarray) -> bool:
    """Whether the pixels run from 0 to 1. Those that ccdproc or IRAF has reduced may only be small."""
    if not frame.is_float or (frame.applied and not frame.is_from_stacking_program):
        return False
    return not (subsample(pixels) > _MAX_UNIT_SCALED).any()


def _is_saturated(frame: Frame, pixels: np.ndarray, *, is_8_bit: bool) -> bool:
    """Whether much of any colour is at the top of the sensor's range."""
    white = float(np.iinfo(np.uint8).max) if is_8_bit else FULL_SCALE
    for channel in split_colours(pixels):
        values = subsample(channel)
        peak = np.fmax.reduce(values, axis=None)
        if peak <= white and np.mean(values > SATURATION * white) > _MAX_CLIPPED_FRACTION:
            return True
        # A 12-bit or 14-bit sensor stops lower, where its values pile up.
        is_piled_up = np.mean(values == peak) > _MAX_CLIPPED_FRACTION
        if is_piled_up and peak > _MIN_WHITE_LEVEL * white and not (frame.is_float or is_8_bit):
            return bool((values < peak).any() or frame.file_format == "RAW" or np.log2(peak + 1).is_integer())
    return False
