"""Calibrate single files, for work other than a stack."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from trailmask.core import FlaggedCCDData
from trailmask.io import read
from trailmask.night.calibration import Calibrator, Library
from trailmask.night.frames import describe_file
from trailmask.night.sorting import sort_calibration


class Calibration:
    """Calibrates lights as ``trailmask stack`` does, but keeps each on its file's own grid of pixels.

    Parameters
    ----------
    bias, darks, flats : sequence of `~pathlib.Path`
        Raw frames or masters. Any of the three may be empty.
    threads : int or None
    """

    def __init__(
        self, bias: Sequence[Path], darks: Sequence[Path], flats: Sequence[Path], *, threads: int | None
    ) -> None:
        inventory = sort_calibration({"bias": bias, "dark": darks, "flat": flats}, threads=threads)
        self._library = None
        if inventory.calibration:
            self._library = Library(inventory.calibration, required=inventory.named_steps, is_strict=True)
        self._calibrator = Calibrator(threads=threads)

    def load(self, path: Path) -> FlaggedCCDData:
        """Return a file's first image, calibrated if it is a light, with any overscan masked.

        Raises
        ------
        ValueError
            If the calibration frames don't fit it, or make its sky negative or less flat.
        """
        if self._library is not None:
            frame = describe_file(path)[0]
            if frame.frame_type in (None, "light") and not frame.is_own_stack:
                return self._calibrator.load(frame, self._library.match(frame), trim=False)
        ccd = read(path)
        ccd.uncertainty = None  # resampling would make it wrong
        return ccd
