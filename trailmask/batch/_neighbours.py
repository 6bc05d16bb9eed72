"""The folder as context: a line on the same pixels of other exposures is a beam, a wire or a bad column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from trailmask.core import FlaggedCCDData, Trail, Trails, bad_pixels, grey_pixels
from trailmask.imaging import BinnedImage, Pyramid, correlate_noise
from trailmask.io import ignore_warnings, is_calibration, is_frame, list_files, read
from trailmask.series._fixed_lines import LineCount
from trailmask.utils import FileState

_MAX_NEIGHBOURS = 5  # spread over the folder, since a train of satellites may cross consecutive frames
_MIN_NEIGHBOURS = 2  # one other frame could share a track by chance
_BINNING = 2  # cancels a Bayer pattern, and takes a quarter of the memory
_MAX_NOISE_CORRELATION = 0.5  # above this, two files are versions of one exposure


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
    counts = {trail: LineCount.start(_bin_trail(trail, image), image.pixels) for trail in trails}
    for count in counts.values():
        count.add(image.pixels, None)
    for number, other in enumerate(_read_other_exposures(paths, index, image)):
        # The first neighbour clears nearly every real trail, and then no other is read.
        if number == 0:
            counts = {trail: count for trail, count in counts.items() if count.may_recur(other)}
        if not counts:
            return []
        for count in counts.values():
            count.add(other, None)
    return [trail for trail, count in counts.items() if count.is_fixed and count.with_line > _MIN_NEIGHBOURS]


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


def _bin_frame(ccd: FlaggedCCDData) -> BinnedImage:
    grey = grey_pixels(ccd.data, bad_pixels(ccd, ccd.mask))
    return Pyramid(grey)[_BINNING]


def _bin_trail(trail: Trail, image: BinnedImage) -> Trail:
    return replace(
        trail,
        points=image.from_frame(trail.points),
        widths=trail.widths / image.factor,
        fwhm=trail.fwhm / image.factor,
        shape=image.pixels.shape,
    )
