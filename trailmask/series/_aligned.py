"""A frame on the reference's grid, and how it gets there."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import cv2
import numpy as np
from astropy.nddata import CCDData

from trailmask.core import Trails, frame_shape
from trailmask.io import get_bayer_pattern, get_exposure, get_filter
from trailmask.series._alignment import Alignment
from trailmask.series._frames import StackFrame, to_planes, to_stack_frame
from trailmask.series._register import Registration
from trailmask.series._report import Source
from trailmask.series._spool import Spool, SpooledArray
from trailmask.series._units import grows_with_exposure, is_surface_brightness
from trailmask.series._warp import Warp

_MIN_AREA_CHANGE = 0.002  # a smaller one is the error of the fit


@dataclass(eq=False)
class AlignedFrame:
    """A frame of a series, on the reference's grid.

    Attributes
    ----------
    source : hashable
        Its key.
    header : `~astropy.nddata.CCDData`
        One pixel under the frame's own header, unit and WCS.
    registration : `Registration`
        Where it lies, and the stars that say so.
    pixels : `StackFrame`
        Its resampled pixels.
    grey : `StackFrame`
        The mean of their colours, in which frames are compared. For a mono frame it is ``pixels`` itself.
    binning : int
        The side of a pixel of ``grey``, in pixels of the grid.
    own_trails : `~trailmask.Trails` or None
        The trails found in the frame alone, in its own pixels; None if it came with its trails masked.
    """

    source: Source
    header: CCDData
    registration: Registration
    pixels: StackFrame
    grey: StackFrame
    binning: int
    own_trails: Trails | None

    @property
    def alignment(self) -> Alignment:
        return self.registration.alignment

    @property
    def exposure(self) -> float | None:
        """The exposure time in seconds, if the header gives it."""
        return get_exposure(self.header.meta)


def exposure_scales(frames: Sequence[AlignedFrame]) -> np.ndarray:
    """Return the factors that bring every frame to the first one's exposure. Rates need none."""
    if not grows_with_exposure(frames[0].header.unit):
        return np.ones(len(frames))
    exposures = np.array([frame.exposure or np.nan for frame in frames])
    return np.nan_to_num(exposures[0] / exposures, nan=1)


def check_compatible(ccd: CCDData, reference: CCDData) -> None:
    """Raise a ValueError if a frame can't be combined with the reference frame."""
    if ccd.unit != reference.unit:
        raise ValueError(f"its unit is {ccd.unit}, and the reference frame's {reference.unit}")
    own_colours, reference_colours = _describe_colours(ccd), _describe_colours(reference)
    if own_colours != reference_colours:
        raise ValueError(f"it has {own_colours}, and the reference frame {reference_colours}")
    own_filter, reference_filter = get_filter(ccd.meta), get_filter(reference.meta)
    if own_filter.casefold() != reference_filter.casefold():
        raise ValueError(f"its filter is {own_filter!r}, and the reference frame's {reference_filter!r}")


def make_warp(ccd: CCDData, alignment: Alignment, *, is_bayer: bool, grey: bool = False) -> Warp:
    """Return the resampling that keeps a frame's flux or surface brightness, as its unit asks."""
    shape = frame_shape(ccd.shape)
    return Warp(
        alignment,
        shape,
        gain=compute_gain(ccd, alignment),
        is_bayer=is_bayer,
        pattern=None if grey else get_bayer_pattern(ccd.meta, rows=shape[0]),
    )


def compute_gain(ccd: CCDData, alignment: Alignment) -> float:
    """Return the factor by which resampling multiplies a frame's values."""
    if is_surface_brightness(ccd.unit) or abs(alignment.pixel_area - 1) < _MIN_AREA_CHANGE:
        return 1.0
    return alignment.pixel_area


def spool_resampled(
    ccd: CCDData, warp: Warp, spool: Spool, pool: Executor, *, binning: int
) -> tuple[StackFrame, StackFrame]:
    """Resample a frame into a spool. Return it, and its grey image at this binning."""
    frame = to_stack_frame(ccd)
    planes = frame.data[:, :]
    bad = None if frame.bad is None else frame.bad[:, :]
    n_planes = warp.count_planes(planes)
    resampled = SpooledArray((n_planes, *warp.shape), np.float32, spool)
    grey = resampled
    if n_planes > 1 or binning > 1:
        grey = SpooledArray((1, *(size // binning for size in warp.shape)), np.float32, spool)

    def spool_band(rows: slice) -> None:
        band = warp.resample(planes, bad, rows)
        resampled[:, rows] = band
        if grey is not resampled and band.shape[1] >= binning:
            grey[:, rows.start // binning :] = _bin_planes(band, binning).mean(axis=0, keepdims=True)

    list(pool.map(spool_band, warp.split_rows()))
    stack_frame = StackFrame(resampled)
    return stack_frame, stack_frame if grey is resampled else StackFrame(grey)


def _bin_planes(planes: np.ndarray, binning: int) -> np.ndarray:
    if binning == 1:
        return planes
    rows, columns = (size // binning for size in planes.shape[1:])
    whole = planes[:, : rows * binning, : columns * binning]
    return np.array([cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) for plane in whole])


def _describe_colours(ccd: CCDData) -> str:
    n_planes = len(to_planes(ccd.data))
    if n_planes > 1:
        return f"{n_planes} colour planes"
    return "no Bayer pattern" if get_bayer_pattern(ccd.meta, rows=0) is None else "a Bayer pattern"
