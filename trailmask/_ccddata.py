"""A CCDData that keeps its bitmask."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy.io import fits
from astropy.nddata import CCDData

from trailmask._bits import BIT_CARD, is_bitmask, recorded_bit


class FlaggedCCDData(CCDData):
    """A `~astropy.nddata.CCDData` whose ``flags`` survive slicing, arithmetic and writing.

    `mask_trails` and `read` return it, and it takes the arguments of `~astropy.nddata.CCDData`.
    """

    def _slice(self, item: Any) -> dict[str, Any]:
        kwargs = super()._slice(item)
        if isinstance(self.flags, np.ndarray):
            kwargs["flags"] = self.flags[item]
        return kwargs

    def _arithmetic(
        self, operation: Any, operand: Any, *args: Any, **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        result, kwargs = super()._arithmetic(operation, operand, *args, **options)
        if operand is None or not isinstance(self.flags, np.ndarray):
            return result, kwargs
        flags = kwargs["flags"] = np.broadcast_to(self.flags, result.shape).copy()
        if bit := recorded_bit(self):
            if recorded_bit(operand) == bit and is_bitmask(getattr(operand, "flags", None)):
                flags[np.broadcast_to(operand.flags & bit != 0, flags.shape)] |= bit
            # Bare arithmetic empties the header, and without this card the bit means nothing.
            kwargs["meta"] = kwargs["meta"] or {BIT_CARD: bit}
        return result, kwargs

    def to_hdu(
        self,
        hdu_mask: Any = "MASK",
        hdu_uncertainty: Any = "UNCERT",
        hdu_flags: Any = None,
        *args: Any,
        **options: Any,
    ) -> fits.HDUList:
        """As `astropy.nddata.CCDData.to_hdu`, but the flags go to ``FLAGS`` by default."""
        hdus = super().to_hdu(hdu_mask, hdu_uncertainty, hdu_flags or "FLAGS", *args, **options)
        for stale in ("CHECKSUM", "DATASUM"):
            hdus[0].header.remove(stale, ignore_missing=True)
        return hdus
