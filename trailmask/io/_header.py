"""The cards of an image HDU, mended so that they can be written."""

from __future__ import annotations

import re

from astropy.io import fits

from trailmask.io._keywords import FORMAT_CARD
from trailmask.io._wcs import WCS_CARDS

_STORAGE_CARDS = (
    "BSCALE",
    "BZERO",
    "BLANK",
    "CHECKSUM",
    "DATASUM",
    "EXTNAME",
    "EXTVER",
    "NEXTEND",
    "INHERIT",
)


def full_header(hdus: fits.HDUList, index: int) -> fits.Header:
    """An HDU's cards and the primary's, mended so that they can be written, less those about storage."""
    header = hdus[index].header.copy(strip=True)
    if index:
        inherited = hdus[0].header.copy(strip=True)
        # Another image's pixel grid and unit don't apply to this one.
        own = [key for key in inherited if hdus[0].shape and (key == "BUNIT" or WCS_CARDS.fullmatch(key))]
        header.extend([card for card in inherited.cards if card.keyword not in own], unique=True)
    if hdus[index].fileinfo() is not None:  # a FITS copy of a picture is no longer a picture
        header.remove(FORMAT_CARD, ignore_missing=True)
    return fix_header(header)


def fix_header(header: fits.Header) -> fits.Header:
    result = fits.Header()
    for card in header.cards:
        try:
            card.verify("silentfix")
        except (fits.VerifyError, ValueError):
            card = fits.Card("COMMENT", re.sub(r"[^ -~]", "?", str(card._image)).rstrip())  # noqa: SLF001
        if card.keyword not in _STORAGE_CARDS:
            result.append(fits.Card.fromstring(card.image), end=True)
    return result
