"""Between CCDData and the plain arrays that stacking works on."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
from astropy.nddata import CCDData, StdDevUncertainty, VarianceUncertainty

from trailmask._bits import BIT_CARD, COUNT_CARD, SUBTRACTED_CARD
from trailmask._ccddata import FlaggedCCDData
from trailmask._pixels import as_planes, from_planes
from trailmask.io._header import is_calibration
from trailmask.stacking._layers import Layer
from trailmask.stacking._reduce import Reduced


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


def layer_of(ccd: CCDData) -> Layer:
    """A layer that shares the frame's arrays."""
    known = hasattr(ccd.uncertainty, "represent_as") and ccd.uncertainty.uncertainty_type != "unknown"
    return Layer(
        as_planes(ccd.data),
        None if ccd.mask is None else as_planes(ccd.mask),
        _Variance(ccd) if known else None,
    )


def stack_of(
    reduced: Reduced, frames: int, shape: tuple[int, ...], unit: Any, meta: Any, wcs: Any
) -> FlaggedCCDData:
    """The result, under the first frame's header less what was true of that frame alone."""
    meta = deepcopy(meta)
    for card in (BIT_CARD, COUNT_CARD, SUBTRACTED_CARD):
        meta.pop(card, None)
    meta["NCOMBINE"] = frames
    data, sigma, count = (from_planes(part, shape) for part in reduced)
    return FlaggedCCDData(
        data,
        unit=unit,
        meta=meta,
        wcs=deepcopy(wcs),
        mask=count == 0,
        uncertainty=StdDevUncertainty(sigma, copy=False),
        frame_count=count,
    )
