"""A user's corrections: taken from region files, and carried from one run to the next."""

from __future__ import annotations

import hashlib
import json
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy.spatial import KDTree

from trailmask.batch._earlier import SEEDS_CARD, EarlierMasks
from trailmask.batch._options import Options
from trailmask.batch._region_files import STATUS_CARD, RegionFile, Status, list_region_paths, region_path
from trailmask.core import FlaggedCCDData, Trail, Trails
from trailmask.imaging import resample_line
from trailmask.io import FrameFile, bare_name, read_image, users_plane
from trailmask.masking import read_regions
from trailmask.utils import identify_file

_FORMAT_CARD = "CORRFMT"
_MAX_SEED_OFFSET = 20.0  # pixels; a seed may be 14 off, and its trail is then centred again
_MAX_EXPORT_OFFSET = 5.0  # pixels between two versions' centre lines of one trail


@dataclass(frozen=True)
class Correction:
    """What a user has decided for one image.

    Attributes
    ----------
    mode : str
        ``"replace"``, ``"seed"``, ``"withdraw"``, or empty if the image was never corrected.
    date : str
        When, as ISO 8601 in UTC. Where files disagree, the latest correction holds.
    trails : tuple of `Trail`
        For ``"replace"``, the trails to mask.
    seeds : list of `~numpy.ndarray`
        For ``"seed"``, the lines to search along, each N × 2 positions (x, y).
    is_format_1 : bool
        Whether it was first made with format 1.
    """

    mode: str = ""
    date: str = ""
    trails: tuple[Trail, ...] = ()
    seeds: list[np.ndarray] = field(default_factory=list)
    is_format_1: bool = False

    @classmethod
    def from_masks(cls, masks: EarlierMasks) -> Correction:
        """Return the correction that a file holds."""
        trails = tuple(masks.trails) if masks.correction == "replace" else ()
        is_format_1 = masks.is_format_1 or masks.table.header.get(_FORMAT_CARD) == 1
        return cls(masks.correction, masks.date, trails, masks.seeds, is_format_1)

    @property
    def is_active(self) -> bool:
        """Whether it changes what is masked."""
        return self.mode in ("replace", "seed")

    @property
    def lines(self) -> list[np.ndarray]:
        """The centre lines of its trails or seeds."""
        return [trail.points for trail in self.trails] + self.seeds

    @cached_property
    def digest(self) -> str:
        """Identifies its effect: a withdrawn correction has the same digest as none."""
        if not self.is_active:
            return hashlib.sha256().hexdigest()
        trails = [(trail.points.tolist(), trail.widths.tolist(), trail.kind) for trail in self.trails]
        return hashlib.sha256(repr((self.mode, trails, self.format_seeds())).encode()).hexdigest()

    def is_seeded(self, trail: Trail) -> bool:
        """Return whether a trail lies along the seeds."""
        return _lies_along(trail.points, self.seeds, _MAX_SEED_OFFSET)

    def format_seeds(self) -> str:
        """Return the seeds as the JSON text of their card."""
        return json.dumps([line.tolist() for line in self.seeds], separators=(",", ":"))


@dataclass
class ImageHistory:
    """One image of a frame, with what earlier runs and the user have left for it.

    Attributes
    ----------
    frame : `FrameFile`
        The open frame.
    index : int
        The image's HDU.
    is_alone : bool
        Whether it is the only image that is masked, so that its region file needs no number.
    output : `~pathlib.Path`
        Where its masks go.
    earlier : list of `EarlierMasks`
        The masks of this HDU in every file of the frame's name.
    """

    frame: FrameFile
    index: int
    is_alone: bool
    output: Path
    earlier: list[EarlierMasks]

    @property
    def pixel_digest(self) -> str:
        """Identifies the image's pixels."""
        return self.frame.digests.digest_pixels(self.index)

    def read_image(self) -> FlaggedCCDData:
        """Read the pixels, masked by the user's own bad pixels alone."""
        return read_image(self.frame.hdus, self.index, users_plane(self.frame.hdus, "MASK", self.index))

    def choose_correction(self, options: Options) -> Correction:
        """Return the correction that this run asks for, or else the latest one that is stored."""
        stored = self._recall_correction()
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        if options.corrections == "withdraw" and stored.is_active:
            return Correction("withdraw", now)
        if options.corrections not in ("replace", "seed"):
            return stored
        path = self._choose_region_file(stored, options)
        if path is None:
            return stored
        drawn = read_regions(path, self.read_image())
        if options.corrections == "replace":
            new = Correction("replace", now, trails=tuple(drawn))
        else:
            new = Correction("seed", now, seeds=[trail.points.round(decimals=2) for trail in drawn])
        return stored if new.digest == stored.digest or self._is_mirror_image(new, stored) else new

    def make_cards(self, correction: Correction) -> fits.Header:
        """Return the cards by which the image's TRAILS extension passes its history on to later runs."""
        header = self.frame.make_table_cards(self.index, correction=correction.mode, date=correction.date)
        if correction.mode == "seed":
            header[SEEDS_CARD] = correction.format_seeds()
        if correction.is_format_1:
            header[_FORMAT_CARD] = 1, "format in which the correction was made"
        # Only the output that is about to be replaced can tell whose an unmarked region file is.
        exported = self._find_exported_regions()
        if exported is not None and not exported.marker:
            header[STATUS_CARD] = exported.format_card(self._judge(exported))
        return header

    def plan_region_export(self, correction: Correction, *, is_wanted: bool) -> Path | None:
        """Return where to export the image's regions now, if anywhere.

        An existing file is replaced only if it is our unedited export, of another frame or from before
        a correction. Otherwise it is somebody's work, if only in that they have approved it as a label.
        """
        exported = self._find_exported_regions()
        if exported is None:
            return region_path(self.output, None if self.is_alone else self.index) if is_wanted else None
        if self._judge(exported) != Status.EXPORTED:
            return None
        if exported.marker:
            is_outdated = not exported.is_marked_as(self.pixel_digest, correction.digest)
        else:
            is_outdated = correction.is_active
        return exported.path if is_outdated else None

    def _find_exported_regions(self) -> RegionFile | None:
        paths = list_region_paths(self.output, None if self.is_alone else self.index)
        return next((RegionFile.read(path) for path in paths if path.is_file()), None)

    def _recall_correction(self) -> Correction:
        matching = [masks for masks in self.earlier if masks.matches]
        latest = max(matching, key=lambda masks: masks.recency, default=None)
        if latest is not None and latest.correction:
            return Correction.from_masks(latest)
        for masks in matching:
            seeds = self._infer_seeds(masks) if masks.is_format_1 else []
            if seeds:
                return Correction("seed", _format_modified(masks.path), seeds=seeds, is_format_1=True)
        return Correction()

    def _infer_seeds(self, masks: EarlierMasks) -> list[np.ndarray]:
        """Format 1 left no record of seeds, but its trails lie along the lines that the user drew."""
        lines = []
        for file in self._list_region_files():
            if self._judge(file) != Status.EDITED or file.parse_format_1() is not None:
                continue
            try:
                lines += [trail.points for trail in read_regions(file.path, self.read_image())]
            except (ValueError, ModuleNotFoundError):  # then it never was a correction
                continue
        lines += self._mirror(lines)
        seeded = [trail for trail in masks.trails if _lies_along(trail.points, lines, _MAX_SEED_OFFSET)]
        return [trail.points.round(decimals=2) for trail in seeded]

    def _mirror(self, lines: list[np.ndarray]) -> list[np.ndarray]:
        """The lines as format 1 read them: in a picture it counted y from the top, and not as DS9 does."""
        if self.frame.stored is not None:
            return []
        last_row = self.frame.hdus[self.index].shape[-2] - 1
        return [np.column_stack([line[:, 0], last_row - line[:, 1]]) for line in lines]

    def _is_mirror_image(self, new: Correction, stored: Correction) -> bool:
        """Whether a region file is the one that format 1 applied, and has only come to be read flipped."""
        if not stored.is_format_1 or new.mode != stored.mode:
            return False
        max_offset = _MAX_SEED_OFFSET if new.mode == "seed" else _MAX_EXPORT_OFFSET

        def are_stored(lines: list[np.ndarray]) -> bool:
            is_each_stored = all(_lies_along(line, stored.lines, max_offset) for line in lines)
            return len(lines) == len(stored.lines) and is_each_stored

        return are_stored(self._mirror(new.lines)) and not are_stored(new.lines)

    def _choose_region_file(self, stored: Correction, options: Options) -> Path | None:
        """The one that the user saved last."""
        files = self._list_region_files()
        files.sort(key=lambda file: file.path.stat().st_mtime_ns, reverse=True)
        statuses = [self._judge(file) for file in files]
        if Status.EDITED in statuses:
            return files[statuses.index(Status.EDITED)].path
        for file, status in zip(files, statuses):
            if status == Status.FOREIGN and not stored.is_active:
                raise ValueError(
                    f"{file.path} was drawn on another frame of this name; remove it or, to use it all the "
                    "same, move it beside the frame and delete any line that starts with '# trailmask'"
                )
            if status == Status.UNCERTAIN and _format_modified(file.path) > stored.date:
                if self._shows_a_trail(file, options.finder.find(self.read_image())):
                    return file.path
                message = f"{file.path} looks like an export from another frame, and is not used."
                warnings.warn(message, stacklevel=1)
        return None

    @staticmethod
    def _shows_a_trail(file: RegionFile, found: Trails) -> bool:
        centre_lines = [trail.points for trail in found]
        return any(_lies_along(line, centre_lines, _MAX_EXPORT_OFFSET) for line in file.get_format_1_lines())

    def _list_region_files(self) -> list[RegionFile]:
        """Those beside the output, the frame, and any other file that holds this image's masks."""
        source = self.frame.path
        owners = [self.output, source, source.with_name(bare_name(source))]
        owners += [masks.path for masks in self.earlier if masks.matches]
        numbers = [None, self.index] if self.is_alone else [self.index]
        paths = [path for owner in owners for number in numbers for path in list_region_paths(owner, number)]
        unique = {identify_file(path): path for path in paths if path.is_file()}
        return [RegionFile.read(path) for path in unique.values()]

    def _judge(self, file: RegionFile) -> Status:
        folder = file.path.parent
        neighbours = [masks for masks in self.earlier if masks.path.parent.samefile(folder)]
        is_beside_frame = folder.samefile(self.frame.path.parent)
        return file.judge(self.pixel_digest, neighbours, is_beside_frame=is_beside_frame)


def _format_modified(path: Path) -> str:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="microseconds")


def _lies_along(line: np.ndarray, others: list[np.ndarray], max_offset: float) -> bool:
    """Whether half of a line is within `max_offset` pixels of the others."""
    if not others:
        return False
    tree = KDTree(np.concatenate([resample_line(other, step=1) for other in others]))
    distances, _ = tree.query(resample_line(line, step=1))
    return bool(np.median(distances) <= max_offset)
