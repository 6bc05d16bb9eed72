"""The folder as context: a line on the same pixels of other exposures is a beam, a wire or a bad column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from trailmask.core import FlaggedCCDData, Trail, Trails, bad_pixels, grey_pixels, zoom_trail
from trailmask.imaging import BinnedImage, Pyramid, correlate_noise, nan_to_zero, nanmedian
from trailmask.io import ignore_warnings, is_calibration, is_frame, list_files, read
from trailmask.masking import is_fixed_on_detector, measure_own_height, measure_relief
from trailmask.utils import FileState

_MAX_NEIGHBOURS = 5  # spread over the folder, since a train of satellites may cross consecutive frames
_MIN_NEIGHBOURS = 2  # one other frame could share a track by chance
_BINNING = 2  # cancels a Bayer pattern, and takes a quarter of the memory
_THUMBNAIL_SIDE = 24  # cells; so coarse that the stars may drift
_MIN_VIEW_CORRELATION = 0.25  # six times what unrelated noise gives in that many cells
_MAX_NOISE_CORRELATION = 0.5  # above this, two files are versions of one exposure


@dataclass
class _Evidence:
    """The height of a line in its own binned frame, and on the same pixels of others."""

    line: Trail
    height: float
    reliefs: list[float] = field(default_factory=list)

    @classmethod
    def start(cls, trail: Trail, image: BinnedImage) -> _Evidence:
        line = zoom_trail(trail, 1 / image.factor, image.pixels.shape)
        return cls(line, measure_own_height(line, image.pixels))

    def add(self, other: np.ndarray) -> None:
        relief = measure_relief(self.line, other)
        if not np.isnan(relief):
            self.reliefs.append(relief)

    @property
    def is_cleared(self) -> bool:
        absences = sum(not is_fixed_on_detector(self.height, [relief]) for relief in self.reliefs)
        return absences >= _MIN_NEIGHBOURS

    @property
    def is_fixed(self) -> bool:
        return len(self.reliefs) >= _MIN_NEIGHBOURS and is_fixed_on_detector(self.height, self.reliefs)


def find_fixed_lines(trails: Trails, ccd: FlaggedCCDData, path: Path, index: int) -> list[Trail]:
    """Return the lines that the other frames of a folder have too.

    Parameters
    ----------
    trails : `Trails`
        Those that were found in the frame.
    ccd : `FlaggedCCDData`
        The frame.
    path, index : `~pathlib.Path`, int
        Its file and HDU.
    """
    paths = _choose_neighbours(path) if trails else []
    if len(paths) < _MIN_NEIGHBOURS:
        return []
    image = _bin_frame(ccd)
    suspects = {trail: _Evidence.start(trail, image) for trail in trails}
    is_trail_free = _make_thumbnail(trails.to_mask().astype(np.float32)) == 0
    for other in _read_other_exposures(paths, index, image):
        if not _is_same_view(image.pixels, other, is_trail_free):
            continue
        for evidence in suspects.values():
            evidence.add(other)
        # Two frames without a line clear it, so for real trails the rest need not be read.
        suspects = {trail: evidence for trail, evidence in suspects.items() if not evidence.is_cleared}
        if not suspects:
            break
    return [trail for trail, evidence in suspects.items() if evidence.is_fixed]


def forget_neighbours() -> None:
    """Free the frames that this process holds for comparison."""
    _read_neighbour.cache_clear()
    _list_series.cache_clear()


def _choose_neighbours(path: Path) -> list[Path]:
    """The same few frames serve the whole folder, so that each process reads them once."""
    folder = path.absolute().parent
    series = _list_series(folder, path.suffix.lower(), FileState.read(folder))
    positions = np.linspace(0, len(series) - 1, min(len(series), _MAX_NEIGHBOURS))
    chosen = [series[round(position)] for position in positions]
    return [other for other in chosen if other.name != path.name]


@lru_cache(maxsize=1)
def _list_series(folder: Path, suffix: str, _version: FileState) -> list[Path]:
    return [path for path in list_files(folder) if is_frame(path) and path.suffix.lower() == suffix]


def _read_other_exposures(paths: list[Path], index: int, image: BinnedImage) -> Iterator[np.ndarray]:
    """The frames of the image's size, less copies and calibrated versions of it, which hold its trails."""
    for path in paths:
        try:
            other = _read_neighbour(path, index, FileState.read(path))
        except (OSError, ValueError, ModuleNotFoundError):  # its own job reports that
            continue
        if other is None or other.shape != image.pixels.shape:
            continue
        if correlate_noise(image.pixels, other) < _MAX_NOISE_CORRELATION:
            yield other


@lru_cache(maxsize=_MAX_NEIGHBOURS)
def _read_neighbour(path: Path, index: int, _version: FileState) -> np.ndarray | None:
    with ignore_warnings():
        ccd = read(path, index)
    return None if is_calibration(ccd.meta) else _bin_frame(ccd).pixels


def _is_same_view(image: np.ndarray, other: np.ndarray, is_trail_free: np.ndarray) -> bool:
    """Whether two frames have more in common than the lines: a foreground, a star field or a vignette."""
    thumbnails = []
    for pixels in (image, other):
        level = nanmedian(pixels[::4, ::4].ravel())
        thumbnails.append(_make_thumbnail(nan_to_zero(pixels - level))[is_trail_free])
    if not is_trail_free.any() or not all(np.ptp(thumbnail) for thumbnail in thumbnails):
        return False
    return bool(np.corrcoef(thumbnails)[0, 1] > _MIN_VIEW_CORRELATION)


def _make_thumbnail(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)


def _bin_frame(ccd: FlaggedCCDData) -> BinnedImage:
    """In units of the noise, so that frames of any exposure and scale compare."""
    grey = grey_pixels(ccd.data, bad_pixels(ccd, ccd.mask))
    image = Pyramid(grey)[_BINNING]
    return BinnedImage(image.pixels / np.median(image.background_rms), _BINNING)
