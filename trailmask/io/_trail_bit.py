"""Choose the value that marks trails in a MASK extension that the file already had."""

from __future__ import annotations

import warnings

import numpy as np
from astropy.io import fits

from trailmask.core import is_bitmask

_STREAK = "STREAK"  # what the LSST and Pan-STARRS pipelines call their bit for satellite trails
_TRAIL = "TRAIL"  # our name for a bit that the user chose
_MAX_BITS = 63  # in a signed 64-bit integer


def choose_trail_value(plane: np.ndarray | None, header: fits.Header, bit: int | None) -> int:
    """Choose what to set on trails in a MASK plane.

    In a plane whose header names its bits, trails take one that means something else only if asked to.

    Parameters
    ----------
    plane : ndarray or None
        The mask without trails, if there is one.
    header : `~astropy.io.fits.Header`
        The plane's header. A bit that is newly taken is named in it.
    bit : int or None
        The value that the user asked for.

    Returns
    -------
    int
        A power of two. It exceeds the plane's type only if the pipeline uses every bit of that.
    """
    if not is_bitmask(plane):
        return 1
    if bit and bit > np.iinfo(plane.dtype).max:
        bit = None
    named_bits = _get_named_bits(header)
    if not named_bits:
        return bit or 1

    names = {value: name for name, value in named_bits.items()}
    if bit is None:
        bit = named_bits.get(_STREAK) or _find_free_bit(plane, taken=set(names))
    if bit not in names:
        _name_bit(header, bit, _TRAIL if _STREAK in named_bits else _STREAK)
    elif names[bit] not in (_STREAK, _TRAIL):
        warnings.warn(f"The bit {bit} now marks trails, but means {names[bit]} in its MASK.", stacklevel=2)
    return bit


def _get_named_bits(header: fits.Header) -> dict[str, int]:
    """The value of each named bit: LSST's ``MP_NAME = number``, or Pan-STARRS's pairs of cards."""
    named_bits = {}
    for keyword, value in header.items():
        if keyword.startswith("MP_") and value in range(_MAX_BITS):
            named_bits[keyword.removeprefix("MP_")] = 1 << int(value)
        elif keyword.startswith("MSKNAM"):
            bit = header.get(keyword.replace("MSKNAM", "MSKVAL"))
            if isinstance(bit, int) and bit.bit_count() == 1:  # the others name groups of bits
                named_bits[str(value).upper()] = bit
    return named_bits


def _find_free_bit(plane: np.ndarray, taken: set[int]) -> int:
    """The lowest bit that has no name and is set in no pixel."""
    set_bits = int(np.bitwise_or.reduce(plane, axis=None)) % (1 << 8 * plane.itemsize)
    for number in range(_MAX_BITS):
        bit = 1 << number
        if bit not in taken and not bit & set_bits:
            return bit
    raise ValueError("its MASK has no free bit for trails")


def _name_bit(header: fits.Header, bit: int, name: str) -> None:
    """Name a bit in the way that the header names the others."""
    count = sum(keyword.startswith("MSKNAM") for keyword in header)
    if count:
        header[f"MSKNAM{count:02}"] = name
        header[f"MSKVAL{count:02}"] = bit
        header["MSKNUM"] = count + 1
    else:
        header[f"HIERARCH MP_{name}"] = bit.bit_length() - 1
