"""Which HDUs hold science images, and which extensions belong to each."""

from __future__ import annotations

import re
from typing import Any

from astropy.io import fits

from trailmask.core import frame_shape

HduKey = int | str | tuple[str, int]

_NOT_SCIENCE = re.compile(
    r"(?<![A-Z])("
    r"ERR(ORS?)?|UNC(ERT(AINTY)?)?|I?VAR(IANCE)?|INVVAR|SIGMA|STD(DEV)?|RMS|NOISE|STAT"
    r"|[A-Z]*DQ(MASK)?|QUAL(ITY)?|FLAGS?|[A-Z]*MASK|MSK|BPM|BADPIX"
    r"|WHT|WGT|WT(MAP)?|WEIGHTS?|CONF(IDENCE)?|CTX|CON|COVERAGE|NFRAMES|SAMP|TIME|EXP(MAP|TIME)?|AREA"
    r"|WCSDVARR|D2IMARR|D[XY]GEO|DISTORTION|PSF(IMAGE)?|THUMB(NAIL)?|PREVIEW|ICCPROFILE"
    r")(?![A-Z])"
)
_ROLE_CARDS = ("EXTNAME", "EXTTYPE", "HDUCLAS2")


def _is_image(hdu: Any) -> bool:
    return bool(hdu.is_image) and len(hdu.shape) >= 2 and all(hdu.shape)


def science_indices(hdus: fits.HDUList) -> list[int]:
    """The image HDUs, less those whose name marks them as error, quality, weight or distortion planes."""
    images = [i for i, hdu in enumerate(hdus) if _is_image(hdu)]
    if any(hdus[i].name == "SCI" for i in images):
        return [i for i in images if hdus[i].name in ("SCI", "PRIMARY")]
    roles = {i: " ".join(str(hdus[i].header.get(card, "")) for card in _ROLE_CARDS).upper() for i in images}
    return [i for i in images if not _NOT_SCIENCE.search(roles[i])]


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An HDU's shape without leading axes of length 1."""
    return squeezed(shape[1:]) if len(shape) > 2 and shape[0] == 1 else shape


def select_hdus(hdus: fits.HDUList, keys: list[HduKey] | None) -> list[int]:
    """The HDUs that a user named, or else all science HDUs. A bare name means every HDU of that name."""
    indices = _named(hdus, keys)
    for index in indices:
        frame_shape(squeezed(hdus[index].shape))
    return indices


def _named(hdus: fits.HDUList, keys: list[HduKey] | None) -> list[int]:
    if not keys:
        if not (indices := science_indices(hdus)):
            raise ValueError(f"no science image among its HDUs ({_listing(hdus)})")
        return indices
    chosen: set[int] = set()
    for key in keys:
        key = (
            (key[0].upper(), key[1])
            if isinstance(key, tuple)
            else key.upper()
            if isinstance(key, str)
            else key
        )
        found = [i for i, hdu in enumerate(hdus) if key in (i, hdu.name.upper(), (hdu.name.upper(), hdu.ver))]
        if not found or not all(_is_image(hdus[i]) for i in found):
            raise ValueError(f"no image in HDU {key!r} (the file has {_listing(hdus)})")
        chosen.update(found)
    return sorted(chosen)


def version_of(hdus: fits.HDUList, index: int) -> int:
    """The EXTVER of the extensions that belong to an image HDU."""
    science = science_indices(hdus)
    if index not in science:
        return 1000 + index
    distinct = len({hdus[i].ver for i in science}) == len(science)
    return int(hdus[index].ver) if distinct else science.index(index) + 1


def companion(hdus: fits.HDUList, name: str, index: int) -> Any:
    """The extension of this name that belongs to an image HDU, or None."""
    version = version_of(hdus, index)
    named = [hdu for hdu in hdus if hdu.name.upper() == name]
    if len(named) == 1 and science_indices(hdus) == [index] and named[0].ver < 1000:
        return named[0]
    return next((hdu for hdu in named if hdu.ver == version), None)


def _listing(hdus: fits.HDUList) -> str:
    names = [f"{i} {hdu.name}" for i, hdu in enumerate(hdus)]
    return ", ".join(names[:8]) + (", …" if len(names) > 8 else "")
