"""Read frames that are not FITS."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np


def read_picture(path: Path) -> np.ndarray:
    """A picture's pixels as stored, with the first row first and any colour planes first, as in FITS."""
    encoded = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if encoded.size else None
    if pixels is None:
        raise ValueError("the picture is empty, truncated or corrupt")
    return pixels if pixels.ndim == 2 else np.moveaxis(pixels[..., 2::-1], 2, 0).copy()
