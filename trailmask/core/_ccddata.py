"""A CCDData that keeps its bitmask."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.nddata import CCDData

from trailmask.core._bits import BIT_CARD, bad_pixels, is_bitmask, recorded_bit

FORMAT_VERSION = 2
PLANES = {"premask": "PREMASK", "frame_count": "NFRAMES"}  # with the extension of each


class FlaggedCCDData(CCDData):
    """A `~astropy.nddata.CCDData` whose ``flags`` survive slicing, arithmetic and writing.

    Parameters
    ----------
    *args, **options
        As for `~astropy.nddata.CCDData`.
    premask : `~numpy.ndarray`, optional
        The pixels that are bad whether or not a trail covers them. `mask_trails` records it, so that
        `subtract_trails` doesn't unmask them.
    frame_count : `~numpy.ndarray`, optional
        For a stack, the number of frames that went into each pixel.
    """

    flags: Any
    premask: np.ndarray | None
    frame_count: np.ndarray | None

    def __init__(self, *args: Any, premask: Any = None, frame_count: Any = None, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, plane in zip(PLANES, (premask, frame_count)):
            plane = getattr(args[0], name, None) if plane is None and args else plane
            setattr(self, name, deepcopy(plane) if options.get("copy") else plane)
        if options.get("copy"):
            self.flags = deepcopy(self.flags)

    def _slice(self, item: Any) -> dict[str, Any]:
        kwargs = super()._slice(item)
        for name in ("flags", *PLANES):
            if isinstance(plane := getattr(self, name), np.ndarray):
                kwargs[name] = plane[item]
        return kwargs

    def _arithmetic(
        self, operation: Any, operand: Any, *args: Any, **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        result, kwargs = super()._arithmetic(operation, operand, *args, **options)
        if operand is None or not isinstance(self.flags, np.ndarray):
            return result, kwargs
        flags = kwargs["flags"] = np.broadcast_to(self.flags, result.shape).copy()
        masks = [self.premask, bad_pixels(operand, getattr(operand, "mask", None))]
        for mask in (mask for mask in masks if mask is not None):
            kwargs["premask"] = np.broadcast_to(mask, result.shape) | kwargs.get("premask", False)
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
        for name, extension in PLANES.items():
            if (plane := getattr(self, name)) is not None and plane.any():
                plane = plane.astype(np.uint8) if plane.dtype == bool else plane
                hdus.append(fits.ImageHDU(plane, fits.Header({"TRAILFMT": FORMAT_VERSION}), extension))
        return hdus
