"""Tell how another program left a master: its scale, its row order, and whether its bias is still in it."""

from __future__ import annotations

import re

import numpy as np

from trailmask.imaging import nan_to_zero
from trailmask.io import bare_name
from trailmask.night.calibration._exposure import FULL_SCALE, Exposure, measure_level, subsample
from trailmask.night.calibration._masters import Master
from trailmask.night.frames import Frame

_STRIP_WIDTH = 256  # columns compared: enough for hundreds of hot pixels
_MIN_CORRELATION = 7.0  # chance gives 1.4, since neighbouring differences share pixels
_MAX_NORMALISED_LEVEL = 10.0  # no flat in adu is this faint
_MAX_NEGATIVE_FRACTION = 1e-3  # a camera's offset is there to keep every pixel above zero
_UNCALIBRATED_FLAT_NAME = re.compile(r"flats?_stacked", re.IGNORECASE)  # Siril's, with no 'pp_' before it


def get_scale(master: Master, sample: Exposure) -> float:
    """Return the factor that brings a master to the scale of a frame, where one of them runs from 0 to 1."""
    if sample.is_8_bit and master.full_scale == 1:
        return float(np.iinfo(np.uint8).max)
    return sample.full_scale / master.full_scale


def is_upside_down(pixels: np.ndarray, frame: Frame, sample: Exposure) -> bool:
    """Whether a master's rows run the other way from a frame's.

    Hot pixels and the pixels' own sensitivities decide where they can, since programs flip the rows and
    copy, drop or ignore ``ROWORDER`` in every combination. Otherwise the cards do.
    """
    pattern = _isolate_pattern(pixels)
    evidence = _correlate(_isolate_pattern(sample.pixels), pattern[::-1] - pattern)
    if abs(evidence) > _MIN_CORRELATION:
        return evidence > 0
    orders = {frame.row_order, sample.frame.row_order}
    return orders == {"TOP-DOWN", "BOTTOM-UP"}


def dark_has_bias(dark: Master, bias: Master | None, sample: Exposure) -> bool:
    """Whether the bias level is still in a master dark."""
    if "bias" in dark.frame.applied:
        return False
    if not dark.frame.is_processed:
        return True
    level = (dark.level + dark.zero_level) / dark.full_scale
    bias_level = sample.zero_level / sample.full_scale
    if bias is not None:
        bias_level = (bias.level + bias.zero_level) / bias.full_scale
    if "overscan" in dark.frame.applied:  # its level is gone, but the bias's pattern is not
        return True
    if bias_level * FULL_SCALE >= 1:
        return level > bias_level / 2
    return bool(np.mean(subsample(dark.pixels) < 0) < _MAX_NEGATIVE_FRACTION)


def flat_has_bias(flat: Exposure, bias: Master | None, *, is_master: bool) -> bool:
    """Whether the bias level is still in a flat whose header doesn't say."""
    if not is_master:
        return True
    if flat.full_scale > 1 and measure_level(flat.pixels) < _MAX_NORMALISED_LEVEL:
        return False
    if bias is not None:
        # The bias's pattern is in a flat that has it, and its noise, inverted, in one that it was taken from.
        evidence = _correlate(_isolate_pattern(flat.pixels), _isolate_pattern(bias.pixels))
        if abs(evidence) > _MIN_CORRELATION:
            return evidence > 0
    if flat.frame.is_from_stacking_program or flat.full_scale == 1:
        # The scripts of Siril and PixInsight calibrate flats before they combine them.
        return bool(_UNCALIBRATED_FLAT_NAME.fullmatch(bare_name(flat.frame.path)))
    return True


def _isolate_pattern(pixels: np.ndarray) -> np.ndarray:
    """Each pixel's excess over its row's neighbours of the same colour, in the middle columns."""
    plane = pixels if pixels.ndim == 2 else pixels[0]
    start = max((plane.shape[1] - _STRIP_WIDTH) // 2, 0)
    strip = plane[:, start : start + _STRIP_WIDTH].astype(float)
    return nan_to_zero(2 * strip[:, 2:-2] - strip[:, :-4] - strip[:, 4:])


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    """The sum of the products, in units of what it would be if their signs were random."""
    products = (first * second).ravel()
    return float(products.sum() / (np.linalg.norm(products) or 1))
