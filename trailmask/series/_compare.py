"""Search each frame of a series, and judge its trails against the other frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from astropy.nddata import CCDData

from trailmask.core import COUNT_CARD, Trail, Trails
from trailmask.io import is_calibration
from trailmask.masking import SAME_LINE, LineCount, TrailFinder, overlaps, sample_ridge
from trailmask.series._frames import StackFrame, is_image, to_stack_frame
from trailmask.series._sky_fit import measure_skies

MIN_FRAMES = 3  # to tell which frame is the odd one out
# A changing sky leaves the rim of a vignette in a difference, as a broad, short ridge.
_MIN_RIM_FWHM = 15.0  # pixels
_MAX_RIM_LENGTH = 25.0  # in FWHM
_MIN_OWN_FRACTION = 0.3  # of a line in a difference, that must be the frame's light and not the others' lack
_RANGE = (0.05, 0.95)  # quantiles; one star on a line doesn't hide it
_MIN_CLEARING = 1.2  # the factor by which subtracting must lower the scatter along it


def search_frame(ccd: CCDData, finder: TrailFinder) -> Trails | None:
    """Find the trails of a frame, or of the mean of a cube's planes.

    Returns
    -------
    `~trailmask.Trails` or None
        None for a frame that has been searched before, a calibration frame or a 1-D spectrum.
    """
    if COUNT_CARD in ccd.meta or is_calibration(ccd.meta) or ccd.ndim < 2:
        return None
    if is_image(ccd.shape):
        return finder.find(ccd)
    return finder.find(_average_planes(_read_planes(to_stack_frame(ccd))))


def compare_frames(
    frames: Sequence[StackFrame],
    search: Callable[[np.ndarray], Trails] | None,
    scales: np.ndarray | None = None,
    progress: Callable[[Iterable], Iterable] = iter,
    *,
    only_hidden: bool = False,
) -> None:
    """Update the frames' trails: add those that show in differences, and drop lines that all frames have.

    Parameters
    ----------
    frames : sequence of `StackFrame`
        Frames on one grid. Those whose ``trails`` is None serve only for comparison.
    search : callable or None
        Finds the trails in a 2-D image. It gets each frame's difference from the mean of the others.
    scales : `~numpy.ndarray`, optional
        The factor by which each frame is multiplied first.
    progress : callable, optional
        Wraps the loop over the frames that are judged.
    only_hidden : bool, optional
        Whether a line in a difference counts only where stars or nebulae could have hidden it in the frame.
    """
    if len(frames) < MIN_FRAMES:
        search = None
    found = {i: frame.trails for i, frame in enumerate(frames) if frame.trails is not None}
    if search is None:
        found = {i: trails for i, trails in found.items() if trails}
    if not found:
        return
    if len(frames) == 1:
        frames[0].set_trails(found[0].with_trails([]))
        return

    images = GreyImages(frames, scales)
    with_trails = _RunningMean(images.shape)
    without_trails = _RunningMean(images.shape)
    for i, frame in enumerate(frames):
        image = images.read(i)
        with_trails.add(image)
        without_trails.add(_blank_trails(image, frame))

    known = [trail for trails in found.values() for trail in trails]
    suspects = []
    for i in progress(list(found)):
        image = images.read(i)
        if search is not None:
            difference = image - without_trails.mean_without(_blank_trails(image, frames[i]))
            new = [trail for trail in search(difference) if not _is_artefact(trail, known)]
            if only_hidden:
                new = [trail for trail in new if _was_hidden(trail, image, difference)]
            found[i] = found[i].with_trails([*found[i], *new])
        if found[i]:
            suspects += _find_suspects(found[i], image, with_trails.mean_without(image), frames[i - 1].trails)

    fixed = _find_fixed(suspects, images, found)
    for i, trails in found.items():
        frames[i].set_trails(trails.with_trails(trail for trail in trails if trail not in fixed))


def _find_suspects(
    trails: Trails, image: np.ndarray, mean_of_others: np.ndarray, previous: Trails | None
) -> list[LineCount]:
    """The lines that are worth measuring in every frame."""
    counts = [LineCount.start(trail, image) for trail in trails]
    # A target that drifts by its own width leaves no ridge in the mean, but is found in the frame before.
    return [count for count in counts if count.may_recur(mean_of_others) or count.is_among(previous)]


def _find_fixed(suspects: list[LineCount], images: GreyImages, found: dict[int, Trails]) -> set[Trail]:
    if not suspects:
        return set()
    for i in range(len(images)):
        image = images.read(i)
        for count in suspects:
            count.add(image, found.get(i))
    return {count.trail for count in suspects if count.is_fixed}


def _is_artefact(trail: Trail, known: list[Trail]) -> bool:
    """Whether subtracting made this line: the mean of the others also steps where one of them is masked."""
    is_rim = trail.fwhm > _MIN_RIM_FWHM and trail.length < _MAX_RIM_LENGTH * trail.fwhm
    return is_rim or any(overlaps(trail, other, SAME_LINE) for other in known)


def _was_hidden(trail: Trail, image: np.ndarray, difference: np.ndarray) -> bool:
    """Whether subtracting cleared the sky along a line that the frame itself has.

    On a plain sky it only adds noise, and with it the other frames' banding, edges and foreground.
    """
    own, subtracted = (sample_ridge(trail, pixels).ravel() for pixels in (image, difference))
    covered = ~np.isnan(subtracted)
    if not covered.any():
        return False
    own, subtracted = own[covered], subtracted[covered]
    is_in_frame = np.median(own) > _MIN_OWN_FRACTION * np.median(subtracted) > 0
    own_range, subtracted_range = (np.ptp(np.quantile(values, _RANGE)) for values in (own, subtracted))
    return bool(is_in_frame and own_range > _MIN_CLEARING * subtracted_range)


def _read_planes(frame: StackFrame) -> np.ndarray:
    return frame.read(slice(None), np.empty(frame.data.shape, np.float32), mask_trails=False)


def _average_planes(planes: np.ndarray) -> np.ndarray:
    return planes[0] if len(planes) == 1 else planes.mean(axis=0)


def _blank_trails(image: np.ndarray, frame: StackFrame) -> np.ndarray:
    mask = frame.trail_mask()
    return image if mask is None else np.where(mask, np.nan, image)


class GreyImages:
    """The frames as scaled and levelled grey images, with their trails still in them."""

    def __init__(self, frames: Sequence[StackFrame], scales: np.ndarray | None) -> None:
        self._frames = frames
        self._scales = np.ones(len(frames)) if scales is None else scales
        self._skies = measure_skies(frames, self._scales, level=True)
        self.shape = self._skies.shape

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, index: int) -> np.ndarray:
        planes = _read_planes(self._frames[index])
        planes *= self._scales[index]
        self._skies.level(planes[None], frames=slice(index, index + 1))
        return _average_planes(planes)


class _RunningMean:
    """The mean of images that are added one at a time, ignoring NaN."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._total = np.zeros(shape, np.float32)
        self._count = np.zeros(shape, np.uint16)

    def add(self, image: np.ndarray) -> None:
        good = ~np.isnan(image)
        np.add(self._total, image, out=self._total, where=good)
        self._count += good

    def mean_without(self, image: np.ndarray) -> np.ndarray:
        """The mean of all but this image, which has been added."""
        good = ~np.isnan(image)
        total = self._total.copy()
        np.subtract(total, image, out=total, where=good)
        count = self._count - good
        total[count == 0] = np.nan
        return np.divide(total, count, out=total)
