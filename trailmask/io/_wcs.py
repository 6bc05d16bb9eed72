"""The WCS of an image HDU."""

from __future__ import annotations

import re
import warnings

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS

from trailmask.io._quiet import ignore_warnings
from trailmask.io._values import get_number

WCS_CARDS = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV|PS)\d+_\d+|[AB]P?_(\d+_\d+|ORDER|DMAX)"
    r"|WCSAXES|L(ON|AT)POLE|(CPDIS|CPERR|D2IMDIS|D2IMERR|DP|D2IM)\d.*|DQ\d.*|CQDIS\d"
    # A plate solution that is left in part crashes wcslib.
    r"|AMD[XY]\d+|PPO\d|CNPIX\d|PLT(RA|DEC)[A-Z]+|[XY]PIXELSZ"
)
_NUMERIC_CARDS = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV|[AB]P?_?)\d+_\d+|EQUINOX")
_LATER_AXES = re.compile(r"WCSAXES|C[A-Z]{4}[3-9]|(CD|PC)0*([3-9]_?\d+|\d_?0*[3-9])")
# The signs of a distortion that wcslib applies itself, and that WCS.has_distortion doesn't report.
_WCSLIB_DISTORTION = re.compile(r"C[PQ]DIS\d|WAT\d_\d+|AMD[XY]\d+")
_DISTORTED_PROJECTIONS = ("TPV", "TPD", "TNX", "ZPX")


def take_wcs(header: fits.Header, hdus: fits.HDUList, ndim: int) -> WCS | None:
    """Move the WCS out of a header, as CCDData expects: cards left there would go stale in a slice.

    Parameters
    ----------
    header : `~astropy.io.fits.Header`
        It loses its WCS cards, if they can be used.
    hdus : `~astropy.io.fits.HDUList`
        The file, which may hold distortion tables.
    ndim : int
        2 for a mono frame, or 3 for a colour frame; see `add_colour_axis`.

    Returns
    -------
    `~astropy.wcs.WCS` or None
        None unless the header has a celestial solution.
    """
    if "CTYPE1" not in header and "PLTRAH" not in header:
        return None
    try:
        with ignore_warnings(AstropyWarning):
            wcs = WCS(_select_celestial_cards(header), hdus)
    except (ValueError, KeyError, MemoryError) as error:  # wcslib calls some bad values a lack of memory
        warnings.warn(f"The header's WCS can't be used: {error}", stacklevel=4)
        return None
    if not is_usable_wcs(wcs):
        return None
    remove_wcs(header)
    return add_colour_axis(wcs) if ndim == 3 else wcs


def add_colour_axis(wcs: WCS) -> WCS:
    """Give a celestial WCS a third axis, for a frame's colour planes, if astropy can.

    A WCS with SIP, TPV or any other distortion is returned as it is: with three axes it could not be
    copied or read back.
    """
    with ignore_warnings(AstropyWarning):
        cards = wcs.to_header(relax=True)
    if wcs.has_distortion or any(_WCSLIB_DISTORTION.fullmatch(keyword) for keyword in cards):
        return wcs
    if cards["CTYPE1"].endswith(_DISTORTED_PROJECTIONS):
        return wcs
    cube = wcs.sub([1, 2, 0])
    cube.pixel_shape = None  # sub leaves a shape of two axes, with which a slice fails
    return cube


def remove_wcs(header: fits.Header) -> None:
    """Remove every card of the WCS from a header."""
    for keyword in {keyword for keyword in header if WCS_CARDS.fullmatch(keyword)}:
        header.remove(keyword, remove_all=True)


def is_usable_wcs(wcs: WCS | None) -> bool:
    """Whether a WCS is celestial, and more than wcslib's default of a degree to a pixel."""
    if wcs is None or not getattr(wcs, "has_celestial", False):
        return False
    return not np.array_equal(wcs.celestial.pixel_scale_matrix, np.eye(2))


def _select_celestial_cards(header: fits.Header) -> fits.Header:
    """A copy of a header without the axes after the second, and with numbers as numbers."""
    kept = [card for card in header.cards if not _LATER_AXES.fullmatch(card.keyword)]
    # The site stays in the header. In a WCS it would warn at each unpickling, as from a worker.
    cards = fits.Header([card for card in kept if not card.keyword.startswith("OBSGEO")], copy=True)
    for keyword in filter(_NUMERIC_CARDS.fullmatch, list(cards)):
        # wcslib passes over numbers in quotes, which some pipelines write, and puts the frame at (0, 0).
        number = get_number(cards, keyword)
        if isinstance(cards[keyword], str) and number is not None:
            cards[keyword] = number
    return cards
