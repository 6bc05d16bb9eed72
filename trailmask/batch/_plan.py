"""Which files a batch takes, where each one's masks go, and whether that is safe."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from trailmask.batch._export_places import list_export_places
from trailmask.batch._exports import export_path
from trailmask.batch._options import EXPORTS, Options
from trailmask.batch._origin import read_export_origin
from trailmask.batch._region_files import list_region_paths, region_path
from trailmask.detect import model_files
from trailmask.io import (
    DEFAULT_FOLDER,
    MASK_SUFFIX,
    bare_name,
    decoding,
    is_fits,
    is_frame,
    is_mask_file,
    is_other_format,
    list_files,
    open_fits,
    select_hdus,
)
from trailmask.utils import check_outputs, expand_wildcards, split_path

_NUMBERED_NAME = re.compile(r"(?P<stem>.+)\.(?P<image>\d+)\.mask\.png")


@dataclass(frozen=True)
class OutputPlan:
    """The files of a batch.

    Attributes
    ----------
    outputs : dict
        For each frame, the file that takes its masks: a mask file, a copy, or the frame itself.
    strays : int
        The number of files in the input folders that are not frames.
    passed_over : tuple of `~pathlib.Path`
        Frames in the input folders that were taken for exports, because of their subfolder's name.
    """

    outputs: dict[Path, Path]
    strays: int
    passed_over: tuple[Path, ...] = ()


def plan_outputs(inputs: list[Path], folder: Path | None, *, recursive: bool, masks_only: bool) -> OutputPlan:
    """List the frames of a batch, each once, and name their outputs.

    Parameters
    ----------
    inputs : list of `~pathlib.Path`
        Files, folders and wildcards.
    folder : `~pathlib.Path` or None
        The output folder. With None the masks go into each frame, or beside it.
    recursive : bool
        Whether to look in subfolders.
    masks_only : bool
        Whether FITS frames get mask files too.
    """
    names: dict[Path, Path] = {}  # each frame's path within the output folder
    strays = 0
    passed_over = []
    for path in expand_wildcards(inputs):
        if not path.is_dir():
            if not is_mask_file(path):
                names[path] = Path(path.name)
            continue
        for file in list_files(path, recursive=recursive):
            if _is_in_output_folder(file, path, folder):
                continue
            if _is_in_export_folder(file, path, folder):
                passed_over.append(file)
            elif is_frame(file):
                names[file] = file.relative_to(path)
            elif not is_mask_file(file):
                strays += 1
    first_paths = {path.resolve(): path for path in reversed(names)}
    names = {path: name for path, name in names.items() if first_paths[path.resolve()] is path}

    outputs = {}
    for path, name in _make_unique(names).items():
        output = path if folder is None else folder / name
        if masks_only or is_other_format(path):
            output = output.with_name(output.name + MASK_SUFFIX)
        elif folder is not None and output.resolve() in first_paths:
            raise ValueError(f"{output} is an input; name another folder with -o, or use --in-place")
        outputs[path] = output
    return OutputPlan(outputs, strays, tuple(passed_over))


def check_plan(plan: OutputPlan, options: Options, summaries: Iterable[Path] = ()) -> Options:
    """Raise a ValueError if any output of a batch would replace an input or another output.

    Parameters
    ----------
    plan : `OutputPlan`
        The frames and their outputs.
    options : `Options`
        They name the exports and the model.
    summaries : iterable of `~pathlib.Path`, optional
        The table and the report.

    Returns
    -------
    `Options`
        With the inputs that must not be renewed as if they were earlier outputs.
    """
    written = list(summaries)
    read = [*plan.outputs, *model_files(options.model)]
    for source, output in plan.outputs.items():
        if output != source:
            written.append(output)
        written += list_export_places(source, output, options.exports)
        read += _list_companions(source, output)
        # One that exists is replaced only if it is our own unedited export.
        regions = region_path(output)
        if "regions" in options.exports and not regions.exists():
            written.append(regions)
    written += _list_numbered_exports(plan, options, written)
    if options.exports:
        read += [path for path in plan.passed_over if is_frame(path) and read_export_origin(path) is None]
    # A file that isn't there can't be replaced, and fails by itself if it was meant as a frame.
    check_outputs(written, inputs=filter(Path.exists, read))
    return replace(options, protected=_find_protected(plan))


def _list_companions(source: Path, output: Path) -> list[Path]:
    """The mask files and region files that are read with a frame, less its own output."""
    companions = []
    for folder in (source.parent, source.parent / DEFAULT_FOLDER, output.parent):
        if not is_mask_file(output) or folder.resolve() != output.parent.resolve():
            companions.append(folder / (source.name + MASK_SUFFIX))
    for owner in (output, source, source.with_name(bare_name(source) or source.name)):
        companions += list_region_paths(owner)
    return companions


def _list_numbered_exports(plan: OutputPlan, options: Options, written: list[Path]) -> list[Path]:
    """The exports of mosaics that clash with others: a.fits[1] and a.1.fits both give a.1.mask.png.

    Only the mosaics that could clash are opened.
    """
    suspects = defaultdict(set)
    for path in written:
        if match := _NUMBERED_NAME.fullmatch(path.name):
            suspects[match["stem"].casefold()].add(int(match["image"]))
    clashes = []
    for source, output in plan.outputs.items():
        stem = export_path(output, "png").name.removesuffix(".mask.png").casefold()
        if stem not in suspects or not is_fits(source):
            continue
        with suppress(OSError, ValueError), open_fits(source) as file, decoding():
            indices = select_hdus(file.hdus, options.hdus)
            if len(indices) > 1:
                clashes += [export_path(output, "png", index) for index in suspects[stem] & set(indices)]
    return clashes


def _find_protected(plan: OutputPlan) -> frozenset[Path]:
    """The inputs that could be another input's copy or export, because they share its name."""
    by_name = defaultdict(list)
    for source in plan.outputs:
        by_name[source.name.partition(".")[0]].append(source)
    output_folders = {output.parent for source, output in plan.outputs.items() if output != source}
    folder_names = {DEFAULT_FOLDER, *EXPORTS, *(folder.resolve().name for folder in output_folders)}
    namesakes = [source.resolve() for group in by_name.values() if len(group) > 1 for source in group]
    return frozenset(path for path in namesakes if folder_names.intersection(path.parent.parts))


def _is_in_output_folder(file: Path, searched: Path, folder: Path | None) -> bool:
    """Whether the output folder is a subfolder of the searched one, and holds the file."""
    if folder is None or file.parent == searched or searched.resolve() not in folder.resolve().parents:
        return False
    return file.parent.resolve().is_relative_to(folder.resolve())


def _is_in_export_folder(file: Path, searched: Path, folder: Path | None) -> bool:
    """Whether the outputs go among the inputs, and the file lies where exports do."""
    is_among_inputs = folder is None or folder.resolve() == searched.resolve()
    return is_among_inputs and file.parent != searched and file.parent.name in EXPORTS


def _make_unique(names: dict[Path, Path]) -> dict[Path, Path]:
    """If two inputs have one name, all keep the folders below their common one."""
    folders_by_name = defaultdict(set)
    for path, name in names.items():
        folders_by_name[str(name).casefold()].add(path.absolute().parent)
    if all(len(folders) == 1 for folders in folders_by_name.values()):
        return names
    # Compared as parts, since two drives have no common path. Their letters then become folders.
    folders = {path: split_path(path.parent.resolve()) for path in names}
    common_depth = len(os.path.commonprefix(list(folders.values())))  # noqa: RUF071  (these are lists)
    return {path: Path(*parts[common_depth:], path.name) for path, parts in folders.items()}
