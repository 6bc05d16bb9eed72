"""The WCS of an image HDU."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

WCS_CARDS = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV|PS)\d+_\d+|[AB]P?_(\d+_\d+|ORDER|DMAX)"
    r"|WCSAXES|L(ON|AT)POLE|(CPDIS|CPERR|D2IMDIS|D2IMERR|DP|D2IM)\d.*|DQ\d.*|CQDIS\d"
    # A plate solution that is left in part crashes wcslib.
    r"|AMD[XY]\d+|PPO\d|CNPIX\d|PLT(RA|DEC)[A-Z]+|[XY]PIXELSZ"
)
_NUMERIC_CARDS = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV|[AB]P?_?)\d+_\d+|EQUINOX")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LATER_AXES = re.compile(r"WCSAXES|C[A-Z]{4}[3-9]|(CD|PC)0*([3-9]_?\d+|\d_?0*[3-9])")


def take_wcs(header: fits.Header, hdus: fits.HDUList, ndim: int) -> WCS | None:
    """Move the WCS out of a header, as CCDData expects: cards left there would go stale in a slice."""
    if "CTYPE1" not in header and "PLTRAH" not in header:
        return None
    try:
        flat = fits.Header([card for card in header.cards if not _LATER_AXES.fullmatch(card.keyword)])
        for card in flat.cards:
            # wcslib passes over numbers in quotes, which some pipelines write, and puts the frame at (0, 0).
            if (
                _NUMERIC_CARDS.fullmatch(card.keyword)
                and isinstance(card.value, str)
                and _NUMBER.fullmatch(card.value.strip())
            ):
                flat[card.keyword] = float(card.value)
        wcs = WCS(flat, hdus)
        if ndim == 3 and not wcs.has_distortion:
            wcs = wcs.sub([1, 2, 0])
    except (ValueError, KeyError, MemoryError) as error:
        warnings.warn(f"The header's WCS can't be used: {error}", stacklevel=4)
        return None
    if not is_usable_wcs(wcs):
        return None
    for key in {key for key in header if WCS_CARDS.fullmatch(key)}:
        header.remove(key, remove_all=True)
    return wcs


def is_usable_wcs(wcs: Any) -> bool:
    """Whether a WCS is celestial, and more than wcslib's default of a degree to a pixel."""
    if not getattr(wcs, "has_celestial", False):
        return False
    return not np.array_equal(wcs.celestial.pixel_scale_matrix, np.eye(2))
