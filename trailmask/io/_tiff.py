"""Read TIFF files, whichever way they encode brightness."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import tifffile
from astropy.io import fits
from tifffile import COMPRESSION, ORIENTATION, PHOTOMETRIC

from trailmask.core import frame_shape
from trailmask.io._exif import exif_to_header
from trailmask.utils import require

_CHANNEL_AXES = "SC"  # tifffile's letters for the samples of a pixel, and for pages that are channels
_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_BITS_WITHOUT_CODECS = (1, 8, 16, 32, 64)
_MAX_CHANNELS = 5  # four inks and opacity


def read_tiff(path: Path) -> tuple[np.ndarray, fits.Header]:
    """Read the largest image of a TIFF file as brightness, in (rows, columns) or (3, rows, columns)."""
    with tifffile.TiffFile(path) as file:
        series = _select_series(file)
        page = series.keyframe
        if (
            page.compression not in tifffile.TIFF.DECOMPRESSORS
            or page.bitspersample not in _BITS_WITHOUT_CODECS
        ):
            require("imagecodecs", "all")
        pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [-2, -1])
        channels = pixels.reshape(-1, page.imagelength, page.imagewidth)
        planes = _to_brightness(channels, page)
        header = exif_to_header(page.tags.valueof("ExifTag") or {})
        if page.tags.valueof("Orientation") == ORIENTATION.BOTLEFT:
            header["ROWORDER"] = "BOTTOM-UP"
    # What follows the grey plane, or the three colours, is opacity.
    return (planes[0] if len(planes) < 3 else planes[:3]), header


def _select_series(file: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """The one full-size image. Smaller ones are thumbnails, and several of that size are several frames."""
    images = [series for series in file.series if not series.keyframe.is_mask]
    largest = max(images, key=lambda series: _get_size(series)[0] * _get_size(series)[1])
    frame_shape(_get_size(largest))
    frames = sum(_count_frames(series) for series in images if _get_size(series) == _get_size(largest))
    if frames > 1:
        raise ValueError(f"it holds {frames} images of the same size; save each as a file")
    rows, columns = _get_size(largest)
    if largest.size > _MAX_CHANNELS * rows * columns:
        raise ValueError(f"it has {largest.size // (rows * columns)} channels; expected grey or colour")
    return largest


def _get_size(series: tifffile.TiffPageSeries) -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _count_frames(series: tifffile.TiffPageSeries) -> int:
    lengths = [length for axis, length in zip(series.axes, series.shape) if axis not in "YX" + _CHANNEL_AXES]
    return int(np.prod(lengths))


def _to_brightness(channels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Convert (channels, rows, columns) as stored to grey or to red, green and blue."""
    white = 1.0 if channels.dtype.kind == "f" else 2**page.bitspersample - 1
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE:
            return white - channels if channels.dtype.kind == "f" else white ^ channels
        case PHOTOMETRIC.PALETTE:
            return _apply_palette(channels[0], np.asarray(page.colormap))
        case PHOTOMETRIC.SEPARATED:
            transmitted = 1 - channels.astype(np.float32) / white  # by cyan, magenta, yellow and black ink
            colours = white * transmitted[:3] * transmitted[3]
            return colours if channels.dtype.kind == "f" else np.rint(colours).astype(channels.dtype)
        case PHOTOMETRIC.YCBCR if page.compression not in _JPEG_COMPRESSIONS:  # whose decoder gives RGB
            luma, blue_difference, red_difference = channels[:3]
            colours = cv2.cvtColor(np.dstack([luma, red_difference, blue_difference]), cv2.COLOR_YCrCb2RGB)
            return np.moveaxis(colours, -1, 0)
        case PHOTOMETRIC.CIELAB | PHOTOMETRIC.ICCLAB | PHOTOMETRIC.ITULAB:
            return channels[:1]  # lightness
    return channels


def _apply_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Look up a (3, colours) palette. It always has 16 bits, but most hold 8-bit colours, scaled up."""
    high_bytes = palette >> 8
    low_bytes = palette & 0xFF
    if np.all((low_bytes == 0) | (low_bytes == high_bytes)):
        palette = high_bytes.astype(np.uint8)
    if (palette == palette[0]).all():
        palette = palette[:1]
    return palette.take(indices, axis=1)
