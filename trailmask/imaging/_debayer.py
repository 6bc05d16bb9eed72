"""Turn a colour mosaic into colour planes."""

from __future__ import annotations

import cv2
import numpy as np

_CROSS = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]], np.float32) / 4
_SQUARE = np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 4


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
