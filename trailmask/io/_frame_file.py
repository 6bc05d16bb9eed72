"""Open a frame of any format as a list of HDUs, together with the masks that other files hold for it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from astropy.io import fits

from trailmask.core import FORMAT_VERSION
from trailmask.io._digests import FrameDigests, digest_user_planes, matches_sample, sample_quantised_pixels
from trailmask.io._errors import decoding
from trailmask.io._fits_file import FitsFile, open_fits
from trailmask.io._mask_merge import PLANES_CARD, merge_masks
from trailmask.io._mask_places import DEFAULT_FOLDER, decode_source, encode_source, list_mask_places
from trailmask.io._names import is_mask_file, is_other_format, strip_mask_suffix

__all__ = ["DEFAULT_FOLDER", "FrameFile", "open_frame"]

_PIXELS_CARD = "PIXHASH"
_SAMPLE_CARD = "PIXSAMP"
_CORRECTION_CARD = "TRAILCOR"
_DATE_CARD = "CORRDATE"


class CorrectionCards(NamedTuple):
    """How and when a user last corrected an image. The texts are empty if nobody has."""

    mode: str  # "replace", "seed" or "withdraw"
    date: str  # ISO 8601 in UTC, so that dates sort as text
    is_recorded: bool  # if not, the date is only the file's own, which copying or editing it changes

    @property
    def recency(self) -> tuple[bool, str]:
        """Sorts corrections from the oldest to the latest."""
        return self.is_recorded, self.date


@dataclass
class MaskSource:
    """An open file that holds masks: a mask file, a masked copy, or the frame itself."""

    path: Path
    hdus: fits.HDUList
    tables: dict[int, fits.BinTableHDU]  # each TRAILS extension, by the index of its image

    def get_correction(self, index: int) -> CorrectionCards:
        """Return what the cards of an image's table say of a correction."""
        header = self.tables[index].header
        # Format 1 had no such cards, but only drawn trails were stored without a detection limit.
        if header["TRAILFMT"] == 1 and "TRAILLIM" not in header:
            modified = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
            return CorrectionCards("replace", modified.isoformat(timespec="microseconds"), is_recorded=False)
        mode = str(header.get(_CORRECTION_CARD, ""))
        return CorrectionCards(mode, str(header.get(_DATE_CARD, "")), is_recorded=bool(mode))


@dataclass
class FrameFile:
    """An open frame.

    Attributes
    ----------
    path : `~pathlib.Path`
        The frame's file.
    hdus : `~astropy.io.fits.HDUList`
        Its HDUs, with any masks from other files among them.
    stored : `FitsFile` or None
        The FITS file behind `hdus`, or None for another format.
    digests : `FrameDigests`
        Identify its pixels and headers.
    """

    path: Path
    hdus: fits.HDUList
    stored: FitsFile | None
    digests: FrameDigests

    def list_mask_places(self, *extra_folders: Path) -> list[Path]:
        """List the mask files and copies that bear this frame's name. They may be another frame's."""
        return list_mask_places(self.path, list(extra_folders))

    @contextmanager
    def open_masks(self, path: Path) -> Iterator[MaskSource]:
        """Open a mask file or a copy, or else take the frame's own masks if `path` is the frame."""
        if path == self.path:
            yield _collect_tables(path, self.hdus if self.stored is None else self.stored.hdus)
        else:
            with open_fits(path) as file:
                yield _collect_tables(path, file.hdus)

    def matches(self, masks: MaskSource, index: int) -> bool:
        """Return whether the masks of one image were made for the pixels that it has now."""
        if index not in masks.tables or index >= len(self.hdus):
            return False
        header = masks.tables[index].header
        image = self.hdus[index]
        if getattr(image, "shape", ())[-2:] != (header["SCIROWS"], header["SCICOLS"]):
            return False
        if masks.path == self.path or header.get(_PIXELS_CARD) == self.digests.digest_pixels(index):
            return True
        if matches_sample(image, header.get(_SAMPLE_CARD, "")):
            return True
        # Format 1 knew a frame by its bytes. That also holds when a new decoder gives other pixels.
        if is_mask_file(masks.path):
            return masks.hdus[0].header.get("SRCHASH") == self.digests.file
        if _PIXELS_CARD in header:
            return False
        with open_fits(masks.path) as copy:
            copied_pixels = FrameDigests(masks.path, copy.hdus, copy).digest_pixels(index)
        return copied_pixels == self.digests.digest_pixels(index)

    def with_masks(self, masks: MaskSource, indices: list[int]) -> FrameFile:
        """Return this frame with the masks of some images taken from another file."""
        return replace(self, hdus=merge_masks(self.hdus, masks.hdus, indices))

    def digest_user_planes(self, index: int) -> str:
        """Return the digest of the user's own bad pixels in one image."""
        return digest_user_planes(self.hdus, index)

    def make_table_cards(self, index: int, *, correction: str, date: str) -> fits.Header:
        """Return the cards that tie a TRAILS extension to this image, and that record a correction."""
        own_hdus = self.hdus if self.stored is None else self.stored.hdus
        own_planes = digest_user_planes(own_hdus, index)
        header = fits.Header()
        header[_PIXELS_CARD] = self.digests.digest_pixels(index), "digest of the image's pixels"
        header[PLANES_CARD] = own_planes, "digest of its own MASK and DQ"
        if sample := sample_quantised_pixels(self.hdus[index]):
            header[_SAMPLE_CARD] = sample
        if correction:
            header[_CORRECTION_CARD] = correction, "the user's last correction"
            header[_DATE_CARD] = date, "when it was made"
        return header

    def mask_file_header(self, mask_file: Path) -> fits.Header:
        """Return the primary header by which a mask file finds this frame."""
        source = encode_source(self.path, mask_file)
        return fits.Header({"TRAILFMT": FORMAT_VERSION, "SOURCE": source, "SRCHASH": self.digests.file})


@contextmanager
def open_frame(path: Path, mask_files: list[Path] | None = None) -> Iterator[FrameFile]:
    """Open a frame together with its masks.

    Each image takes them from the file that holds the user's latest correction, if there is one, and
    otherwise from the first mask file that was made for its pixels.

    Parameters
    ----------
    path : `~pathlib.Path`
        The frame, or a mask file, which then is the only one used.
    mask_files : list of `~pathlib.Path`, optional
        Where to look for masks. The default is `FrameFile.list_mask_places`.

    Warns
    -----
    UserWarning
        If a mask file was made for this frame, but its pixels have changed since.
    """
    is_named = is_mask_file(path)
    if is_named:
        mask_files = [path]
        path = _find_frame(path)
    with ExitStack() as stack:
        frame = _open_alone(path, stack)
        if mask_files is None:
            mask_files = frame.list_mask_places()
        sources = _open_sources(frame, mask_files, stack)
        if sources and not is_named:
            # After the mask files, which override it, and before the copies.
            sources.append(stack.enter_context(frame.open_masks(path)))
            sources.sort(key=lambda masks: (not is_mask_file(masks.path), masks.path != path))

        images = sorted({index for masks in sources for index in masks.tables})
        with decoding():
            chosen = {index: _choose_source(frame, sources, index) for index in images}
        if is_named and any(masks is None for masks in chosen.values()):
            raise ValueError(f"its frame {path} has changed since it was masked")
        for index, masks in chosen.items():
            if masks is None or masks.path == path:
                _warn_of_stale_masks(frame, sources, index)
        for masks in sources:
            indices = [index for index in images if chosen[index] is masks]
            if indices and masks.path != path:
                with decoding():
                    frame = frame.with_masks(masks, indices)
        yield frame


def _open_alone(path: Path, stack: ExitStack) -> FrameFile:
    if is_other_format(path):
        from trailmask.io._other_formats import read_other_format  # its libraries are slow to import

        stored = None
        hdus = fits.HDUList([read_other_format(path)])
    else:
        stored = stack.enter_context(open_fits(path))
        hdus = stored.hdus
    with decoding():
        return FrameFile(path, hdus, stored, FrameDigests(path, hdus, stored))


def _open_sources(frame: FrameFile, paths: list[Path], stack: ExitStack) -> list[MaskSource]:
    sources = []
    for path in filter(Path.exists, paths):
        try:
            sources.append(stack.enter_context(frame.open_masks(path)))
        except (OSError, ValueError) as error:
            # Any other file only happens to have the frame's name.
            if is_mask_file(path):
                raise ValueError(f"its mask file {path}: {error}") from error
    return sources


def _collect_tables(path: Path, hdus: fits.HDUList) -> MaskSource:
    tables = {}
    with decoding():
        for hdu in hdus:
            version = hdu.header.get("TRAILFMT") if hdu.name == "TRAILS" else None
            if not isinstance(version, int):
                continue
            if version > FORMAT_VERSION:
                raise ValueError(f"its TRAILS extension has format {version}; upgrade trailmask to read it")
            tables[int(hdu.header["SCIHDU"])] = hdu
    return MaskSource(path, hdus, tables)


def _choose_source(frame: FrameFile, sources: list[MaskSource], index: int) -> MaskSource | None:
    sources = [masks for masks in sources if index in masks.tables]
    corrected = [masks for masks in sources if masks.get_correction(index).mode]
    corrected = [masks for masks in corrected if frame.matches(masks, index)]
    if any(masks.get_correction(index).mode != "withdraw" for masks in corrected):
        return max(corrected, key=lambda masks: masks.get_correction(index).recency)
    for masks in sources:
        if (is_mask_file(masks.path) or masks.path == frame.path) and frame.matches(masks, index):
            return masks
    return None


def _warn_of_stale_masks(frame: FrameFile, sources: list[MaskSource], index: int) -> None:
    for masks in sources:
        if not is_mask_file(masks.path) or index not in masks.tables or frame.matches(masks, index):
            continue
        owner = _locate_frame(masks.path, masks.hdus[0].header)
        # Another night's frame of this name has a mask file of its own, which is none of our concern.
        if owner is None or owner.samefile(frame.path):
            message = f"{masks.path} was made from another version of the frame, and is not used."
            warnings.warn(message, stacklevel=5)


def _find_frame(mask_file: Path) -> Path:
    with open_fits(mask_file) as file:
        header = file.hdus[0].header
    frame = _locate_frame(mask_file, header)
    if frame is None:
        raise ValueError(f"its frame is neither beside it nor at {header.get('SOURCE')}")
    return frame


def _locate_frame(mask_file: Path, header: fits.Header) -> Path | None:
    places = [strip_mask_suffix(mask_file), decode_source(str(header.get("SOURCE", "")), mask_file)]
    return next(filter(Path.exists, places), None)
