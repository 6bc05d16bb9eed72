"""The region files that we export, and how to tell them from those that a user has edited."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from trailmask.batch._earlier import EarlierMasks
from trailmask.core import FrameLike, Trails
from trailmask.io import MASK_SUFFIX, write_regions
from trailmask.utils import atomic_path

STATUS_CARD = "REGFILE"
_DIGITS = 16  # hexadecimal, of each digest in the marker
_MARKER = re.compile(r"# trailmask frame=(?P<frame>\w+) correction=(?P<correction>\w+) text=(?P<text>\w+)")

# Format 1 had no marker. These are its exports, exactly.
_FORMAT_1_EMPTY = ["# Region file format: DS9", "image"]
_FORMAT_1_HEAD = re.compile(r"# Region file format: DS9 astropy/regions|global text=\{\w+\}|image")
_FORMAT_1_LINE = re.compile(
    r"line\((?P<ends>(-?\d+\.\d\d,?){4})\) # (text=\{\w+\} )?"
    r"tag=\{trail=\d+\} tag=\{width=(?P<width>[\d.]+)\} tag=\{kind=(?P<kind>\w+)\}( text=\{\w+\})?"
)


class Status(StrEnum):
    """Whose work a region file is."""

    EXPORTED = "exported"  # ours, and unedited
    EDITED = "edited"  # the user's
    FOREIGN = "foreign"  # the user's, but drawn on another frame of this name
    UNCERTAIN = "uncertain"  # it looks like an export of format 1, but the output that would tell is gone


@dataclass(frozen=True)
class RegionFile:
    """A region file's non-blank lines, and the fields of our marker if it has one."""

    path: Path
    lines: list[str]
    marker: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> RegionFile:
        """Read a file. The line endings and the spaces that an editor may change are left out."""
        lines = []
        marker = {}
        for line in path.read_text("utf-8-sig", errors="replace").splitlines():
            match = _MARKER.fullmatch(line.strip())
            if match:
                marker = match.groupdict()
            elif line.strip():
                lines.append(line.strip())
        return cls(path, lines, marker)

    @property
    def digest(self) -> str:
        """Identifies the text, apart from the marker."""
        return hashlib.sha256("\n".join(self.lines).encode()).hexdigest()[:_DIGITS]

    def is_marked_as(self, pixel_digest: str, correction_digest: str) -> bool:
        """Return whether the marker names these pixels and this correction."""
        expected = pixel_digest[:_DIGITS], correction_digest[:_DIGITS]
        return (self.marker.get("frame"), self.marker.get("correction")) == expected

    def judge(self, pixel_digest: str, neighbours: list[EarlierMasks], *, is_beside_frame: bool) -> Status:
        """Decide whose work the file is.

        Parameters
        ----------
        pixel_digest : str
            Of the image that is being masked.
        neighbours : list of `EarlierMasks`
            The outputs for an image of that name in the file's own folder, with which it was exported.
        is_beside_frame : bool
            Whether it lies in the frame's folder, which says what frame the user means it for.
        """
        matching = [masks for masks in neighbours if masks.matches]
        if self.marker:
            if self.marker["text"] == self.digest:
                return Status.EXPORTED
            digests = [pixel_digest, *(masks.pixel_digest for masks in matching)]
            is_of_this_image = any(digest.startswith(self.marker["frame"]) for digest in digests)
            return Status.EDITED if is_of_this_image else Status.FOREIGN

        # DS9 drops the marker when it saves, and format 1 had none.
        recorded = [masks.table.header.get(STATUS_CARD) for masks in neighbours]
        segments = self.parse_format_1()
        is_export = segments is not None and any(_shows_detections(segments, masks) for masks in neighbours)
        if self.lines == _FORMAT_1_EMPTY:
            is_export = bool(neighbours) or not is_beside_frame
        if is_export or self.format_card(Status.EXPORTED) in recorded:
            return Status.EXPORTED
        is_foreign = (neighbours and not matching) or self.format_card(Status.FOREIGN) in recorded
        if is_foreign and not is_beside_frame:
            return Status.FOREIGN
        if not segments or self.format_card(Status.EDITED) in recorded:
            return Status.EDITED
        # Lines were deleted, or their tags changed.
        if any(segments.keys() <= _list_segments(masks).keys() for masks in matching):
            return Status.EDITED
        return Status.UNCERTAIN

    def format_card(self, status: Status) -> str:
        """Return the value of the card in which an output remembers this file's status."""
        return f"{status} {self.digest}"

    def parse_format_1(self) -> dict[str, tuple[str, str]] | None:
        """Return the width and kind of each line by its ends, or None if format 1 never wrote such text."""
        if not self.lines or "astropy/regions" not in self.lines[0]:
            return None
        segments = {}
        for line in self.lines:
            match = _FORMAT_1_LINE.fullmatch(line)
            if match:
                segments[match["ends"]] = match["width"], match["kind"]
            elif not _FORMAT_1_HEAD.fullmatch(line):
                return None
        return segments

    def get_format_1_lines(self) -> list[np.ndarray]:
        """Return each line of a file in format 1 as 2 × 2 positions (x, y) that count from 0."""
        return [np.array(ends.split(","), float).reshape(2, 2) - 1 for ends in self.parse_format_1() or {}]


def region_path(output: Path, image: int | None = None) -> Path:
    """Return where the regions of an output are exported to. `image` numbers those of a mosaic."""
    name = output.name.removesuffix(MASK_SUFFIX)
    return output.with_name(f"{name}.reg" if image is None else f"{name}.{image}.reg")


def list_region_paths(output: Path, image: int | None = None) -> list[Path]:
    """Return `region_path` in both of its spellings."""
    path = region_path(output, image)
    return [path, path.with_suffix(".REG")]


def export_regions(
    trails: Trails, path: Path, *, frame: FrameLike, pixel_digest: str, correction_digest: str
) -> None:
    """Write a region file whose last line says which image it shows, and lets us see any edit."""
    with atomic_path(path) as temporary:
        write_regions(trails, temporary, frame=frame)
        text_digest = RegionFile.read(temporary).digest
        fields = f"frame={pixel_digest[:_DIGITS]} correction={correction_digest[:_DIGITS]} text={text_digest}"
        with temporary.open("a", encoding="utf-8") as stream:
            stream.write(f"# trailmask {fields}\n")


def _shows_detections(segments: dict[str, tuple[str, str]], masks: EarlierMasks) -> bool:
    return masks.correction != "replace" and segments == _list_segments(masks)


def _list_segments(masks: EarlierMasks) -> dict[str, tuple[str, str]]:
    """The trails as `RegionFile.parse_format_1` would give them."""
    segments = {}
    for trail, width in zip(masks.trails, masks.table.data["width"]):
        for ends in np.hstack([trail.points[:-1], trail.points[1:]]) + 1:
            segments[",".join(f"{value:.2f}" for value in ends)] = f"{width:.1f}", trail.kind
    return segments
