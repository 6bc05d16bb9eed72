"""Read camera raw files: the sensor's own values, less the black level."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from astropy.io import fits

from trailmask.core import frame_shape
from trailmask.io._exif import exif_to_header
from trailmask.io._keywords import BLACK_LEVEL_CARDS
from trailmask.utils import require

if TYPE_CHECKING:
    from rawpy import RawPy

# Weights along each axis. X-Trans has every colour within one pixel, except at the frame's edge, where
# the small outer weights take over.
_DEMOSAIC_KERNEL = np.array([1e-4, 1, 2, 1, 1e-4], np.float32)
_MIN_YEAR = 1990  # LibRaw gives 1970 for a file with no date


def read_raw(path: Path) -> tuple[np.ndarray, fits.Header]:
    """Read the visible pixels of a raw file, top row of the sensor first.

    The black level is subtracted, since it must come off before a flat divides. The result is float32, so
    that the noise of a dark sky keeps its negative half. Nothing is scaled or white-balanced.

    Parameters
    ----------
    path : `~pathlib.Path`

    Returns
    -------
    pixels : ndarray of float32
        In adu. (rows, columns) for a Bayer or mono sensor, and otherwise (3, rows, columns).
    header : `~astropy.io.fits.Header`
    """
    rawpy = require("rawpy", "all")
    with path.open("rb") as stream, rawpy.RawPy() as raw:
        raw.open_buffer(stream)
        frame_shape((raw.sizes.height, raw.sizes.width))
        raw.unpack()
        header = _read_exposure(raw)
        pixels = raw.raw_image_visible.astype(np.float32)
        black_levels = np.array(raw.black_level_per_channel, np.float32)
        if pixels.ndim == 3:  # the camera or a converter has debayered it
            colours = np.moveaxis(pixels, -1, 0)[:3]
            colours -= black_levels[:3, None, None]
            _record_black_level(header, np.full((2, 2), black_levels[:3].mean()))
            return colours, header
        channels = _read_channels(raw)
        colour_names = np.array(list(raw.color_desc.decode()))

    period = len(channels)
    pattern = colour_names[channels]
    black_pattern = black_levels[channels]
    for row, column in np.ndindex(period, period):
        pixels[row::period, column::period] -= black_pattern[row, column]
    if period == 2:
        header["BAYERPAT"] = "".join(pattern.flat)
        _record_black_level(header, black_pattern)
        return pixels, header
    _record_black_level(header, np.full((2, 2), black_pattern.mean()))
    if period == 1:
        return pixels, header
    # The search cancels a Bayer pattern by binning, which leaves a larger one such as X-Trans.
    return _demosaic(pixels, pattern), header


def _read_channels(raw: RawPy) -> np.ndarray:
    """LibRaw's channel for each pixel of one period of the colour filter, from the first visible pixel."""
    if raw.raw_pattern is None or raw.raw_pattern.size == 1:  # a mono sensor
        return np.zeros((1, 1), int)
    period = len(raw.raw_pattern)
    return raw.raw_colors_visible[:period, :period].copy()


def _read_exposure(raw: RawPy) -> fits.Header:
    other = raw.other
    tags: dict[str, object] = {"ExposureTime": other.shutter_speed, "ISOSpeedRatings": other.iso_speed}
    if other.timestamp.year >= _MIN_YEAR:
        tags["DateTimeOriginal"] = other.timestamp
    return exif_to_header(tags)


def _record_black_level(header: fits.Header, levels: np.ndarray) -> None:
    for keyword, level in zip(BLACK_LEVEL_CARDS, levels.flat):
        header[keyword] = float(level), "[adu] black level, already subtracted"


def _demosaic(pixels: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Fill in each colour from its nearest samples, by normalised convolution (Knutsson & Westin 1993).

    It is linear and the same for every frame, so darks and flats still calibrate the lights.
    """
    rows, columns = pixels.shape
    padding = [(0, max(rows - len(pattern), 0)), (0, max(columns - len(pattern), 0))]
    planes = np.empty((3, rows, columns), np.float32)
    for plane, colour in zip(planes, "RGB"):
        is_sampled = np.pad(pattern == colour, padding, mode="wrap")[:rows, :columns]
        weights = is_sampled.astype(np.float32)
        np.divide(_smooth(pixels * weights), _smooth(weights), out=plane)
        np.copyto(plane, pixels, where=is_sampled)
    return planes


def _smooth(image: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(
        image, cv2.CV_32F, _DEMOSAIC_KERNEL, _DEMOSAIC_KERNEL, borderType=cv2.BORDER_CONSTANT
    )
