"""The cards of an image HDU, fixed so that they can be written."""

from __future__ import annotations

import re

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from trailmask.io._keywords import FORMAT_CARD
from trailmask.io._quiet import ignore_warnings
from trailmask.io._wcs import WCS_CARDS

# These describe how one file stores the pixels, and would be wrong in another.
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
    """Join an image's cards with those of the primary HDU.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
    index : int
        The image's HDU.

    Returns
    -------
    `~astropy.io.fits.Header`
        A new header that can be written, with no cards about storage. The image's own cards win.
    """
    header = hdus[index].header.copy(strip=True)
    if index != 0:
        inherited = hdus[0].header.copy(strip=True).cards
        if hdus[0].shape:  # another image's pixel grid and unit don't apply to this one
            inherited = [card for card in inherited if not _describes_pixels(card.keyword)]
        header.extend(inherited, unique=True)
    if hdus[index].fileinfo() is not None:  # a FITS copy of a picture is no longer a picture
        header.remove(FORMAT_CARD, ignore_missing=True)
    return fix_header(header)


def fix_header(header: fits.Header) -> fits.Header:
    """Copy a header without its storage cards. A card that can't be fixed becomes a comment."""
    fixed = fits.Header()
    with ignore_warnings(AstropyWarning):
        for card in header.cards:
            try:
                card.verify("silentfix")
            except (fits.VerifyError, ValueError):
                # The public Card.image would raise the same error.
                card = fits.Card("COMMENT", to_printable(str(card._image)).rstrip())  # noqa: SLF001
            if card.keyword not in _STORAGE_CARDS:
                fixed.append(fits.Card.fromstring(card.image), end=True)
    return fixed


def to_printable(text: str) -> str:
    """Replace each character that a FITS header can't hold with a question mark."""
    return re.sub(r"[^ -~]", "?", text)


def _describes_pixels(keyword: str) -> bool:
    return keyword == "BUNIT" or bool(WCS_CARDS.fullmatch(keyword))
