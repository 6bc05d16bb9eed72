"""The digest that says what an output was made from, so that a rerun knows whether it is current."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple

from astropy.io import fits

from trailmask import __version__
from trailmask.batch._corrections import Correction
from trailmask.batch._options import Options
from trailmask.detect import model_files
from trailmask.io import ORIGIN_CARD, FrameFile, science_indices

_DIGITS = 8  # hexadecimal, in each part


class Origin(NamedTuple):
    """The four parts of the card ``TRAILSRC``. Masking a file in place changes none of them."""

    pixels: str
    corrections: str
    settings: str  # the version, the networks and the options
    content: str  # the rest of the file: headers, other HDUs and the user's bad pixels

    @classmethod
    def compute(cls, frame: FrameFile, corrections: dict[int, Correction], options: Options) -> Origin:
        """Return the origin of a frame's outputs. `corrections` has an entry for each masked image."""
        networks = [hashlib.sha256(path.read_bytes()).digest() for path in model_files(options.model)]
        images = sorted({*corrections, *science_indices(frame.hdus)})
        return cls(
            pixels=_digest([(index, frame.digests.digest_pixels(index)) for index in corrections]),
            corrections=_digest([correction.digest for correction in corrections.values()]),
            settings=_digest([__version__, networks, sorted(options.kinds), options.bit, options.dq_bit]),
            content=_digest([frame.digests.content, *map(frame.digest_user_planes, images)]),
        )

    @classmethod
    def parse(cls, text: str) -> Origin:
        """Return the parts of a card's value."""
        return cls(*(text[part * _DIGITS : (part + 1) * _DIGITS] for part in range(len(cls._fields))))

    def __str__(self) -> str:
        return "".join(self)


def read_export_origin(path: Path) -> str | None:
    """Return the origin that an export carries, or None if we didn't write the file."""
    from PIL import PngImagePlugin

    try:
        if path.suffix == ".png":
            with PngImagePlugin.PngImageFile(path) as picture:
                return picture.info.get(ORIGIN_CARD)
        with path.open("rb") as stream:
            return fits.Header.fromfile(stream).get(ORIGIN_CARD)
    except (OSError, EOFError, SyntaxError, ValueError):
        return None


def _digest(values: list) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:_DIGITS]
