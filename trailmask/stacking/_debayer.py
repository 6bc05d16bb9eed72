"""Turn a colour mosaic into colour planes."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

MOSAIC_CARDS = ("BAYERPAT", "COLORTYP", "XBAYROFF", "YBAYROFF")
_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
_CROSS = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]], np.float32) / 4
_SQUARE = np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 4


def stored_pattern(header: Any, rows: int) -> np.ndarray | None:
    """The colours of the first 2 × 2 pixels as stored, or None if the header names no pattern."""
    names = (str(header.get(card, "")).strip().upper() for card in MOSAIC_CARDS[:2])
    if (name := next((name for name in names if name in _PATTERNS), None)) is None:
        return None
    shifts = [int(float(header.get(card) or 0)) for card in ("YBAYROFF", "XBAYROFF")]
    pattern = np.roll(np.array(list(name)).reshape(2, 2), shifts, axis=(0, 1))
    # The card reads from the top of the picture, which is then the last row.
    bottom_up = str(header.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP"
    return pattern[::-1] if bottom_up and rows % 2 == 0 else pattern


def debayer(mosaic: np.ndarray, pattern: np.ndarray | None) -> np.ndarray:
    """Red, green and blue by bilinear interpolation or, with no pattern to go by, one grey plane."""
    if pattern is None:
        return cv2.filter2D(mosaic, -1, _SQUARE / 4)[None]
    planes = np.zeros((3, *mosaic.shape), np.float32)
    for (y, x), colour in np.ndenumerate(pattern):
        planes["RGB".index(colour), y::2, x::2] = mosaic[y::2, x::2]
    return np.array(
        [cv2.filter2D(plane, -1, kernel) for plane, kernel in zip(planes, (_SQUARE, _CROSS, _SQUARE))]
    )
