"""Show a frame and its trails."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from trailmask.core._pixels import grey_pixels, unpack_frame
from trailmask.core._trail import Trail
from trailmask.imaging import line_normals, nanmedian, points_at, robust_std

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = {"satellite": "#ff6e54", "meteor": "#4cd97b", "aircraft": "#ffd23f", "unknown": "#5cc8ff"}


def stretch_image(grey: np.ndarray, longest: int) -> np.ndarray:
    """A frame as a picture from 0 to 1 that shows the noise, shrunk to at most `longest` pixels."""
    grey = np.nan_to_num(grey, nan=np.nan_to_num(nanmedian(grey[::4, ::4].ravel())))
    if (zoom := longest / max(grey.shape)) < 1:
        size = [max(1, round(side * zoom)) for side in grey.shape[::-1]]
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    sample = grey[::2, ::2].ravel()
    return np.clip(
        0.22 + np.arcsinh((grey - nanmedian(sample)) / (2.5 * robust_std(sample) or 1)) / 4.5, 0, 1
    )


def outline(trail: Trail) -> np.ndarray:
    """The edge of a trail's mask, as a closed line."""
    share = np.linspace(0, 1, 64)
    centres = points_at(trail.points, share * trail.length)
    reach = np.interp(share, np.linspace(0, 1, len(trail.widths)), trail.widths / 2)[:, None] * line_normals(
        centres
    )
    return np.concatenate([centres + reach, (centres - reach)[::-1], centres[:1] + reach[:1]])


def plot_trails(trails: Iterable[Trail], shape: tuple[int, int], frame: Any, ax: Axes | None) -> Axes:
    import matplotlib.pyplot as plt  # slow to import

    ax = ax or plt.gca()
    rows, columns = shape
    extent = (-0.5, columns - 0.5, -0.5, rows - 0.5)
    if frame is not None:
        picture = stretch_image(grey_pixels(unpack_frame(frame)[0]), 2000)
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1, origin="lower", extent=extent)
    for trail in trails:
        ax.plot(*outline(trail).T, color=COLOURS[trail.kind], linewidth=0.7)
        middle = points_at(trail.points, np.array([trail.length / 2]))[0]
        ax.annotate(trail.kind, middle, (6, 6), textcoords="offset points", color=COLOURS[trail.kind])
    ax.set(xlim=extent[:2], ylim=extent[2:], aspect="equal")
    return ax
