"""A finished stack as a CCDData."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from astropy.nddata import StdDevUncertainty

from trailmask.core import BIT_CARD, COUNT_CARD, SUBTRACTED_CARD, FlaggedCCDData, from_planes
from trailmask.stacking._reduce import Reduced


def make_stack(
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
