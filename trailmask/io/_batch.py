"""Mask many files: where each goes, and carrying on past the bad ones."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from trailmask.io._mask_file import Options, Outcome, mask_file
from trailmask.io._names import frames_in, is_fits


def plan_outputs(inputs: list[Path], folder: Path | None, recursive: bool) -> dict[Path, Path]:
    """Each input file's output. With no folder, that is the file itself."""
    names: dict[Path, Path] = {}
    for path in inputs:
        if not path.is_dir():
            names[path] = Path(path.name)
            continue
        found = [file for file in frames_in(path, recursive=recursive) if is_fits(file)]
        if (
            folder is not None
            and folder.resolve().is_relative_to(path.resolve())
            and folder.resolve() != path.resolve()
        ):
            found = [file for file in found if not file.resolve().is_relative_to(folder.resolve())]
        if not found:
            raise ValueError(
                f"{path} holds no FITS files" + ("" if recursive else "; --recursive looks in subfolders")
            )
        names |= {file: file.relative_to(path) for file in found}
    unique = {path.resolve(): path for path in reversed(names)}
    names = {path: name for path, name in names.items() if unique[path.resolve()] is path}
    if folder is None:
        return {path: path for path in names}

    outputs = {path: folder / name for path, name in _told_apart(names).items()}
    for output in outputs.values():
        if output.resolve() in unique:
            raise ValueError(f"{output} is an input; name another folder with -o, or use --in-place")
    return outputs


def _told_apart(names: dict[Path, Path]) -> dict[Path, Path]:
    """If two inputs have one name, all keep the folders below their common one."""
    owners = defaultdict(list)
    for path, name in names.items():
        owners[str(name).casefold()].append(path.absolute().parent)
    if all(len(set(folders)) == 1 for folders in owners.values()):
        return names
    full = {path: path.parent.resolve() / path.name for path in names}
    common = os.path.commonpath([path.parent for path in full.values()])
    return {path: full[path].relative_to(common) for path in names}


def mask_files(outputs: dict[Path, Path], options: Options) -> Iterator[tuple[Path, Outcome | Exception]]:
    for source, output in outputs.items():
        try:
            yield source, mask_file(source, output, options)
        except Exception as error:  # whatever is wrong with one file, the rest of the night goes on
            yield source, error
