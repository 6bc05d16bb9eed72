"""What an HDU holds, going by its name."""

from __future__ import annotations

import re

from astropy.io import fits

from trailmask.io._values import get_text

ROLE_CARDS = ("EXTNAME", "EXTTYPE", "HDUCLAS2")

# Planes that describe another image. The EXTVER of trailmask's extensions counts the images that are not
# among these, so the list is part of the file format: a new name goes in the next one.
_ANCILLARY = re.compile(
    r"(?<![A-Z])("
    r"ERR(ORS?)?|UNC(ERT(AINTY)?)?|I?VAR(IANCE)?|INVVAR|SIGMA|STD(DEV)?|RMS|NOISE|STAT"
    r"|[A-Z]*DQ(MASK)?|QUAL(ITY)?|FLAGS?|[A-Z]*MASK|MSK|BPM|BADPIX"
    r"|WHT|WGT|WT(MAP)?|WEIGHTS?|CONF(IDENCE)?|CTX|CON|COVERAGE|NFRAMES|SAMP|TIME|EXP(MAP|TIME)?|AREA"
    r"|WCSDVARR|D2IMARR|D[XY]GEO|DISTORTION|PSF(IMAGE)?|THUMB(NAIL)?|PREVIEW|ICCPROFILE"
    r")(?![A-Z])"
)
# Other planes that are no exposure of the sky.
_NOT_SKY = re.compile(
    r"(?<![A-Z])("
    r"MAXFRAME|AVEPIXEL|STDPIXEL"  # a meteor camera's block, in which MAXPIXEL shows the trails
    r"|(SKY)?(BG|BKG|BKGD|BKGND|BACK|BACKGROUND)|SKY|MODEL|RESID(UALS?)?|TEMPLATE|KERNEL"
    r"|SEG(M|MENTS|MENTATION)?|LABELS?|WAVE(LENGTHS?)?|LAMBDA|VELOCITY"
    r"|BIAS|DARK|FLAT(FIELD)?|FRINGE|ILLUM|OVERSCAN|GAIN|PAM"
    r"|SNR|CHI(SQ)?|NEXP|NIMAGES?|NCOMBINE|NUSED|HITS?|DEPTH|CONTEXT|REJ(ECTION)?"
    r"|BAD(PIXELS?)?|MASKS|MASKBITS|WEIGHT|WHT|VAR|ERR|RMS"
    r")(MAP|MODEL|RMS|IMG|IMAGE)?(?![A-Z])"
)
# 'SKY_SUBTRACTED' and 'FLAT-FIELDED' are the sky again.
_PROCESSED = re.compile(r"(?<![A-Z])(SUB(TRACTED)?|CORR(ECTED)?|FIELDED|REMOVED|MINUS|NO)(?![A-Z])")


def is_ancillary(header: fits.Header) -> bool:
    """Whether an HDU is named as the errors, quality, weights, exposure or distortion of another."""
    return bool(_ANCILLARY.search(_join_roles(header)))


def is_sky(header: fits.Header) -> bool:
    """Whether nothing in an HDU's name says that it is other than an exposure of the sky."""
    if is_ancillary(header):
        return False
    roles = _join_roles(header)
    return not _NOT_SKY.search(roles) or bool(_PROCESSED.search(roles))


def _join_roles(header: fits.Header) -> str:
    return " ".join(get_text(header, keyword) for keyword in ROLE_CARDS).upper()
