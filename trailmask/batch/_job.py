"""The steps that take one frame to one output."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from trailmask.batch._corrections import Correction, ImageHistory
from trailmask.batch._cutouts import make_cutouts
from trailmask.batch._earlier import EarlierMasks, read_earlier_masks
from trailmask.batch._export_places import list_export_places
from trailmask.batch._exports import Exports
from trailmask.batch._neighbours import find_fixed_lines
from trailmask.batch._options import EXPORTS, FileResult, Options
from trailmask.batch._origin import Origin, read_export_origin
from trailmask.batch._region_files import export_regions
from trailmask.batch._write import Extensions, serialise_hdu, write_copy, write_mask_file
from trailmask.core import FlaggedCCDData, Trails, check_bit, is_bitmask
from trailmask.io import (
    FrameFile,
    decoding,
    full_header,
    get_start_time,
    is_calibration,
    is_mask_file,
    make_extensions,
    open_frame,
    select_hdus,
    table_to_trails,
    take_wcs,
)
from trailmask.utils import FileState, atomic_path, check_replaceable, replace_in_place


@dataclass
class FileJob:
    """One frame and its output. `run` fills in the last three fields.

    Attributes
    ----------
    source, output, options
        As for `mask_file`.
    corrections : dict
        The `Correction` of each image by its HDU. Any that is given at the start is taken as it is.
    earlier : list of `EarlierMasks`
        What the files of the frame's name held before this job.
    origin : `Origin`
        What the output is made from.
    """

    source: Path
    output: Path
    options: Options
    corrections: dict[int, Correction] = field(default_factory=dict)
    earlier: list[EarlierMasks] = field(default_factory=list)
    origin: Origin = field(default_factory=partial(Origin.parse, ""))

    def run(self, *, inputs: ExitStack, outputs: ExitStack) -> FileResult:
        """Do the job. The frame is closed with `inputs`, and the output appears when `outputs` closes."""
        state = FileState.read(self.source)
        frame = inputs.enter_context(open_frame(self.source, mask_files=[]))
        with decoding():
            indices = select_hdus(frame.hdus, self.options.hdus)
            header = full_header(frame.hdus, indices[0])
        if is_calibration(header):
            return FileResult(self.source, self.output, "skipped", "calibration frame")

        self.earlier = read_earlier_masks(frame, self.output, self.options.default_folder)
        own = [masks for masks in self.earlier if masks.path == self.output and masks.matches]
        if own and is_mask_file(self.output):  # it may hold bad pixels that the user added
            mask_file = inputs.enter_context(frame.open_masks(self.output))
            frame = frame.with_masks(mask_file, [masks.index for masks in own])
        histories = self._choose_corrections(frame, indices, own)
        with decoding():
            self.origin = Origin.compute(frame, self.corrections, self.options)
        is_kept = not self.options.overwrite and self._is_current(own)
        if not is_kept:
            self._check_permission(own)

        result = FileResult(self.source, self.output, "kept" if is_kept else "written")
        exports = self._plan_exports(frame, own)
        extensions = Extensions()
        for history in histories:
            trails = self._find_and_export(history, exports, result)
            mask = trails.to_mask()
            result.trails[history.index] = trails
            result.masked[history.index] = np.count_nonzero(mask) / mask.size
            if not is_kept:
                extensions[history.index] = self._make_extensions(history, trails, mask)
            _release_pixels(frame, history.index)
        state.check_unchanged(self.source)
        for export in exports:
            export.write()
        if not is_kept:
            self._write(frame, extensions, state, outputs)
        modes = {
            index: correction.mode for index, correction in self.corrections.items() if correction.is_active
        }
        return replace(result, time=get_start_time(header), corrections=modes)

    def _choose_corrections(
        self, frame: FrameFile, indices: list[int], own: list[EarlierMasks]
    ) -> list[ImageHistory]:
        """An image that the output holds a correction of stays in it, even if it isn't asked for."""
        corrected = {masks.index for masks in own if masks.correction in ("replace", "seed")}
        all_indices = sorted({*indices, *corrected})
        given = self.corrections
        self.corrections = {}
        histories = []
        for index in all_indices:
            earlier = [masks for masks in self.earlier if masks.index == index]
            history = ImageHistory(frame, index, len(all_indices) == 1, self.output, earlier)
            options = self.options if index in indices else replace(self.options, corrections=None)
            self.corrections[index] = given.get(index) or history.choose_correction(options)
            histories.append(history)
            _release_pixels(frame, index)
        return histories

    def _is_current(self, own: list[EarlierMasks]) -> bool:
        """Whether the output already holds all that this job would write."""
        current = {masks.index: masks.correction for masks in own if masks.origin == str(self.origin)}
        return current == {index: correction.mode for index, correction in self.corrections.items()}

    def _check_permission(self, own: list[EarlierMasks]) -> None:
        if self.output == self.source:
            try:
                check_replaceable(self.source)
            except PermissionError as error:
                raise PermissionError(f"{error}; --masks-only needs no change to it") from error
        elif self.output.exists() and not self.options.overwrite and not self._may_renew(own):
            message = f"{self.output} exists and came from another input or other options; use --overwrite"
            raise FileExistsError(message)
        for masks in self.earlier:
            if masks.path == self.output and masks.correction in ("replace", "seed") and not masks.matches:
                message = f"The correction in {self.output} was made for other pixels, and no longer applies."
                warnings.warn(message, stacklevel=1)

    def _may_renew(self, own: list[EarlierMasks]) -> bool:
        """Whether the output is this frame's and nothing is lost by writing it again."""
        if not own:
            return False
        origin = Origin.parse(own[0].origin)
        if not is_mask_file(self.output):
            return origin == self.origin
        is_in_place = self.output.parent == self.source.parent
        is_same_choice = (origin.corrections, origin.settings) == (
            self.origin.corrections,
            self.origin.settings,
        )
        return is_in_place or is_same_choice

    def _plan_exports(self, frame: FrameFile, own: list[EarlierMasks]) -> list[Exports]:
        """The exports that are asked for, and those of this frame that lack its latest correction."""
        indices = list(self.corrections)
        first_image = indices[0] if len(indices) > 1 else None
        outdated = []
        for kind in EXPORTS:
            places = list_export_places(self.source, self.output, [kind], first_image)
            if any(self._is_export_outdated(path, own) for path in places):
                outdated.append(kind)
        asked = tuple(kind for kind in self.options.exports if kind not in outdated)
        renewing = replace(self.options, exports=tuple(outdated), overwrite=True)
        return [
            Exports(self.output, indices, str(self.origin), options, frame=frame)
            for options in (replace(self.options, exports=asked), renewing)
        ]

    def _is_export_outdated(self, path: Path, own: list[EarlierMasks]) -> bool:
        if not path.exists() or path.resolve() in self.options.protected:
            return False
        text = read_export_origin(path) or ""
        origin = Origin.parse(text)
        if origin.pixels == self.origin.pixels:
            return origin.corrections != self.origin.corrections
        # The origin of format 1 has no parts, and can only be compared with its output's.
        return any(
            masks.origin == text
            and Correction.from_masks(masks).digest != self.corrections[masks.index].digest
            for masks in own
            if masks.index in self.corrections
        )

    def _find_and_export(self, history: ImageHistory, exports: list[Exports], result: FileResult) -> Trails:
        index = history.index
        trails = self._recall_trails(history)
        correction = self.corrections[index]
        regions = history.plan_region_export(correction, is_wanted="regions" in self.options.exports)
        needs_pixels = regions or self.options.cutouts or any(export.wanted for export in exports)
        if trails is not None and not needs_pixels:
            return trails

        ccd = history.read_image()
        if trails is None:
            trails = self._search(ccd, index, correction)
        for export in exports:
            export.add(history.frame.hdus[index], index, ccd, trails)
        if regions:
            export_regions(
                trails,
                regions,
                frame=ccd,
                pixel_digest=history.pixel_digest,
                correction_digest=correction.digest,
            )
        result.cutouts[index] = make_cutouts(ccd, trails) if self.options.cutouts else []
        return trails

    def _recall_trails(self, history: ImageHistory) -> Trails | None:
        """The trails that any earlier run found with the same input and options."""
        same = [masks for masks in history.earlier if masks.matches and masks.origin == str(self.origin)]
        if not same or self.options.overwrite:
            return None
        hdus = history.frame.hdus
        wcs = take_wcs(full_header(hdus, history.index), hdus, 2)
        return table_to_trails(same[0].table, wcs)

    def _search(self, ccd: FlaggedCCDData, index: int, correction: Correction) -> Trails:
        if self.options.bit and is_bitmask(ccd.flags):
            check_bit(self.options.bit, ccd.flags.dtype)
        if correction.mode == "replace":
            return Trails(correction.trails, ccd.shape[-2:], wcs=ccd.wcs, unit=ccd.unit)
        found = self.options.finder.find(ccd, seeds=correction.seeds or None, kinds=self.options.kinds)
        fixed = find_fixed_lines(found, ccd, self.source, index)
        # The user's word overrules the folder's.
        fixed = [trail for trail in fixed if not correction.is_seeded(trail)]
        if fixed:
            warnings.warn(
                f"Lines left unmasked, since the other frames have them: {len(fixed)}.", stacklevel=1
            )
        return found.with_trails(trail for trail in found if trail not in fixed)

    def _make_extensions(self, history: ImageHistory, trails: Trails, mask: np.ndarray) -> dict[str, bytes]:
        bits = self.options.bit, self.options.dq_bit
        hdus = make_extensions(
            history.frame.hdus,
            history.index,
            trails,
            mask,
            *bits,
            str(self.origin),
            separate=is_mask_file(self.output),
        )
        by_name = {hdu.name: hdu for hdu in hdus}
        by_name["TRAILS"].header.extend(history.make_cards(self.corrections[history.index]))
        return {name: serialise_hdu(hdu) for name, hdu in by_name.items()}

    def _write(self, frame: FrameFile, extensions: Extensions, state: FileState, outputs: ExitStack) -> None:
        if self.output == self.source:
            temporary = outputs.enter_context(replace_in_place(self.source, state))
        else:
            check = partial(state.check_unchanged, self.source)
            temporary = outputs.enter_context(atomic_path(self.output, before_replace=check))
        if is_mask_file(self.output):
            write_mask_file(frame.mask_file_header(self.output), extensions, temporary)
        else:
            write_copy(frame, extensions, temporary)


def _release_pixels(frame: FrameFile, index: int) -> None:
    """A mosaic is held one image at a time. astropy reads the pixels again if they are needed."""
    if frame.stored is not None:
        vars(frame.hdus[index]).pop("data", None)
