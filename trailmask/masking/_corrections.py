"""Trails that a user has drawn."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trailmask.core import KINDS, Label, Trail, Trails, bad_pixels, grey_pixels, polygon_axis, unpack_frame
from trailmask.detect import measure_line
from trailmask.imaging import Pyramid, line_length
from trailmask.io import Drawing, read_drawing, regions_to_drawing

DEFAULT_WIDTH = 8.0


def read_regions(path: str | os.PathLike, frame: Any) -> Trails:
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
        Each lies exactly where it was drawn.
    """
    values, mask = unpack_frame(frame)
    drawing, pyramid = read_drawing(Path(path), frame), Pyramid(grey_pixels(values, bad_pixels(frame, mask)))
    trails = [
        label_to_trail(label, pyramid)
        for label in drawing.trails + [polygon_axis(one) for one in drawing.outlines]
    ]
    return Trails(trails, pyramid.shape, wcs=getattr(frame, "wcs", None), unit=getattr(frame, "unit", None))


def label_to_trail(label: Label, pyramid: Pyramid) -> Trail:
    """A label as a trail, with what can be measured of it."""
    trail = measure_line(label.points, pyramid) or Trail(label.points, np.array(DEFAULT_WIDTH), pyramid.shape)
    widths = trail.widths if np.isnan(label.width) else np.array(label.width)
    probabilities = {kind: float(kind == label.kind) for kind in KINDS} if label.kind else {}
    return replace(trail, points=label.points, widths=widths, probabilities=probabilities)


def seed_lines(seeds: Any, frame: Any) -> list[np.ndarray]:
    """Rough centre lines from a region file, `regions.Regions`, one line or several."""
    if isinstance(seeds, str | os.PathLike) or hasattr(seeds, "regions"):
        drawing: Drawing = (
            regions_to_drawing(seeds, frame)
            if hasattr(seeds, "regions")
            else read_drawing(Path(seeds), frame)
        )
        return [label.points for label in drawing.trails + [polygon_axis(one) for one in drawing.outlines]]
    try:
        lines = [np.array(getattr(line, "points", line), float) for line in seeds]
    except (TypeError, ValueError):
        lines = [np.empty(0)]
    if lines and all(line.shape == (2,) for line in lines):
        lines = [np.array(lines)]
    if not all(line.ndim == 2 and line.shape[1] == 2 and 0 < line_length(line) < 1e5 for line in lines):
        raise ValueError(
            f"Got seeds={seeds!r}; expected lines, as in [((x0, y0), (x1, y1))], or a region file."
        )
    return lines
