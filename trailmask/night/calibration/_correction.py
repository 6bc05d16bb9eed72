"""Turn masters into the arrays that calibrate one kind of frame, and apply them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.night.calibration._conventions import dark_has_bias, get_scale, is_upside_down
from trailmask.night.calibration._exposure import SATURATION, Exposure, add_to_cells, subsample
from trailmask.night.calibration._masters import Master

_MIN_RESPONSE = 0.02  # of the median: a pixel with less is dead, or in the shadow of something
_FLOOR_PERCENTILE = 10  # of a dark's pixels: away from its glow and its hot pixels
_BAND_ROWS = 16  # so that each step finds the band in the cache


@dataclass
class Correction:
    """What calibrates the frames of one camera setting. The arrays have the frames' trimmed shape.

    A frame becomes ``(frame - offset - current * (exposure - offset_exposure)) * inverse_flat``.
    """

    offset: np.ndarray | None = None
    current: np.ndarray | None = None  # adu/s
    offset_exposure: float = 0.0  # s of dark current that `offset` holds
    inverse_flat: np.ndarray | None = None
    bad: np.ndarray | None = None  # where a master has no value
    hot_pixels: tuple[np.ndarray, ...] = ()  # the rows and the columns of those to replace

    def apply(self, exposure: Exposure) -> None:
        """Calibrate a frame in place."""
        pixels = exposure.pixels
        seconds = np.float32((exposure.frame.exposure or 0) - self.offset_exposure)
        for start in range(0, pixels.shape[-2], _BAND_ROWS):
            rows = np.s_[..., start : start + _BAND_ROWS, :]
            band = pixels[rows]
            if self.offset is not None:
                band -= self.offset[rows]
            if self.current is not None:
                band -= self.current[rows] * seconds
            if self.inverse_flat is not None:
                band *= self.inverse_flat[rows]
        if self.bad is not None:
            ccd = exposure.ccd
            mask = np.zeros(ccd.shape, bool) if ccd.mask is None else ccd.mask.copy()
            exposure.trim(mask)[self.bad] = True
            ccd.mask = mask

    def set_flat(self, flat: Master, sample: Exposure) -> None:
        """Take over the memory of a normalised master flat, for frames like `sample`."""
        response = (
            flat.pixels[..., ::-1, :] if is_upside_down(flat.pixels, flat.frame, sample) else flat.pixels
        )
        self._mask(response, ~(response > _MIN_RESPONSE), fill=1)
        self.inverse_flat = np.reciprocal(response, out=response)

    def mask_gaps(self) -> None:
        """Mask the pixels for which the bias or the dark has no value."""
        for array in (self.offset, self.current):
            if array is not None and np.isnan(array.min()):
                self._mask(array, np.isnan(array), fill=0)

    def _mask(self, array: np.ndarray, bad: np.ndarray, *, fill: float) -> None:
        if bad.any():
            array[bad] = fill
            self.bad = bad if self.bad is None else self.bad | bad


def make_correction(bias: Master | None, dark: Master | None, dark_use: str, sample: Exposure) -> Correction:
    """Find what takes the bias and the dark current off frames like `sample`.

    Parameters
    ----------
    bias, dark : Master or None
    dark_use : str
        As in `Match`.
    sample : Exposure

    Raises
    ------
    ValueError
        If the masters can't do it, as when the dark's bias was taken off and there is no bias.
    """
    if dark is None:
        needs_bias = bias is not None and "bias" not in sample.frame.applied
        correction = Correction(_adapt(bias, sample, bias=bias) if bias and needs_bias else None)
    else:
        correction = _make_dark_correction(bias, dark, dark_use, sample)
    correction.mask_gaps()
    return correction


def _make_dark_correction(bias: Master | None, dark: Master, dark_use: str, sample: Exposure) -> Correction:
    has_bias = dark_has_bias(dark, bias, sample)
    needs_bias = "bias" not in sample.frame.applied
    if bias is None and not sample.zero_level and not dark.zero_level:
        if has_bias and not needs_bias:
            raise ValueError("its bias was taken off already, but not the darks'; give bias frames too")
        # Frames of floats may have come with no bias level.
        if needs_bias and not has_bias and not sample.frame.is_float:
            raise ValueError(f"the bias was taken off the dark {dark.frame.path.name}; give bias frames too")

    if has_bias:
        thermal = _adapt(dark, sample, bias=bias)
    else:
        thermal = _orient(dark.pixels * np.float32(get_scale(dark, sample)), dark, sample)
    if dark_use == "level":
        floor = np.nanpercentile(subsample(thermal), _FLOOR_PERCENTILE)
        return Correction(np.broadcast_to(np.float32(floor), thermal.shape))
    saturated = _find_saturated(thermal, sample)
    if dark_use == "subtract" and has_bias and needs_bias:
        return Correction(thermal, hot_pixels=saturated)

    offset = _adapt(bias, sample, bias=bias) if bias else None
    # Flat darks that stand in for a bias hold some dark current.
    bias_exposure = (bias.frame.exposure or 0.0) if bias else 0.0
    dark_exposure = dark.frame.exposure or 0.0
    if has_bias and offset is not None:
        thermal = thermal - offset
        dark_exposure -= bias_exposure
    elif np.may_share_memory(thermal, dark.pixels):
        thermal = thermal.copy()
    if not needs_bias:
        offset = None
    if dark_use == "subtract" or dark_exposure <= 0:
        if offset is not None:
            thermal += offset
        return Correction(thermal, hot_pixels=saturated)
    current = np.divide(thermal, dark_exposure, out=thermal)
    return Correction(offset, current, offset_exposure=bias_exposure, hot_pixels=saturated)


def _adapt(master: Master, sample: Exposure, *, bias: Master | None) -> np.ndarray:
    """Bring a master that holds the bias to the scale, the zero point and the row order of `sample`."""
    scale = np.float32(get_scale(master, sample))
    pixels = master.pixels
    if scale != 1 or bool(master.zero_level) != bool(sample.zero_level) or np.isnan(pixels.min()):
        pixels = pixels * scale  # a copy, since other frames use the master too
    if master.zero_level and not sample.zero_level and "overscan" not in sample.frame.applied:
        add_to_cells(pixels, (master.black_level + master.overscan_level) * scale)
    pixels = _orient(pixels, master, sample)
    if sample.zero_level and not master.zero_level and "overscan" not in master.frame.applied:
        if sample.overscan_level:  # it drifts, so the master's own level must go
            pixels -= (bias or master).level * get_scale(bias or master, sample)
        else:
            add_to_cells(pixels, -sample.black_level)
    return pixels


def _orient(pixels: np.ndarray, master: Master, sample: Exposure) -> np.ndarray:
    return pixels[..., ::-1, :] if is_upside_down(pixels, master.frame, sample) else pixels


def _find_saturated(adapted: np.ndarray, sample: Exposure) -> tuple[np.ndarray, ...]:
    """Pixels that dark current alone fills hold no light, and would come out black."""
    limit = SATURATION * sample.full_scale - sample.zero_level
    if adapted.ndim != 2 or sample.frame.frame_type == "flat" or not adapted.max() > limit:
        return ()
    return np.nonzero(adapted > limit)
