"""One frame of a series, as the plain arrays that stacking works on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from astropy.nddata import CCDData, VarianceUncertainty

from trailmask.core import Trails, as_planes, from_planes, plane_axis
from trailmask.series._spool import Spool, SpooledArray


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape is a mono or colour image, rather than a spectrum or a data cube."""
    try:
        plane_axis(shape)
    except ValueError:
        return False
    return True


def to_planes(array: np.ndarray) -> np.ndarray:
    """Arrange an image, a 1-D spectrum or a cube as (plane, row, column), as a view where possible."""
    if is_image(array.shape):
        return as_planes(array)
    array = np.atleast_2d(array)
    return array.reshape(-1, *array.shape[-2:])


def restore_shape(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo `to_planes` for an array that had the given shape."""
    return from_planes(planes, shape) if is_image(shape) else planes.reshape(shape)


class _LazyVariance:
    """An uncertainty of any kind, turned into variances one band at a time."""

    def __init__(self, ccd: CCDData) -> None:
        self._kind = type(ccd.uncertainty)
        self._values = to_planes(np.broadcast_to(ccd.uncertainty.array, ccd.shape))
        self._unit = ccd.uncertainty.unit
        self._variance_unit = ccd.unit**2

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        band = self._kind(self._values[index].astype(float), unit=self._unit, copy=False)
        with np.errstate(divide="ignore"):
            return band.represent_as(VarianceUncertainty).quantity.to_value(self._variance_unit)


class _PackedMask:
    """A sparse 2-D mask, as the bytes of its packed bits that are not zero."""

    def __init__(self, mask: np.ndarray) -> None:
        packed = np.packbits(mask, axis=1)
        self._shape = mask.shape
        self._row_bytes = packed.shape[1]
        self._indices = np.flatnonzero(packed)
        self._bytes = packed.ravel()[self._indices]

    def unpack(self, rows: slice) -> np.ndarray:
        top, bottom, _ = rows.indices(self._shape[0])
        first, stop = self._indices.searchsorted([top * self._row_bytes, bottom * self._row_bytes])
        packed = np.zeros((bottom - top, self._row_bytes), np.uint8)
        packed.ravel()[self._indices[first:stop] - top * self._row_bytes] = self._bytes[first:stop]
        return np.unpackbits(packed, axis=1, count=self._shape[1]).view(bool)


@dataclass(eq=False)
class StackFrame:
    """One frame of a series, in memory or in a spool.

    Attributes
    ----------
    data : array_like
        The pixel values, as (plane, row, column).
    bad : array_like or None
        True for masked pixels, in the same shape.
    variance : array_like or None
        In the same shape, and the square of the data's unit.
    trails : `~trailmask.Trails` or None
        The trails found for the stack, or None if the frame was not searched for it. They are kept apart
        from ``bad``, since the other frames may yet overrule them.
    """

    data: np.ndarray | SpooledArray
    bad: np.ndarray | SpooledArray | None = None
    variance: np.ndarray | SpooledArray | _LazyVariance | None = None
    trails: Trails | None = None
    _trail_mask: _PackedMask | None = field(default=None, init=False)

    def spool(self, spool: Spool) -> StackFrame:
        """Move the arrays to disk, and return the frame."""
        self.data = SpooledArray.store(self.data[:, :], spool)
        if self.bad is not None:
            bad = self.bad[:, :]
            self.bad = SpooledArray.store(bad, spool) if bad.any() else None
        if self.variance is not None:
            self.variance = SpooledArray.store(self.variance[:, :], spool)
        return self

    def set_trails(self, trails: Trails | None) -> None:
        """Replace the trails, and their mask."""
        self.trails = trails
        self._trail_mask = _PackedMask(trails.to_mask()) if trails else None

    def trail_mask(self, rows: slice = slice(None)) -> np.ndarray | None:
        """Return the (row, column) mask of the trails, or None if there are none."""
        return None if self._trail_mask is None else self._trail_mask.unpack(rows)

    def read(self, rows: slice, out: np.ndarray, *, mask_trails: bool = True) -> np.ndarray:
        """Fill and return the float array ``out``, with NaN for what is masked or infinite in these rows."""
        stored = self.data[:, rows]
        out[...] = stored
        if self.data.dtype.kind == "f":
            _set_nan(out, np.isinf(stored))
        if self.bad is not None:
            _set_nan(out, self.bad[:, rows])
        if mask_trails:
            _set_nan(out, self.trail_mask(rows))
        return out


def _set_nan(values: np.ndarray, mask: np.ndarray | None) -> None:
    if mask is not None and mask.any():
        np.copyto(values, np.nan, where=mask)


def to_stack_frame(ccd: CCDData) -> StackFrame:
    """Return a `StackFrame` that shares the arrays of a CCDData with any number of dimensions."""
    frame = StackFrame(to_planes(ccd.data))
    if ccd.mask is not None:
        frame.bad = to_planes(np.broadcast_to(ccd.mask, ccd.shape))
    if hasattr(ccd.uncertainty, "represent_as") and ccd.uncertainty.uncertainty_type != "unknown":
        frame.variance = _LazyVariance(ccd)
    return frame
