"""What the names of files, folders and filters say, where the headers say nothing."""

from __future__ import annotations

import re

from trailmask.io import FrameType, get_frame_type

_FILTER_ALIASES = {
    "L": "lum|luminance",
    "R": "red",
    "G": "green",
    "B": "blue",
    "Ha": "ha|halpha",
    "OIII": "oiii|o3",
    "SII": "sii|s2",
}
_FILTER_WORD = "|".join([*_FILTER_ALIASES.values(), "[lrgbuvihso]"])
_TYPE_WORD = (
    r"flat ?darks?|dark ?flats?|bias(es)?|offsets?|zeros?|darks?|((sky|dome|twilight) ?)?flats?|lights?"
)
_SETTING_WORD = rf"frames?|fields?|files|library|masters?|stacked|bin|iso|gain|exp(osure)?|{_FILTER_WORD}"
# 'Darks 300s', 'masterFlat_BIN-1' and '2026-09-12 flats Ha', but not 'Dark Shark' or 'dark site'.
_TYPE_NAME = re.compile(
    rf"((\d+|s|pp|{_FILTER_WORD}) )*(master ?)?(?P<type>{_TYPE_WORD})(frames?|fields?)?"
    rf"( ({_SETTING_WORD}))*( \d.*)?"
)
_REJECTS_FOLDER = re.compile(r"reject(s|ed)?|bad|trash|discard(s|ed)?|previews?|thumbnails?|snapshots?")
_WORK_FOLDER = re.compile(r"process|masked|calibrated|cosmetized|debayered|registered|aligned")
# A date, a session or a camera's own folder names no target.
_SESSION_FOLDER = re.compile(r"((night|session|day)( \d+)*|[\d ]*|dcim|\d{3} [a-z]+( \d+)?|raws?|subs?|fits)")


def guess_frame_type(name: str) -> FrameType | None:
    """Find the type of frame that a folder's name, or a file's without its suffix, stands for."""
    match = _TYPE_NAME.fullmatch(_split_words(name))
    return get_frame_type({"IMAGETYP": match["type"]}) if match else None


def is_filter_name(name: str) -> bool:
    """Whether a folder is named after a usual filter."""
    return bool(re.fullmatch(_FILTER_WORD, re.sub(r"[\W_]", "", name.lower())))


def is_rejects_folder(name: str) -> bool:
    """Whether a folder holds frames that the user doesn't want stacked."""
    return bool(_REJECTS_FOLDER.fullmatch(_split_words(name)))


def is_work_folder(name: str) -> bool:
    """Whether a folder holds the processed copies that Siril, PixInsight or trailmask made."""
    return bool(_WORK_FOLDER.fullmatch(_split_words(name)))


def is_target_name(name: str) -> bool:
    """Whether a folder may be named after a target, rather than a type of frame, a filter or a session."""
    is_session = name.isascii() and _SESSION_FOLDER.fullmatch(_split_words(name))
    return not (is_session or guess_frame_type(name) or is_filter_name(name) or is_work_folder(name))


def normalise_filter(name: str) -> str:
    """Give the spellings of one filter, such as 'H-alpha' and 'Ha', one name."""
    letters = re.sub(r"[\s_-]", "", name)
    for standard, aliases in _FILTER_ALIASES.items():
        if re.fullmatch(aliases, letters, re.IGNORECASE):
            return standard
    # Sloan's r and i are not Cousins' R and I.
    return letters if letters in ("u", "g", "r", "i") else letters.upper()


def normalise_target(name: str) -> str:
    """Give the spellings of one target, such as 'M 31' and 'm31', one name."""
    return re.sub(r"[\s_]", "", name).casefold()


def _split_words(name: str) -> str:
    """The lower-case words and numbers, with one space between them."""
    return " ".join(re.findall(r"[a-z]+|\d+", name.lower()))
