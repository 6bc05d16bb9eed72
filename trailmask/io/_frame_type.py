"""Whether a header describes a light frame or a calibration frame."""

from __future__ import annotations

import re
from typing import Literal

from trailmask.core import HeaderLike
from trailmask.io._keywords import STACK_CARD, get_exposure, get_object_name
from trailmask.io._values import get_number, get_text

FrameType = Literal["light", "bias", "dark", "flat", "flat dark", "arc"]

# The most trusted first.
_TYPE_CARDS = (
    *("IMAGETYP", "IMAGETYPE", "FRAMETYP", "FRAME", "OBSTYPE", "OBS-TYPE", "OBS_TYPE", "IMGTYPE"),
    *("DATA-TYP", "ESO DPR TYPE", "EXP_TYPE", "EXPTYPE"),
)
_COUNT_CARDS = ("STACKCNT", "NCOMBINE", "SNAPSHOT", "NSTACK", "NIMAGES")

_FLAT = r"(dome|sky|twi(light)?|lamp|int|screen|[dst])? ?flat(s| ?fields?)?"
_LAMP = r"arcs?|arclamp|thar|he ?ne ?ar|cu ?ar|fe ?ar|wavecal"
# Whole words, tried in this order: 'LAMP,FLAT' is a flat, and 'Flat Dark' is neither a flat nor a dark.
_TYPE_WORDS: dict[FrameType, str] = {
    "flat dark": r"flat ?darks?|dark ?flats?",
    "bias": r"bias(es)?|zeros?|^offsets?$",
    "dark": r"darks?",
    "flat": _FLAT,
    "arc": rf"{_LAMP}|comp(arison)?s?|lamps?|wave",
    "light": r"lights?|object|science|sci|expose|ext|target|standard|std|sky|tricolor",
}
_FILLER_WORDS = re.compile(r"master|frames?|images?|exposure")
# What was done to a light frame is not its type: 'dark subtracted', 'flat-fielded', 'dark sky'.
_NOT_A_TYPE = re.compile(
    r"((bias|zero|dark|flat)( and | )?)+"
    r"(field )?(sub(tracted)?|corr(ected)?|fielded|calibrated|removed|applied|point|sky|time|nebula)\b"
    r"|\b(no|minus|with(out)?) (bias|dark|flat)s?|\b(comp(arison)?|offset) (star|field)"
)
# All of an OBJECT card, such as 'dome flat V', but not 'Dark Shark' or 'Flat Galaxy'.
_CALIBRATION_OBJECT = re.compile(rf"(bias|zero|dark|{_FLAT}|{_LAMP})( ([a-z]|ha|oiii|sii|band|lamp|sec))*")


def get_frame_type(header: HeaderLike) -> FrameType | None:
    """Find what kind of frame a header describes.

    Parameters
    ----------
    header : `~astropy.io.fits.Header` or dict

    Returns
    -------
    {"light", "bias", "dark", "flat", "flat dark", "arc"} or None
        None if the header doesn't say. A master frame has the type of the frames that made it.
    """
    frame_type, words = None, ""
    for keyword in _TYPE_CARDS:
        words = _split_words(get_text(header, keyword))
        if frame_type := _match_type(words):
            break
    # At many observatories 'OBJECT' says only that the shutter was open, and the observer names the flats.
    if frame_type is None or words == "object":
        name = _split_words(get_object_name(header))
        if _CALIBRATION_OBJECT.fullmatch(name):
            frame_type = _match_type(name)
    if frame_type == "dark" and get_exposure(header) == 0:
        return "bias"
    return frame_type


def is_calibration(header: HeaderLike) -> bool:
    """Whether a header describes a bias, dark, flat or arc lamp frame, or a master of those."""
    return get_frame_type(header) not in (None, "light")


def is_master(header: HeaderLike) -> bool:
    """Whether a header says that several frames, of any type, were combined to make this one."""
    if any("master" in get_text(header, keyword).lower() for keyword in _TYPE_CARDS):
        return True
    if any((get_number(header, keyword) or 0) > 1 for keyword in _COUNT_CARDS):
        return True
    if get_text(header, STACK_CARD) or get_text(header, "COMBINED") == "True":
        return True
    return "ImageIntegration" in get_text(header, "HISTORY")  # PixInsight's process


def _split_words(text: str) -> str:
    """The lower-case words that may name a type, with one space between them."""
    letters = _FILLER_WORDS.sub(" ", text.lower())
    return " ".join(re.findall("[a-z]+", letters))


def _match_type(words: str) -> FrameType | None:
    words = _NOT_A_TYPE.sub(" ", words)
    for frame_type, pattern in _TYPE_WORDS.items():
        if re.search(rf"\b({pattern})\b", words):
            return frame_type
    return None
