"""What earlier runs stored for a frame: in the frame itself, in mask files and in copies."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from astropy.io import fits

from trailmask.core import BIT_CARD, Trails
from trailmask.io import ORIGIN_CARD, FrameFile, decoding, table_to_trails
from trailmask.utils import identify_file

SEEDS_CARD = "SEEDS"


@dataclass(frozen=True)
class EarlierMasks:
    """The masks of one image in one file.

    Attributes
    ----------
    path : `~pathlib.Path`
        The file that holds them.
    index : int
        The image's HDU.
    matches : bool
        Whether they were made for the pixels that the image has now.
    table : `~astropy.io.fits.BinTableHDU`
        Their TRAILS extension, in memory.
    correction, date : str
        The mode of the user's last correction and when it was made, or empty strings.
    recency : tuple
        Sorts corrections from the oldest to the latest.
    bit, dq_bit : int or None
        The options that they were written with.
    """

    path: Path
    index: int
    matches: bool
    table: fits.BinTableHDU
    correction: str
    date: str
    recency: tuple[bool, str]
    bit: int | None
    dq_bit: int | None

    @property
    def origin(self) -> str:
        """The digest of the input and options that they came from."""
        return str(self.table.header.get(ORIGIN_CARD, ""))

    @property
    def pixel_digest(self) -> str:
        """The digest of the pixels that they were made for. It is empty in format 1."""
        return str(self.table.header.get("PIXHASH", ""))

    @property
    def is_format_1(self) -> bool:
        """Whether trailmask 0.1 wrote them."""
        return self.table.header["TRAILFMT"] == 1

    @property
    def seeds(self) -> list[np.ndarray]:
        """The lines of a ``seed`` correction, each N × 2 positions (x, y)."""
        return [np.array(line, float) for line in json.loads(self.table.header.get(SEEDS_CARD, "[]"))]

    @cached_property
    def trails(self) -> Trails:
        """The trails, with no WCS."""
        with decoding():
            return table_to_trails(self.table, None)


def read_earlier_masks(frame: FrameFile, output: Path, default_folder: Path) -> list[EarlierMasks]:
    """Read the masks in `output`, in the frame, and in every other file that bears the frame's name.

    All those files are closed again. A damaged one holds nothing.
    """
    places = [output, frame.path, *frame.list_mask_places(output.parent, default_folder)]
    unique: dict = {}
    for path in filter(Path.exists, places):
        unique.setdefault(identify_file(path), path)
    earlier = []
    for path in unique.values():
        try:
            earlier += _read_file(frame, path)
        except OSError:
            if path == output:  # it may hold a correction, so it must not be replaced unseen
                raise
        except ValueError as error:
            if isinstance(error, MemoryError) or "upgrade trailmask" in str(error):  # likewise
                raise ValueError(f"{path}: {error}") from error
    return earlier


def _read_file(frame: FrameFile, path: Path) -> list[EarlierMasks]:
    earlier = []
    with frame.open_masks(path) as masks, decoding():
        cards = {hdu.header.get("SCIHDU"): hdu.header for hdu in masks.hdus if hdu.name == "TRAILMASK"}
        for index, table in masks.tables.items():
            correction = masks.get_correction(index)
            options = cards.get(index, {})
            _ = table.data  # read now, while the file is open
            earlier.append(
                EarlierMasks(
                    path,
                    index,
                    matches=frame.matches(masks, index),
                    table=table,
                    correction=correction.mode,
                    date=correction.date,
                    recency=correction.recency,
                    bit=options.get(BIT_CARD),
                    dq_bit=options.get("TRAILDQ"),
                )
            )
    return earlier
