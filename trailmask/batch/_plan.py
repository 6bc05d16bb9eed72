"""Which files a batch takes, and where each one's masks go."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from trailmask.batch._options import EXPORTS
from trailmask.io import MASK_SUFFIX, is_frame, is_mask_file, is_other_format, list_files


@dataclass(frozen=True)
class OutputPlan:
    outputs: dict[Path, Path]
    strays: int


def plan_outputs(inputs: list[Path], folder: Path | None, *, recursive: bool, masks_only: bool) -> OutputPlan:
    """With no `folder`, the masks go into each file or beside it."""
    names: dict[Path, Path] = {}
    strays = 0
    for path in inputs:
        if not path.is_dir():
            names |= {} if is_mask_file(path) else {path: Path(path.name)}
            continue
        files = [file for file in list_files(path, recursive=recursive) if not _is_output(file, path, folder)]
        names |= {file: file.relative_to(path) for file in files if is_frame(file)}
        strays += sum(not is_frame(file) and not is_mask_file(file) for file in files)
    unique = {path.resolve(): path for path in reversed(names)}
    names = {path: name for path, name in names.items() if unique[path.resolve()] is path}

    outputs = {path: path for path in names}
    if folder is not None:
        outputs = {path: folder / name for path, name in _told_apart(names).items()}
    for path, output in outputs.items():
        if masks_only or is_other_format(path):
            outputs[path] = output.with_name(output.name + MASK_SUFFIX)
        elif folder is not None and output.resolve() in unique:
            raise ValueError(f"{output} is an input; name another folder with -o, or use --in-place")
    return OutputPlan(outputs, strays)


def _is_output(file: Path, searched: Path, folder: Path | None) -> bool:
    """Whether a file in a subfolder lies where this batch writes."""
    if file.parent == searched:
        return False
    if folder is None or folder.resolve() == searched.resolve():
        return file.parent.name in EXPORTS
    return folder.resolve().is_relative_to(searched.resolve()) and file.resolve().is_relative_to(
        folder.resolve()
    )


def _told_apart(names: dict[Path, Path]) -> dict[Path, Path]:
    """If two inputs have one name, all keep the folders below their common one."""
    owners = defaultdict(set)
    for path, name in names.items():
        owners[str(name).casefold()].add(path.absolute().parent)
    if all(len(folders) == 1 for folders in owners.values()):
        return names
    full = {path: path.parent.resolve() / path.name for path in names}
    common = os.path.commonpath([path.parent for path in full.values()])
    return {path: full[path].relative_to(common) for path in names}
