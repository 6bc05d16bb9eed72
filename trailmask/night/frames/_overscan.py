"""Find a CCD's overscan from its header, and subtract the level that it measures."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from scipy import ndimage

from trailmask.imaging import nan_to_zero, nanmedian
from trailmask.io import get_text, overscan_mask

_AMPLIFIER_SUFFIXES = "ABCD1234"
_SMOOTHING = 65  # rows: follows a drift during the readout, and adds an eighth of a row's noise
_MAX_OVERSCAN_FRACTION = 0.3


class Section(NamedTuple):
    """A rectangle of pixels, counted from 0, without the stops."""

    row_start: int
    row_stop: int
    column_start: int
    column_stop: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row_start, self.row_stop), slice(self.column_start, self.column_stop)

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_stop - self.row_start, self.column_stop - self.column_start

    def overlaps(self, other: Section) -> bool:
        in_rows = self.row_start < other.row_stop and other.row_start < self.row_stop
        return in_rows and self.column_start < other.column_stop and other.column_start < self.column_stop


class Amplifier(NamedTuple):
    """The pixels that one amplifier read, and the overscan that measures its bias level."""

    data: Section
    overscan: Section


class Readout(NamedTuple):
    """The layout of a frame that is still untrimmed."""

    trim: Section
    amplifiers: tuple[Amplifier, ...]


def find_readout(header: fits.Header, shape: tuple[int, ...], applied: frozenset[str]) -> Readout | None:
    """Find the exposed part of a frame and its overscan.

    Parameters
    ----------
    header : `~astropy.io.fits.Header`
    shape : tuple of int
    applied : frozenset of str
        The steps of calibration that were done already.

    Returns
    -------
    Readout or None
        None if the frame has no overscan, or if the cards don't fit it, as after a crop.
    """
    if len(shape) != 2 or "trim" in applied:
        return None
    overscan = _parse_section(get_text(header, "BIASSEC"), shape)
    trim = _parse_section(get_text(header, "TRIMSEC", "DATASEC"), shape)
    if trim is None and overscan is not None and not applied:
        trim = _trim_beside(overscan, shape)
    elif overscan_mask(header, shape) is None:
        return None
    if trim is None:
        return None
    if applied & {"bias", "dark", "flat"}:
        return Readout(trim, amplifiers=())

    amplifiers = []
    for suffix in _AMPLIFIER_SUFFIXES:
        data = _parse_section(get_text(header, f"DATASEC{suffix}"), shape)
        strip = _parse_section(get_text(header, f"BIASSEC{suffix}"), shape)
        if data and strip:
            amplifiers.append(Amplifier(data, strip))
    if overscan is None or overscan.overlaps(trim):
        overscan = _find_widest_margin(trim, shape)
    return Readout(trim, tuple(amplifiers) or (Amplifier(trim, overscan),))


def subtract_overscan(pixels: np.ndarray, readout: Readout) -> float:
    """Subtract each amplifier's bias level in place, row by row where the overscan runs beside the rows.

    Parameters
    ----------
    pixels : (rows, columns) ndarray of float
        The untrimmed frame.
    readout : Readout

    Returns
    -------
    float
        The mean level that was subtracted.
    """
    levels = []
    for data, overscan in readout.amplifiers:
        if overscan.row_start <= data.row_start and data.row_stop <= overscan.row_stop:
            by_row = nan_to_zero(nanmedian(pixels[data.slices[0], overscan.slices[1]]))
            level = ndimage.uniform_filter1d(by_row, size=_SMOOTHING, mode="reflect")[:, None]
        else:
            level = nan_to_zero(nanmedian(pixels[overscan.slices].reshape(1, -1)))
        pixels[data.slices] -= level
        levels.append(level.mean())
    return float(np.mean(levels)) if levels else 0.0


def _parse_section(text: str, shape: tuple[int, ...]) -> Section | None:
    """From IRAF's ``[x1:x2,y1:y2]``, which counts from 1, includes both ends and may run backwards."""
    match = re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", text.replace(" ", ""))
    if match is None:
        return None
    left, right = sorted(map(int, match.groups()[:2]))
    bottom, top = sorted(map(int, match.groups()[2:]))
    if min(left, bottom) < 1 or right > shape[1] or top > shape[0]:
        return None
    return Section(bottom - 1, top, left - 1, right)


def _trim_beside(overscan: Section, shape: tuple[int, ...]) -> Section | None:
    """The rest of a frame whose header names only a strip of overscan columns."""
    rows, columns = shape
    if overscan.column_start >= (1 - _MAX_OVERSCAN_FRACTION) * columns:
        return Section(0, rows, 0, overscan.column_start)
    if overscan.column_stop <= _MAX_OVERSCAN_FRACTION * columns:
        return Section(0, rows, overscan.column_stop, columns)
    return None


def _find_widest_margin(trim: Section, shape: tuple[int, ...]) -> Section:
    """The margin at the rows' start or end, or if there is none, above or below them."""
    rows, columns = shape
    beside = [Section(0, rows, trim.column_stop, columns), Section(0, rows, 0, trim.column_start)]
    widest = max(beside, key=lambda section: section.shape[1])
    if widest.shape[1]:
        return widest
    across = [Section(trim.row_stop, rows, 0, columns), Section(0, trim.row_start, 0, columns)]
    return max(across, key=lambda section: section.shape[0])
