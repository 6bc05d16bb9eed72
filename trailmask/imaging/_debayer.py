"""Turn an undebayered frame into colour planes."""

from __future__ import annotations

import cv2
import numpy as np

# Each kernel applies along both axes. The binomial ones cancel a pattern that alternates between pixels.
_COLOUR = np.array([1, 6, 15, 20, 15, 6, 1], np.float32) / 64  # 2.9 pixels FWHM, about that of a star
_GREY = np.array([1, 2, 1], np.float32) / 4
_DETAIL = np.array([-1, 4, 42, 4, -1], np.float32) / 48  # damps that pattern, and widens nothing


def debayer(pixels: np.ndarray, pattern: np.ndarray | None) -> np.ndarray:
    """Interpolate the colours smoothly, and give each the fine detail that all the pixels show.

    This is the separation of luminance and chrominance by Alleysson, Süsstrunk & Hérault (2005). It keeps
    stars sharp and, being linear, keeps the flux of each colour.

    Parameters
    ----------
    pixels : (rows, columns) `~numpy.ndarray` of float32
        The undebayered frame.
    pattern : (2, 2) `~numpy.ndarray` of str, or None
        "R", "G" or "B" for its first pixels. With None, the colours are blended into one grey plane.

    Returns
    -------
    (3 or 1, rows, columns) `~numpy.ndarray` of float32
    """
    if pattern is None:
        return cv2.sepFilter2D(pixels, -1, _GREY, _GREY)[None]
    rows, columns = pixels.shape
    planes = np.empty((3, rows, columns), np.float32)
    detail = pixels.copy()
    for plane, colour in zip(planes, "RGB"):
        cell = (pattern == colour).astype(np.float32)
        is_colour = np.tile(cell[:, np.arange(columns) % 2], (rows // 2 + 1, 1))[:rows]
        cv2.sepFilter2D(pixels * is_colour, -1, _COLOUR, _COLOUR / cell.mean(), plane)
        detail -= plane * is_colour
    planes += cv2.sepFilter2D(detail, -1, _DETAIL, _DETAIL)
    return planes
