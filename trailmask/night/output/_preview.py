"""A stack as a picture for the screen."""

from __future__ import annotations

import math

import cv2
import numpy as np
from astropy.nddata import CCDData

from trailmask.core import as_planes
from trailmask.imaging import MAD_TO_STD, nan_to_zero
from trailmask.io import get_row_order, get_source_format

MAX_SIDE = 2400  # pixels
_SKY_BRIGHTNESS = 0.14  # of white
_SHADOWS = 3.5  # sigmas below the sky that become black
_MIN_SHADOWS = 1e-3  # of the range from sky to white; sets the stretch of a stack with next to no noise
_WHITE_PERCENTILE = 99.99
_MIN_STAR_SNR = 10.0  # so that noise has no say in the stars' colour
_MAX_STAR_BRIGHTNESS = 0.5  # of the brightest pixel, which may be saturated
_STAR_SCALE = 4.0  # pixels
_COLOUR_BLUR = 1.5  # pixels: the eye misses detail in colour, but sees its noise
_MAX_COLOUR_GAIN = 2.5  # more would turn a narrow filter's empty colour into noise
_SAMPLE_STEP = 4  # pixels
_SKY_CLIP = 2.5  # sigmas
_SKY_ITERATIONS = 5


def render_preview(stack: CCDData, max_side: int = MAX_SIDE) -> np.ndarray:
    """Shrink a stack, level its sky, balance its colours and stretch it.

    The stretch is the midtones transfer function of PixInsight's and Siril's screen stretches.

    Returns
    -------
    (rows, columns, 3) ndarray of uint8
        With the top of the picture first. Pixels with no data are black.
    """
    planes = np.array([_shrink(plane, max_side) for plane in as_planes(stack.data)])
    if get_row_order(stack.meta) != "TOP-DOWN":
        planes = planes[:, ::-1]
    has_data = np.isfinite(planes).all(axis=0)
    if has_data.any():
        if get_source_format(stack.meta) == "JPEG":
            # It has had the camera's own balance and curve, and often has a foreground.
            planes -= np.median(planes[:, has_data], axis=1)[:, None, None]
        else:
            planes = _balance_colours(np.array([_subtract_sky(plane) for plane in planes]), has_data)
        planes = _smooth_colours(nan_to_zero(_stretch(planes, has_data)))
    picture = np.rint(255 * nan_to_zero(planes) * has_data).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(np.moveaxis(picture, 0, -1), (*has_data.shape, 3)))


def tile_previews(previews: list[np.ndarray]) -> np.ndarray:
    """Lay the previews of a mosaic's detectors out in rows, in the order of the file."""
    n_columns = math.ceil(math.sqrt(len(previews)))
    n_rows = math.ceil(len(previews) / n_columns)
    height, width, _ = np.max([preview.shape for preview in previews], axis=0)
    sheet = np.zeros((n_rows * height, n_columns * width, 3), np.uint8)
    for preview, (row, column) in zip(previews, np.ndindex(n_rows, n_columns)):
        sheet[row * height :, column * width :][: len(preview), : preview.shape[1]] = preview
    return sheet


def _shrink(plane: np.ndarray, max_side: int) -> np.ndarray:
    factor = math.ceil(max(plane.shape) / max_side)
    rows, columns = (max(length // factor, 1) for length in plane.shape)
    whole_cells = np.asarray(plane[: rows * factor, : columns * factor], np.float32)
    return cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA)


def _subtract_sky(plane: np.ndarray) -> np.ndarray:
    """Take off a tilted plane, fitted to the pixels that are neither star nor nebula."""
    sample = plane[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    rows, columns = np.nonzero(np.isfinite(sample))
    if not len(rows):
        return plane
    values = sample[rows, columns]
    design = np.column_stack([np.ones(len(rows)), rows * _SAMPLE_STEP, columns * _SAMPLE_STEP])
    residuals = values - np.median(values)
    for _ in range(_SKY_ITERATIONS):
        is_sky = np.abs(residuals) <= _SKY_CLIP * MAD_TO_STD * np.median(np.abs(residuals))
        level, row_slope, column_slope = np.linalg.lstsq(design[is_sky], values[is_sky])[0]
        residuals = values - design @ (level, row_slope, column_slope)
    y, x = np.ogrid[: plane.shape[0], : plane.shape[1]]
    return (plane - (level + row_slope * y + column_slope * x)).astype(np.float32)


def _balance_colours(planes: np.ndarray, has_data: np.ndarray) -> np.ndarray:
    """Make the average bright star white. Only fine detail counts, so that a nebula keeps its colour."""
    details = [plane - cv2.GaussianBlur(plane, (0, 0), sigmaX=_STAR_SCALE) for plane in nan_to_zero(planes)]
    values = np.array(details)[:, has_data]
    brightness = values.mean(axis=0)
    noise = MAD_TO_STD * np.median(np.abs(brightness[::_SAMPLE_STEP]))
    is_star = (brightness > _MIN_STAR_SNR * noise) & (brightness < _MAX_STAR_BRIGHTNESS * brightness.max())
    colour = values[:, is_star].mean(axis=1) if is_star.any() else np.zeros(1)
    if not (colour > 0).all():
        return planes
    gains = np.minimum(colour.max() / colour, _MAX_COLOUR_GAIN)
    return planes * gains[:, None, None]


def _smooth_colours(planes: np.ndarray) -> np.ndarray:
    grey = planes.mean(axis=0)
    colours = [cv2.GaussianBlur(plane - grey, (0, 0), sigmaX=_COLOUR_BLUR) for plane in planes]
    return np.clip(grey + colours, 0, 1)


def _stretch(planes: np.ndarray, has_data: np.ndarray) -> np.ndarray:
    """Map the sky to a dark grey and the brightest stars to white, from 0 to 1."""
    values = planes[:, has_data]
    sample = values[:, :: _SAMPLE_STEP + 1]
    sky = np.median(sample)
    spread = MAD_TO_STD * np.median(np.abs(sample - sky), axis=1).max()
    white = np.percentile(values, _WHITE_PERCENTILE)
    black = sky - max(_SHADOWS * spread, _MIN_SHADOWS * (white - sky))
    if not black < sky < white:
        return np.zeros_like(planes)
    scaled = np.clip((planes - black) / (white - black), 0, 1)
    midtone = min(float(_transfer_midtones((sky - black) / (white - black), _SKY_BRIGHTNESS)), 0.5)
    return _transfer_midtones(scaled, midtone)


def _transfer_midtones(values: np.ndarray, midtone: float) -> np.ndarray:
    """Maps 0, `midtone` and 1 to 0, 0.5 and 1. Given a target as `midtone`, it gives the midtone instead."""
    return (midtone - 1) * values / ((2 * midtone - 1) * values - midtone)
