"""The frames that a user passes to a function of a whole series."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from astropy.nddata import CCDData, InverseVariance, NDData, StdDevUncertainty, VarianceUncertainty

from trailmask.core import FlaggedCCDData, FrameLike, is_bitmask, unpack_frame
from trailmask.io import expand_inputs, is_usable_wcs, read

FramesLike: TypeAlias = Iterable[FrameLike | str | os.PathLike] | str | os.PathLike


class FrameList:
    """Files and frames in memory, which are loaded by their index.

    Parameters
    ----------
    frames : iterable, path-like or `ccdproc.ImageFileCollection`
        Frames or paths, or a folder of files.
    """

    def __init__(self, frames: FramesLike) -> None:
        self._items: list
        if isinstance(frames, str | os.PathLike):
            self._items = expand_inputs([Path(frames)])
        elif hasattr(frames, "files_filtered"):  # a ccdproc.ImageFileCollection
            self._items = list(frames.files_filtered(include_path=True))
        elif isinstance(frames, NDData) or not np.iterable(frames) or getattr(frames, "ndim", None) == 2:
            raise TypeError(
                f"Got one {type(frames).__name__}; expected a list of frames or paths, or a folder."
            )
        else:
            self._items = list(frames)
        if not self._items:
            raise ValueError("Got no frames.")

    def __len__(self) -> int:
        return len(self._items)

    def describe(self, index: int) -> str:
        """Return a frame's name, for a message."""
        item = self._items[index]
        return str(item) if isinstance(item, str | os.PathLike) else f"Frame {index}"

    def load(self, index: int) -> CCDData:
        """Return a frame. One from memory shares its arrays with the user's, and must not be changed."""
        item = self._items[index]
        if isinstance(item, str | os.PathLike):
            return read(item)
        values, mask = unpack_frame(item)
        container = item if isinstance(item, NDData) else None
        wcs = getattr(container, "wcs", None)
        flags = getattr(container, "flags", None)
        uncertainty = getattr(container, "uncertainty", None)
        # An uncertainty belongs to one frame, so the new frame gets its own.
        own_uncertainty = None
        if isinstance(uncertainty, StdDevUncertainty | VarianceUncertainty | InverseVariance):
            own_uncertainty = uncertainty.__class__(uncertainty, copy=False)
        return FlaggedCCDData(
            values,
            unit=getattr(item, "unit", None) or "adu",
            mask=None if mask is None else mask != 0,
            meta=getattr(container, "meta", None),
            wcs=wcs if is_usable_wcs(wcs) else None,
            uncertainty=own_uncertainty,
            flags=mask if is_bitmask(mask) else flags,
            premask=getattr(container, "premask", None),
        )
