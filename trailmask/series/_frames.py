"""Between CCDData and the plain arrays that stacking works on."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy.nddata import CCDData, VarianceUncertainty

from trailmask.core import COUNT_CARD, as_planes
from trailmask.io import is_calibration
from trailmask.series._layers import StackFrame


def needs_search(ccd: CCDData) -> bool:
    return COUNT_CARD not in ccd.meta and not is_calibration(ccd.meta)


class _Variance:
    """An uncertainty of any kind, turned into variances one band at a time."""

    def __init__(self, ccd: CCDData) -> None:
        self._kind, self._values = (
            type(ccd.uncertainty),
            as_planes(np.broadcast_to(ccd.uncertainty.array, ccd.shape)),
        )
        self._unit, self._wanted = ccd.uncertainty.unit, ccd.unit**2

    def __getitem__(self, index: Any) -> np.ndarray:
        part = self._kind(self._values[index].astype(float), unit=self._unit, copy=False)
        with np.errstate(divide="ignore"):
            return part.represent_as(VarianceUncertainty).quantity.to_value(self._wanted)


def to_stack_frame(ccd: CCDData) -> StackFrame:
    """A layer that shares the frame's arrays."""
    known = hasattr(ccd.uncertainty, "represent_as") and ccd.uncertainty.uncertainty_type != "unknown"
    return StackFrame(
        as_planes(ccd.data),
        None if ccd.mask is None else as_planes(ccd.mask),
        _Variance(ccd) if known else None,
    )
