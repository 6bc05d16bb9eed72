"""Which pixels a pipeline's quality, weight and variance planes call unusable."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from astropy.io import fits

from trailmask.core import BIT_CARD, COUNT_CARD, is_bitmask, on_every_plane
from trailmask.io._extensions import users_plane
from trailmask.io._hdus import list_companions, squeezed
from trailmask.io._layout import Hdu, is_image
from trailmask.io._values import get_number, get_text

_QUALITY_NAMES = re.compile(
    r"(PIXEL)?DQ(MASK)?|QUAL(ITY)?|FLAGS?|MSK|BPM|BAD(PIX(ELS?)?)?(MAP|MASK)?|(BP|CR|PIX(EL)?|SAT)?MASK"
)
_WEIGHT_NAMES = re.compile(r"(WHT|WGT|WT|WEIGHTS?)(MAP)?|IVAR(IANCE)?|INVVAR|CONF(IDENCE)?")
_VARIANCE_NAMES = re.compile(r"VAR(IANCE)?|STAT")

# The mask planes of LSST and HSC that describe a pixel without condemning it. Any other plane is fatal.
_LSST_INFORMATIONAL = re.compile(
    r"MP_(DETECTED.*|NOT_DEBLENDED|BRIGHT_OBJECT|CROSSTALK|SUSPECT|FAKE|INJECTED.*"
    r"|INEXACT_PSF|CLIPPED|REJECTED|SENSOR_EDGE|(SAT|NO_DATA)_TEMPLATE)"
)
# Webb and Roman add DO_NOT_USE to every fault that they couldn't correct.
_WEBB_FATAL = 1 | 512  # DO_NOT_USE, NON_SCIENCE
# From the flag tables of calacs, calwf3, calnica and calstis.
_HUBBLE_INFORMATIONAL = {
    "ACS": 64,  # warm
    "WFC3": 64,  # warm
    "WFC3/IR": 64 | 2048 | 8192,  # warm, signal in the zero read, cosmic ray left out of the ramp
    "NICMOS": 1024 | 2048,  # contains a source, signal in the zero read
    "STIS": 1024,  # small blemish
}
_DES_INFORMATIONAL = 32 | 2048 | 4096 | 8192 | 16384  # STAR, SUSPECT, FIXED, NEAREDGE, TAPEBUMP
_ALL_BITS = 2**64 - 1


def find_bad_pixels(
    hdus: fits.HDUList, index: int, header: fits.Header, mask: np.ndarray | None
) -> np.ndarray | None:
    """Merge the planes that say which pixels of an image are unusable.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
    index : int
        The image's HDU.
    header : `~astropy.io.fits.Header`
        The image's cards with the primary's, which name the instrument.
    mask : ndarray or None
        The values of the image's ``MASK`` extension, in the HDU's shape.

    Returns
    -------
    ndarray of bool, or None
        In the frame's shape. None if the image has no quality plane, and no weight of zero.
    """
    shape = squeezed(hdus[index].shape)
    merged = None
    for bad in _read_planes(hdus, index, header, mask):
        bad = bad.reshape(squeezed(bad.shape))
        if merged is None:
            merged = np.zeros(shape, bool)
        merged |= bad if bad.shape == shape else on_every_plane(bad, shape)
    return merged


def _read_planes(
    hdus: fits.HDUList, index: int, header: fits.Header, mask: np.ndarray | None
) -> Iterator[np.ndarray]:
    """The unusable pixels by each plane in turn."""
    companions = list_companions(hdus, index)
    shape = squeezed(hdus[index].shape)
    mask_hdu = companions.pop("MASK", None)
    if mask is not None:
        yield _decode_quality(mask, "MASK", mask_hdu.header if mask_hdu else fits.Header(), header)
    # This plane too may hold the trails of an earlier run, which are no bad pixels.
    quality = users_plane(hdus, "DQ", index)
    if quality is not None and _holds_flags(quality):
        yield _decode_quality(quality, "DQ", companions["DQ"].header, header)
    companions.pop("DQ", None)
    if _is_ccddata(header, mask_hdu, mask):
        companions.pop("FLAGS", None)

    for name, hdu in companions.items():
        if not is_image(hdu) or squeezed(hdu.shape) not in (shape, shape[-2:]):
            continue
        role = re.sub("[._ -]", "", name)
        if _QUALITY_NAMES.fullmatch(role):
            values = _read_pixels(hdu)
            if _holds_flags(values):
                yield _decode_quality(values, role, hdu.header, header)
        elif _WEIGHT_NAMES.fullmatch(role) or _VARIANCE_NAMES.fullmatch(role):
            values = _read_pixels(hdu)
            usable = np.isfinite(values) & (values > 0)
            # A plane with nothing positive in it was never filled in.
            if usable.any() and not usable.all():
                yield ~usable


def _holds_flags(values: np.ndarray) -> bool:
    """Flags are whole numbers, even if stored as floats. A plane of fractions measures something else."""
    return values.dtype.kind != "f" or np.array_equal(values, np.rint(values), equal_nan=True)


def _is_ccddata(header: fits.Header, mask_hdu: Hdu | None, mask: np.ndarray | None) -> bool:
    """Whether the file is a saved CCDData, whose mask alone rejects pixels while its flags give reasons."""
    if BIT_CARD in header or COUNT_CARD in header:
        return True
    if mask_hdu is None or mask is None:
        return False
    return "SCIHDU" not in mask_hdu.header or bool(mask.any())


def _read_pixels(hdu: Hdu) -> np.ndarray:
    """An HDU's pixels, which it doesn't keep if they are on disk: a mosaic is held one image at a time."""
    return hdu.data if hdu.fileinfo() is None else hdu.section[...]


def _decode_quality(values: np.ndarray, role: str, cards: fits.Header, header: fits.Header) -> np.ndarray:
    if get_text(cards, "QUALTYPE") == "MASKZERO":  # ESO's name for a plane in which zero is bad
        return values == 0
    fatal_bits = _find_fatal_bits(role, cards, header)
    if fatal_bits == _ALL_BITS or not is_bitmask(values):
        return values != 0
    return (values & np.uint64(fatal_bits).astype(values.dtype)) != 0


def _find_fatal_bits(role: str, cards: fits.Header, header: fits.Header) -> int:
    """The bits that make a pixel unusable: all of them, unless the plane or the instrument says otherwise."""
    named = [keyword for keyword in cards if _LSST_INFORMATIONAL.fullmatch(keyword.upper())]
    if named:
        bits = {get_number(cards, keyword) for keyword in named}
        return _ALL_BITS & ~sum(1 << int(bit) for bit in bits if bit is not None and 0 <= bit < 64)
    telescope = get_text(header, "TELESCOP").upper()
    instrument = get_text(header, "INSTRUME").upper()
    if role == "MSK" and instrument == "DECAM":
        return _ALL_BITS & ~_DES_INFORMATIONAL
    if role not in ("DQ", "PIXELDQ"):
        return _ALL_BITS
    if telescope in ("JWST", "ROMAN"):
        return _WEBB_FATAL
    if instrument == "WFC3" and get_text(header, "DETECTOR") == "IR":
        instrument = "WFC3/IR"
    if telescope in ("HST", ""):
        return _ALL_BITS & ~_HUBBLE_INFORMATIONAL.get(instrument, 0)
    return _ALL_BITS
