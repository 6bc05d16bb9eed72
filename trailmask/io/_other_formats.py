"""Read frames that are not FITS, each as the HDU that it would be: colour planes first, rows as stored."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from astropy.io import fits
from PIL import ExifTags, JpegImagePlugin, PngImagePlugin

from trailmask.core import as_planes, frame_shape
from trailmask.io._header import fix_header
from trailmask.io._keywords import FORMAT_CARD
from trailmask.utils import require


def read_other_format(path: Path) -> fits.PrimaryHDU:
    """Each reader checks the declared size before it decodes anything."""
    readers = {".png": _png, ".jpg": _jpeg, ".jpeg": _jpeg, ".tif": _tiff, ".tiff": _tiff, ".xisf": _xisf}
    path.open("rb").close()  # so that a missing or locked file isn't called corrupt
    try:
        pixels, header = readers.get(path.suffix.lower(), _raw)(path)
    except (ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:  # five libraries, with no common error class
        raise ValueError(f"it can't be read as a {path.suffix} file: {error}") from error
    planes = as_planes(pixels)[:3]  # a fourth plane is opacity
    storable: Any = {"b": np.uint8, "f": np.promote_types(pixels.dtype, np.float32)}.get(
        pixels.dtype.kind, pixels.dtype
    )
    names = {_png: "PNG", _jpeg: "JPEG", _tiff: "TIFF", _xisf: "XISF", _raw: "RAW"}
    header[FORMAT_CARD] = names[readers.get(path.suffix.lower(), _raw)], "format of the source file"
    header.setdefault("ROWORDER", "TOP-DOWN")
    return fits.PrimaryHDU(np.ascontiguousarray(planes[0] if len(planes) == 1 else planes, storable), header)


def _png(path: Path) -> tuple[np.ndarray, fits.Header]:
    with PngImagePlugin.PngImageFile(path) as picture:
        frame_shape(picture.size[::-1])
        picture.verify()
    # Pillow would cut 16-bit colour to 8.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels are corrupt")
    return pixels if pixels.ndim == 2 else pixels[..., 2::-1], fits.Header()


def _jpeg(path: Path) -> tuple[np.ndarray, fits.Header]:
    with JpegImagePlugin.JpegImageFile(path) as picture:
        frame_shape(picture.size[::-1])
        exif = picture.getexif().get_ifd(ExifTags.IFD.Exif)
        header = _exposure_cards(
            exif.get(ExifTags.Base.ExposureTime), exif.get(ExifTags.Base.DateTimeOriginal)
        )
        return np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture), header


def _tiff(path: Path) -> tuple[np.ndarray, fits.Header]:
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        frame_shape(series.shape)
        if series.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
            require("imagecodecs", "all")
        return series.asarray(), fits.Header()


def _xisf(path: Path) -> tuple[np.ndarray, fits.Header]:
    file = require("xisf", "all").XISF(str(path))
    meta = file.get_images_metadata()[0]
    width, height, planes = meta["geometry"]
    frame_shape((height, width, planes))
    cards = [
        fits.Card(key, _xisf_value(entry["value"]))
        for key, entries in meta["FITSKeywords"].items()
        for entry in entries
        if len(key) <= 8 and (key + entry["value"]).isascii() and (key + entry["value"]).isprintable()
    ]
    header = fix_header(fits.Header(cards).copy(strip=True))
    # A FITS WCS counts rows from the other end.
    header.remove("CTYPE1", ignore_missing=True)
    return file.read_image(0), header


def _xisf_value(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return number if np.isfinite(number := kind(text)) else text
    return text


def _raw(path: Path) -> tuple[np.ndarray, fits.Header]:
    """The sensor's own values, undebayered."""
    with path.open("rb") as stream, require("rawpy", "all").imread(stream) as raw:
        frame_shape((raw.sizes.height, raw.sizes.width))
        pixels, header = (
            raw.raw_image_visible.copy(),
            _exposure_cards(raw.other.shutter_speed, raw.other.timestamp),
        )
        if pixels.ndim == 2 and raw.raw_pattern is not None and raw.raw_pattern.shape == (2, 2):
            header["BAYERPAT"] = "".join(chr(raw.color_desc[i]) for i in raw.raw_colors_visible[:2, :2].flat)
        elif pixels.ndim == 2 and raw.raw_pattern is not None and raw.raw_pattern.size > 4:
            # Binning doesn't cancel a larger pattern, such as X-Trans.
            options = {"gamma": (1, 1), "no_auto_bright": True, "output_bps": 16, "user_flip": 0}
            pixels = raw.postprocess(output_color=require("rawpy", "all").ColorSpace.raw, **options)
    return pixels, header


def _exposure_cards(seconds: Any, time: Any) -> fits.Header:
    """A camera's clock shows local time, so it doesn't go into DATE-OBS."""
    header, time = fits.Header(), str(time or "").strip("\0 ")
    if seconds and np.isfinite(float(seconds)):
        header["EXPTIME"] = float(seconds)
    if len(time) == 19 and time.isascii() and time.isprintable():
        header["DATE-LOC"] = f"{time[:10].replace(':', '-')}T{time[11:]}"
    return header
