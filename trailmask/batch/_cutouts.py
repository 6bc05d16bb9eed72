"""Small pictures of trails, for the report."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from trailmask.core import Trail, Trails, grey_pixels
from trailmask.imaging import Pyramid, bin_strip, extract_strip, nanmedian, robust_std

WIDTH, HEIGHT = 360, 56
MOST = 12  # for one frame
_OUTLINE = (84, 110, 255)  # blue, green, red


def cutouts_of(ccd: Any, trails: Trails) -> list[bytes]:
    pyramid = Pyramid(grey_pixels(ccd.data)) if trails else None
    return [_cutout(pyramid, trail) for trail in trails[:MOST] if pyramid]


def _cutout(pyramid: Pyramid, trail: Trail) -> bytes:
    """The trail straightened, and squeezed along its length so that even a faint one shows."""
    height = max(40, 3.5 * trail.width)
    length = max(1.12 * trail.length + trail.width, height * WIDTH / HEIGHT)
    level = pyramid.level_for(height / HEIGHT)
    along = trail.length / 2 + np.linspace(-0.5, 0.5, WIDTH * int(length / WIDTH + 1)) * length
    across = np.linspace(-0.5, 0.5, HEIGHT) * height
    strip = extract_strip(
        level.pixels, level.from_frame(trail.points), along / level.factor, across / level.factor
    )
    strip = bin_strip(strip, WIDTH).T
    strip -= nanmedian(strip.T)
    shade = 0.3 + np.arcsinh(strip / (2.5 * robust_std(strip) or 1)) / 4.5
    picture = cv2.cvtColor((np.nan_to_num(shade).clip(0, 1) * 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)

    share = np.linspace(0, 1, 40)
    x = (share - 0.5) * (trail.length + trail.width) / length * WIDTH + WIDTH / 2
    reach = np.interp(share, np.linspace(0, 1, len(trail.widths)), trail.widths) / 2 / height * HEIGHT
    edge = np.concatenate([np.c_[x, HEIGHT / 2 - 0.5 - reach], np.c_[x, HEIGHT / 2 - 0.5 + reach][::-1]])
    cv2.polylines(picture, [np.rint(edge).astype(np.int32)], True, _OUTLINE)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()
