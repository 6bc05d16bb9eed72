"""Cut large real frames into windows, so that a night of them fits in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trailmask.core import Label, LabelledFrame
from trailmask.evaluation import lies_on, search_frame
from trailmask.imaging import is_inside, resample_line
from trailmask.masking import TrailFinder

_SIDE = 1024  # pixels
_MIN_CLOSE_UP = 320  # pixels
_MAX_CLOSE_UPS = 6  # of one frame, so that no single frame teaches too much


def cut_windows(frame: LabelledFrame, finder: TrailFinder | None) -> Iterator[LabelledFrame]:
    """Yield a small frame whole, or parts of a large one: one for each trail, and three others.

    The false reports of `finder` get close-ups as well, or training would seldom meet them.
    """
    size = np.array(frame.data.shape[::-1])
    if size.prod() <= 3 * _SIDE**2:
        yield frame
    else:
        centres = [label.points.mean(axis=0) for label in frame.trails]
        centres += [size * fraction for fraction in (0.25, 0.5, 0.75)]
        for centre in centres:
            yield _cut_window(frame, centre, _SIDE)
    if finder is None:
        return
    trails = search_frame(frame, finder)
    false = [trail for trail in trails if not lies_on(trail, frame.trails + frame.ignore)]
    for trail in false[:_MAX_CLOSE_UPS]:
        side = int(np.clip(2 * trail.length, _MIN_CLOSE_UP, _SIDE))
        yield _cut_window(frame, trail.points.mean(axis=0), side)


def _cut_window(frame: LabelledFrame, centre: np.ndarray, side: int) -> LabelledFrame:
    last_corner = np.maximum(np.array(frame.data.shape[::-1]) - side, 0)
    left, top = np.clip(centre - side / 2, 0, last_corner).astype(int)
    window = np.s_[..., top : top + side, left : left + side]
    data = frame.data[window].copy()

    def shift(labels: list[Label]) -> list[Label]:
        return [replace(label, points=label.points - (left, top)) for label in labels]

    def shows(label: Label) -> bool:
        return bool(is_inside(resample_line(label.points, step=8), data.shape).any())

    return replace(
        frame,
        data=data,
        trails=[label for label in shift(frame.trails) if shows(label)],
        ignore=shift(frame.ignore),
        colour=None if frame.colour is None else frame.colour[window].copy(),
    )
