"""Show a frame and its trails."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import cv2
import numpy as np

from trailmask.core._pixels import grey_pixels, unpack_frame
from trailmask.core._trail import Trail
from trailmask.core._types import FrameLike
from trailmask.imaging import line_normals, nanmedian, points_at, robust_std

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {"satellite": "#ff6e54", "meteor": "#4cd97b", "aircraft": "#ffd23f", "unknown": "#5cc8ff"}
_PLOT_SIDE = 2000  # pixels; more than a figure shows
_SKY_SHADE = 0.22  # dark, but light enough to show the noise below the sky as well
_LINEAR_SIGMA = 2.5  # the stretch is linear up to here, and logarithmic above
_STRETCH_RANGE = 4.5  # reaches white at about 40 sigma


def stretch_image(grey: np.ndarray, longest: int) -> np.ndarray:
    """Return a frame as a picture that shows its noise, by an asinh stretch (Lupton et al. 2004).

    Parameters
    ----------
    grey : (rows, columns) `~numpy.ndarray` of float
        NaN is shown as sky.
    longest : int
        A frame with a longer side is shrunk to this many pixels.

    Returns
    -------
    2-D `~numpy.ndarray`
        From 0 for black to 1 for white.
    """
    sky = np.nan_to_num(nanmedian(grey[::4, ::4].ravel()))
    grey = np.nan_to_num(grey, nan=sky)
    zoom = longest / max(grey.shape)
    if zoom < 1:
        size = [max(1, round(side * zoom)) for side in grey.shape[::-1]]
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    sample = grey[::2, ::2].ravel()
    softening = _LINEAR_SIGMA * robust_std(sample) or 1
    shade = _SKY_SHADE + np.arcsinh((grey - nanmedian(sample)) / softening) / _STRETCH_RANGE
    return shade.clip(0, 1)


def plot_trails(
    trails: Iterable[Trail], shape: tuple[int, int], frame: FrameLike | None, ax: Axes | None
) -> Axes:
    """Draw the trails of a frame of (rows, columns), as `Trails.plot` documents."""
    import matplotlib.pyplot as plt  # slow to import

    ax = ax or plt.gca()
    rows, columns = shape
    extent = (-0.5, columns - 0.5, -0.5, rows - 0.5)
    if frame is not None:
        values, _ = unpack_frame(frame)
        picture = stretch_image(grey_pixels(values), longest=_PLOT_SIDE)
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1, origin="lower", extent=extent)
    for trail in trails:
        colour = _COLOURS[trail.kind]
        ax.plot(*_trace_outline(trail).T, color=colour, linewidth=0.7)
        middle = points_at(trail.points, np.array([trail.length / 2]))[0]
        ax.annotate(trail.kind, middle, xytext=(6, 6), textcoords="offset points", color=colour)
    ax.set(xlim=extent[:2], ylim=extent[2:], aspect="equal")
    return ax


def _trace_outline(trail: Trail) -> np.ndarray:
    """The edge of a trail's mask, as a closed line."""
    # The middles of the trail's steps are where its width bends, so they must be among the points.
    along = np.linspace(0, trail.length, 2 * len(trail.widths) * len(trail.points) + 1)
    centres = points_at(trail.points, along)
    offsets = line_normals(centres) * trail.width_at(along)[:, None] / 2
    one_side = centres + offsets
    other_side = centres - offsets
    return np.concatenate([one_side, other_side[::-1], one_side[:1]])
