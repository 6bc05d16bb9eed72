"""The text or number in a header card, however a program wrote it."""

from __future__ import annotations

import math
import re

from astropy.io import fits

from trailmask.core import HeaderLike

_DECIMAL = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eEdD][-+]?\d+)?"
# A number, or a fraction such as a shutter speed, and then perhaps the name of a unit.
_QUANTITY = re.compile(
    rf"(?P<number>{_DECIMAL})(?:\s*/\s*(?P<denominator>{_DECIMAL}))?\s*(?P<unit>[^\d\s.,:][^\d]*)?"
)


def get_text(header: HeaderLike, *keywords: str) -> str:
    """Look up the first of some keywords that has a value.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
        The keys of a dict may be in either case.
    *keywords : str
        In upper case, the most trusted first.

    Returns
    -------
    str
        The value without surrounding spaces, or "" if there is none.
    """
    if not isinstance(header, fits.Header):
        header = {str(key).upper(): value for key, value in header.items()}
    for keyword in keywords:
        try:
            value = header.get(keyword)
        except fits.VerifyError:  # astropy parses a card only when it is asked for
            header.cards[keyword].verify("silentfix+ignore")  # type: ignore[union-attr]
            value = header.get(keyword)
        if value is None or isinstance(value, fits.Undefined):
            continue
        if text := str(value).strip():
            return text
    return ""


def get_number(header: HeaderLike, *keywords: str) -> float | None:
    """Look up the first of some keywords that holds a finite number.

    The number may be written as text, with a decimal comma, as a fraction, or with a unit after it.
    Placeholders such as ``'N/A'`` are passed over.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict
    *keywords : str
        In upper case, the most trusted first.

    Returns
    -------
    float or None
    """
    for keyword in keywords:
        number, _ = parse_quantity(get_text(header, keyword))
        if number is not None:
            return number
    return None


def parse_quantity(text: str) -> tuple[float | None, str]:
    """Split text into a finite number and the lower-case name of its unit, or give ``(None, "")``."""
    match = _QUANTITY.fullmatch(text.strip())
    if match is None:
        return None, ""
    denominator = _parse_decimal(match["denominator"] or "1")
    if denominator == 0:
        return None, ""
    number = _parse_decimal(match["number"]) / denominator
    if not math.isfinite(number):
        return None, ""
    return number, (match["unit"] or "").lower()


def _parse_decimal(text: str) -> float:
    # Fortran writes the exponent of a double with a D.
    return float(text.replace(",", ".").lower().replace("d", "e"))
