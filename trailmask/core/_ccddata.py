"""A CCDData that keeps its bitmask."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.utils.shapes import simplify_basic_index

from trailmask.core._bits import BIT_CARD, bad_pixels, is_bitmask, recorded_bit
from trailmask.core._pixels import plane_axis

if TYPE_CHECKING:
    from astropy.table import Table

FORMAT_VERSION = 2
PLANES = {"premask": "PREMASK", "frame_count": "NFRAMES"}  # attributes, with the extension of each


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
    rejected : `~astropy.table.Table`, optional
        For a stack, what was left out of each frame. See :ref:`rejected`. A slice has none, since its
        counts and positions are those of the whole.

    Examples
    --------
    >>> import numpy as np
    >>> from trailmask import FlaggedCCDData
    >>> ccd = FlaggedCCDData(np.ones((4, 4)), unit="adu", flags=np.eye(4, dtype=np.uint16))
    >>> ccd[:2, :2].multiply(2).flags.tolist()
    [[1, 0], [0, 1]]
    """

    flags: Any
    premask: np.ndarray | None
    frame_count: np.ndarray | None
    rejected: Table | None

    def __init__(
        self,
        *args: Any,
        premask: np.ndarray | None = None,
        frame_count: np.ndarray | None = None,
        rejected: Table | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        for name, value in {"premask": premask, "frame_count": frame_count, "rejected": rejected}.items():
            # As with the mask, a frame that is given as the data supplies the default.
            if value is None and args:
                value = getattr(args[0], name, None)
            setattr(self, name, deepcopy(value) if options.get("copy") else value)
        if options.get("copy"):
            self.flags = deepcopy(self.flags)

    def _slice(self, item: Any) -> dict[str, Any]:
        kwargs = super()._slice(item)
        for name in ("flags", *PLANES):
            plane = getattr(self, name)
            if isinstance(plane, np.ndarray):
                kwargs[name] = plane[item]
        return kwargs

    def _slice_wcs(self, item: Any) -> Any:
        if self.wcs is None or self.ndim != 3:
            return super()._slice_wcs(item)
        indices = list(simplify_basic_index(item, shape=self.shape))
        if self.wcs.naxis == 2:  # a WCS with a distortion has no axis for the colours
            del indices[plane_axis(self.shape) or 0]
            return self.wcs[tuple(indices)]
        if not isinstance(indices[0], slice):  # astropy would give one plane a WCS that CCDData refuses
            return self.wcs.sub(2)[tuple(indices[1:])]
        return self.wcs[tuple(indices)]

    def _arithmetic(
        self, operation: Any, operand: Any, *args: Any, **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        result, kwargs = super()._arithmetic(operation, operand, *args, **options)
        # There is no operand when an axis is collapsed, as in a sum.
        if operand is None:
            return result, kwargs
        if self.frame_count is not None:
            kwargs["frame_count"] = np.broadcast_to(self.frame_count, result.shape).copy()
        kwargs["rejected"] = deepcopy(self.rejected)
        if not isinstance(self.flags, np.ndarray):
            return result, kwargs

        flags = np.broadcast_to(self.flags, result.shape).copy()
        kwargs["flags"] = flags
        for mask in (self.premask, bad_pixels(operand, getattr(operand, "mask", None))):
            if mask is not None:
                kwargs["premask"] = np.broadcast_to(mask, result.shape) | kwargs.get("premask", False)
        if bit := recorded_bit(self):
            if recorded_bit(operand) == bit and is_bitmask(getattr(operand, "flags", None)):
                flags[np.broadcast_to(operand.flags & bit != 0, flags.shape)] |= bit
            # Bare arithmetic empties the header, and without this card the bit means nothing.
            kwargs["meta"] = kwargs["meta"] or {BIT_CARD: bit}
        return result, kwargs

    def to_hdu(
        self,
        hdu_mask: str | None = "MASK",
        hdu_uncertainty: str | None = "UNCERT",
        hdu_flags: str | None = None,
        *args: Any,
        **options: Any,
    ) -> fits.HDUList:
        """As `astropy.nddata.CCDData.to_hdu`, but the flags go to ``FLAGS`` by default."""
        hdu_flags = hdu_flags or "FLAGS"
        if isinstance(self.flags, np.ndarray):
            # astropy itself writes flags only from version 8.
            hdus = super().to_hdu(hdu_mask, hdu_uncertainty, None, *args, **options)
            hdus.append(fits.ImageHDU(self.flags, name=hdu_flags))
        else:
            hdus = super().to_hdu(hdu_mask, hdu_uncertainty, hdu_flags, *args, **options)
        for stale in ("CHECKSUM", "DATASUM"):
            hdus[0].header.remove(stale, ignore_missing=True)
        header = fits.Header({"TRAILFMT": FORMAT_VERSION})
        for name, extension in PLANES.items():
            plane = getattr(self, name)
            if plane is not None and plane.any():
                # FITS has no boolean images.
                plane = plane.astype(np.uint8) if plane.dtype == bool else plane
                hdus.append(fits.ImageHDU(plane, header, name=extension))
        if self.rejected is not None:
            hdus.append(fits.BinTableHDU(self.rejected, header, name="REJECTED"))
        return hdus
