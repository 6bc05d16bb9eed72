"""Small pictures of trails, for the report."""

from __future__ import annotations

import cv2
import numpy as np
from astropy.nddata import CCDData

from trailmask.core import Trail, Trails, grey_pixels
from trailmask.imaging import Pyramid, bin_strip, extract_strip, nanmedian, robust_std

WIDTH = 360  # pixels of each picture
HEIGHT = 56
_MAX_CUTOUTS = 12  # for one frame, to keep the page small
_MIN_FIELD_HEIGHT = 40  # pixels of the frame, so that a thin trail has sky around it
_HEIGHT_MARGIN = 3.5  # the field's height in mask widths
_LENGTH_MARGIN = 1.12  # and its length in trail lengths
# An asinh stretch (Lupton et al. 2004, PASP 116, 133) shows the noise and a bright trail together.
_SKY_SHADE = 0.3  # 0 is black and 1 white
_SOFTENING = 2.5  # standard deviations of the sky, up to which the stretch is linear
_ASINH_RANGE = 4.5
_OUTLINE_COLOUR = (84, 110, 255)  # blue, green, red
_OUTLINE_POINTS = 40  # on each side
_JPEG_QUALITY = 70


def make_cutouts(ccd: CCDData, trails: Trails) -> list[bytes]:
    """Return a JPEG picture, `WIDTH` × `HEIGHT` pixels, of each of a frame's strongest trails."""
    if not trails:
        return []
    pyramid = Pyramid(grey_pixels(ccd.data))
    return [_make_cutout(pyramid, trail) for trail in trails[:_MAX_CUTOUTS]]


def _make_cutout(pyramid: Pyramid, trail: Trail) -> bytes:
    """The trail straightened, and squeezed along its length so that even a faint one shows."""
    field_height = max(_MIN_FIELD_HEIGHT, _HEIGHT_MARGIN * trail.width)
    field_length = max(_LENGTH_MARGIN * trail.length + trail.width, field_height * WIDTH / HEIGHT)
    level = pyramid.level_for(field_height / HEIGHT)
    samples_per_column = int(field_length / WIDTH + 1)
    along = trail.length / 2 + np.linspace(-0.5, 0.5, WIDTH * samples_per_column) * field_length
    across = np.linspace(-0.5, 0.5, HEIGHT) * field_height
    points = level.from_frame(trail.points)
    strip = extract_strip(level.pixels, points, along / level.factor, across / level.factor)

    picture = cv2.cvtColor(_stretch(bin_strip(strip, WIDTH).T), cv2.COLOR_GRAY2BGR)
    outline = _make_outline(trail, x_scale=WIDTH / field_length, y_scale=HEIGHT / field_height)
    cv2.polylines(picture, [outline], isClosed=True, color=_OUTLINE_COLOUR)
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return jpeg.tobytes()


def _stretch(strip: np.ndarray) -> np.ndarray:
    light = strip - nanmedian(strip.T)
    softening = _SOFTENING * robust_std(light) or 1
    shade = _SKY_SHADE + np.arcsinh(light / softening) / _ASINH_RANGE
    return (np.nan_to_num(shade).clip(0, 1) * 255).astype(np.uint8)


def _make_outline(trail: Trail, *, x_scale: float, y_scale: float) -> np.ndarray:
    """The edge of the mask, as N × 2 whole positions (x, y) in the picture."""
    fractions = np.linspace(0, 1, _OUTLINE_POINTS)
    x = WIDTH / 2 + (fractions - 0.5) * (trail.length + trail.width) * x_scale
    half_widths = trail.width_at(fractions * trail.length) / 2 * y_scale
    middle = (HEIGHT - 1) / 2
    top = np.column_stack([x, middle - half_widths])
    bottom = np.column_stack([x, middle + half_widths])
    return np.rint(np.concatenate([top, bottom[::-1]])).astype(np.int32)
