"""Trails and seeds that a user has drawn."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from trailmask.core import (
    KINDS,
    FrameLike,
    Label,
    Trail,
    Trails,
    bad_pixels,
    grey_pixels,
    polygon_axis,
    unpack_frame,
)
from trailmask.detect import measure_line
from trailmask.imaging import Pyramid, line_length
from trailmask.io import Drawing, get_source_format, read_drawing, regions_to_drawing

if TYPE_CHECKING:
    from regions import Regions

SeedsLike: TypeAlias = "str | os.PathLike | Regions | Iterable[Trail | ArrayLike]"

DEFAULT_WIDTH = 8.0  # pixels, for a drawn line with nothing to measure; covers a faint trail in usual seeing
_MAX_SEED_LENGTH = 1e5  # pixels; twice the diagonal of the largest frame


def read_regions(path: str | os.PathLike, frame: FrameLike) -> Trails:
    """Read the trails drawn in a DS9 region file, to pass to `mask_trails` in place of a search.

    Parameters
    ----------
    path : path-like
        A region file, as :ref:`labels` describes. A box or polygon is masked at its full width.
    frame : `~astropy.nddata.NDData` or array_like
        The frame that they were drawn on. A line with no ``width`` tag gets the width measured there.

    Returns
    -------
    `Trails`
        Each lies exactly where it was drawn. DS9 counts pixels from 1, and the result from 0.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "drawn.reg")
    ...     _ = path.write_text("image; line(11, 21, 201, 101)")
    ...     trails = trailmask.read_regions(path, make_frame(trails=0))
    >>> trails[0].points.tolist()
    [[10.0, 20.0], [200.0, 100.0]]
    """
    values, mask = unpack_frame(frame)
    drawing = read_drawing(Path(path), frame)
    pyramid = Pyramid(grey_pixels(values, bad_pixels(frame, mask)))
    trails = [label_to_trail(label, pyramid) for label in _list_labels(drawing)]
    return Trails(
        trails,
        pyramid.shape,
        wcs=getattr(frame, "wcs", None),
        unit=getattr(frame, "unit", None),
        source_format=get_source_format(getattr(frame, "meta", None) or {}),
    )


def label_to_trail(label: Label, pyramid: Pyramid) -> Trail:
    """Turn a label into a trail, with what can be measured of it.

    Parameters
    ----------
    label : `~trailmask.core.Label`
        A centre line in pixels. Its width and kind, if it has them, are kept.
    pyramid : `~trailmask.imaging.Pyramid`
        The grey frame on which it was drawn.

    Returns
    -------
    `Trail`
        It lies exactly on the label.
    """
    trail = measure_line(label.points, pyramid)
    if trail is None:
        trail = Trail(label.points, np.array(DEFAULT_WIDTH), pyramid.shape)
    widths = trail.widths if np.isnan(label.width) else np.array(label.width)
    probabilities = {kind: float(kind == label.kind) for kind in KINDS} if label.kind else {}
    return replace(trail, points=label.points, widths=widths, probabilities=probabilities)


def seed_lines(seeds: SeedsLike, frame: FrameLike) -> list[np.ndarray]:
    """Turn seeds in any accepted form into rough centre lines.

    Parameters
    ----------
    seeds : path-like, `regions.Regions` or array_like
        A region file, regions, one line of (x, y) points, or several lines or trails.
    frame : `~astropy.nddata.NDData` or array_like
        The frame on which regions were drawn.

    Returns
    -------
    list of `~numpy.ndarray`
        Each is N × 2 positions (x, y), in pixels that count from 0.
    """
    if isinstance(seeds, str | os.PathLike):
        return [label.points for label in _list_labels(read_drawing(Path(seeds), frame))]
    if hasattr(seeds, "regions"):
        return [label.points for label in _list_labels(regions_to_drawing(seeds, frame))]
    message = "Got seeds={!r}; expected lines, as in [((x0, y0), (x1, y1))], or a region file."
    try:
        lines = [np.array(getattr(seed, "points", seed), float) for seed in seeds]
    except (TypeError, ValueError):
        raise ValueError(message.format(seeds)) from None
    if lines and all(line.shape == (2,) for line in lines):
        lines = [np.array(lines)]  # these were the points of a single line
    if not all(_is_line(line) for line in lines):
        raise ValueError(message.format(seeds))
    return lines


def _list_labels(drawing: Drawing) -> list[Label]:
    """A drawing's lines, and the axes of its outlines."""
    return drawing.trails + [polygon_axis(outline) for outline in drawing.outlines]


def _is_line(points: np.ndarray) -> bool:
    return points.ndim == 2 and points.shape[1] == 2 and 0 < line_length(points) < _MAX_SEED_LENGTH
