"""Read PNG and JPEG files."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from astropy.io import fits
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from trailmask.core import frame_shape
from trailmask.io._exif import exif_to_header
from trailmask.io._quiet import ignore_warnings


def read_png(path: Path) -> tuple[np.ndarray, fits.Header]:
    """Read a PNG file at its full depth, as (rows, columns) or (3, rows, columns), without its opacity."""
    # Image.open would refuse the largest frames as decompression bombs.
    with PngImagePlugin.PngImageFile(path) as picture:
        frame_shape((picture.height, picture.width))
        if picture.n_frames > 1:
            raise ValueError(f"it is an animation of {picture.n_frames} frames; save each as a file")
        # Asking a PNG for EXIF that it hasn't shown yet would decode it.
        header = _read_exif(picture) if "exif" in picture.info else fits.Header()
        picture.verify()
    # Pillow would cut 16-bit colour to 8.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels are corrupt")
    if pixels.ndim == 2:
        return pixels, header
    # OpenCV gives blue, green, red and opacity, also for a palette and for grey with opacity.
    return np.moveaxis(pixels, -1, 0)[2::-1], header


def read_jpeg(path: Path) -> tuple[np.ndarray, fits.Header]:
    """Read a JPEG file as (rows, columns) or (3, rows, columns), without turning it as its EXIF asks."""
    with JpegImagePlugin.JpegImageFile(path) as picture:
        frame_shape((picture.height, picture.width))
        header = _read_exif(picture)
        pixels = np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture)
    return (pixels if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)), header


def _read_exif(picture: Image.Image) -> fits.Header:
    with ignore_warnings(UserWarning):  # Pillow warns of damaged tags, and skips them
        tags = picture.getexif().get_ifd(ExifTags.IFD.Exif)
    return exif_to_header({ExifTags.TAGS.get(code, ""): value for code, value in tags.items()})
