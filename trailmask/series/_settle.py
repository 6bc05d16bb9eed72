"""Decide which lines of aligned frames are trails, and which are fixed on the sky or on the detector."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trailmask.core import Trail, Trails, zoom_trail
from trailmask.imaging import resample_line, zoom_points
from trailmask.masking import (
    MIN_FRAME_FRACTION,
    SAME_LINE,
    is_fixed_on_detector,
    measure_own_height,
    measure_relief,
    overlaps,
)
from trailmask.series._aligned import AlignedFrame
from trailmask.series._compare import GreyImages, compare_frames

_MAX_WITNESSES = 10  # the other frames in which a line is measured
_TRACK_STEP = 100.0  # pixels between the points of a track that is taken through two maps


@dataclass(eq=False)
class _Evidence:
    """The height of a line in its own frame, and on the same pixels of the detector in others."""

    frame: int
    trail: Trail
    own: float = np.nan
    others: list[float] = field(default_factory=list)
    n_found: int = 0  # of the other frames, in which the search found it there too

    @property
    def is_fixed(self) -> bool:
        if not self.others:
            return False
        if self.n_found >= MIN_FRAME_FRACTION * len(self.others):
            return True
        return is_fixed_on_detector(self.own, self.others)


def settle_trails(
    frames: Sequence[AlignedFrame],
    search: Callable[[np.ndarray], Trails] | None,
    scales: np.ndarray,
    progress: Callable[[Iterable], Iterable],
) -> None:
    """Set the trails of each frame that was searched. The arguments are those of `compare_frames`.

    A beam or a bad column moves across the aligned frames, and so shows in their differences as a trail
    does. Only a trail also stands out from the same pixels of the detector in the other frames.
    """
    binning = frames[0].binning
    shape = frames[0].alignment.shape
    grey_shape = frames[0].grey.data.shape[1:]
    for frame in frames:
        if frame.own_trails is not None:
            moved = frame.alignment.move(frame.own_trails)
            frame.grey.set_trails(_zoom(moved, 1 / binning, grey_shape))
    compare_frames([frame.grey for frame in frames], search, scales, progress, only_hidden=True)

    lines = [_Evidence(i, trail) for i, frame in enumerate(frames) for trail in frame.grey.trails or ()]
    if lines:
        _gather_evidence(lines, frames, scales)
    fixed = {line.trail for line in lines if line.is_fixed}
    for frame in frames:
        if frame.grey.trails is not None:
            kept = frame.grey.trails.with_trails(trail for trail in frame.grey.trails if trail not in fixed)
            frame.grey.set_trails(kept)
            if frame.pixels is not frame.grey:
                frame.pixels.set_trails(_zoom(kept, binning, shape))


def _gather_evidence(lines: list[_Evidence], frames: Sequence[AlignedFrame], scales: np.ndarray) -> None:
    images = GreyImages([frame.grey for frame in frames], scales)
    witnesses = set(np.linspace(0, len(frames) - 1, _MAX_WITNESSES).round().astype(int))
    for index in sorted(witnesses | {line.frame for line in lines}):
        image = images.read(index)
        for line in lines:
            if line.frame == index:
                line.own = measure_own_height(line.trail, image)
            elif index in witnesses:
                same_pixels = _follow_detector(line.trail, frames[line.frame], frames[index])
                height = measure_relief(same_pixels, image)
                if np.isnan(height):
                    continue
                line.others.append(height)
                others = frames[index].grey.trails or ()
                line.n_found += any(
                    overlaps(same_pixels, other, SAME_LINE) and overlaps(other, same_pixels, SAME_LINE)
                    for other in others
                )


def _follow_detector(trail: Trail, own: AlignedFrame, other: AlignedFrame) -> Trail:
    """Where the detector pixels of a line in one frame's grey image lie in another's."""
    points = zoom_points(resample_line(trail.points, _TRACK_STEP), own.binning)
    points = other.alignment.to_reference(own.alignment.to_frame(points))
    return replace(trail, points=zoom_points(points, 1 / own.binning))


def _zoom(trails: Trails, factor: float, shape: tuple[int, ...]) -> Trails:
    """The trails in an image of this shape, with `factor` times as many pixels on a side."""
    rows, columns = shape
    zoomed = [zoom_trail(trail, factor, shape) for trail in trails]
    return Trails(zoomed, (rows, columns))
