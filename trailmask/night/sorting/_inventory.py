"""Sort the files of a night into lights, calibration frames and the rest."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trailmask import io
from trailmask.night.frames import (
    Frame,
    describe_file,
    guess_frame_type,
    is_filter_name,
    is_rejects_folder,
    is_target_name,
    is_work_folder,
)
from trailmask.night.output import is_own_picture
from trailmask.night.sorting._copies import find_copies
from trailmask.utils import expand_wildcards, thread_pool

STEPS = ("bias", "dark", "flat")
STEP_BY_TYPE = {"bias": "bias", "dark": "dark", "flat dark": "dark", "flat": "flat"}
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


@dataclass
class Inventory:
    """The files of a night, by their use."""

    lights: list[Frame] = field(default_factory=list)
    calibration: list[Frame] = field(default_factory=list)
    named_steps: set[str] = field(default_factory=set)  # those whose frames the user named
    skipped: dict[Path, str] = field(default_factory=dict)  # with what each is, in the plural
    unreadable: dict[Path, str] = field(default_factory=dict)  # with the cause
    files: list[Path] = field(default_factory=list)  # all but our own earlier results


def sort_night(
    inputs: Sequence[Path], named: dict[str, Sequence[Path]], *, one_stack: bool, threads: int | None
) -> Inventory:
    """Sort files by their headers and, where those don't tell, by their own and their folders' names.

    Parameters
    ----------
    inputs : sequence of `~pathlib.Path`
        Files, wildcards and folders, whose subfolders are searched too.
    named : dict
        The user's own choice of files and folders for "bias", "dark" and "flat". Each takes the place of
        the frames of that kind among the inputs.
    one_stack : bool
        Whether a folder that holds lights itself gives only those, and not its subfolders' as well.
    threads : int or None
    """
    inventory = sort_calibration(named, threads=threads)
    taken = {path.resolve() for path in inventory.files}
    inputs = expand_wildcards(inputs)
    folders = [path for path in inputs if path.is_dir()]
    loose = io.expand_inputs(path for path in inputs if not path.is_dir())
    root = _find_common_folder([*folders, *(path.parent for path in loose)])

    frames = []
    for folder in folders:
        paths = [path for path in _list_folder(folder, inventory) if path.resolve() not in taken]
        taken.update(path.resolve() for path in paths)
        frames += _sort_folder(folder, paths, root, inventory, one_stack=one_stack, threads=threads)
    loose = [path for path in loose if path.resolve() not in taken]
    frames += _read_frames(loose, root, inventory, threads=threads)

    frames = _skip(frames, find_copies(frames).__contains__, "copies of other frames", inventory)
    if any(_is_light(frame) and not frame.is_combined for frame in frames):
        frames = _skip(frames, lambda frame: _is_light(frame) and frame.is_combined, "stacks", inventory)
    frames = _skip(frames, lambda frame: frame.frame_type == "arc", "arc lamp frames", inventory)
    frames = _skip(
        frames,
        lambda frame: STEP_BY_TYPE.get(frame.frame_type or "") in inventory.named_steps,
        "calibration frames, in favour of those that were named",
        inventory,
    )
    _name_after_folders(frames, root)
    inventory.lights = [frame for frame in frames if _is_light(frame)]
    inventory.calibration += [frame for frame in frames if not _is_light(frame)]
    return inventory


def sort_calibration(named: dict[str, Sequence[Path]], *, threads: int | None) -> Inventory:
    """Sort the files and folders that the user named for "bias", "dark" and "flat".

    Raises
    ------
    ValueError
        If one of them can't be read.
    """
    inventory = Inventory(named_steps={step for step in STEPS if named.get(step)})
    taken: set[Path] = set()
    for step in sorted(inventory.named_steps):
        paths = _list_calibration(named[step])
        inventory.files += paths
        frames = _describe_files(paths, inventory, threads=threads)
        # One folder may hold every kind. But if none is of the named kind, the headers are wrong.
        trusts_headers = any(STEP_BY_TYPE.get(frame.frame_type or "") == step for frame in frames)
        for frame in frames:
            if not trusts_headers or frame.frame_type is None:
                frame.frame_type = step  # type: ignore[assignment]
            if STEP_BY_TYPE.get(frame.frame_type or "") and frame.path.resolve() not in taken:
                inventory.calibration.append(frame)
        lights = {frame.path for frame in frames if _is_light(frame)}
        taken.update(path.resolve() for path in paths if path not in lights)
        inventory.files = [path for path in inventory.files if path not in lights]
    for path, cause in inventory.unreadable.items():
        raise ValueError(f"{path}: {cause}")
    return inventory


def _list_calibration(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for its own frames or, if it has none, for its subfolders'."""
    found = []
    for path in expand_wildcards(paths):
        if path.is_dir() and not io.list_frames(path):
            found += io.list_frames(path, recursive=True) or [path]
        else:
            found.append(path)
    return io.expand_inputs(found)


def _list_folder(folder: Path, inventory: Inventory) -> list[Path]:
    paths = io.list_frames(folder, recursive=True)
    if not paths:
        raise FileNotFoundError(f"{folder} holds no frames")
    rejects = {path for path in paths if _lies_in(path, folder, is_rejects_folder)}
    copies = {path for path in paths if _lies_in(path, folder, is_work_folder)}
    others = set(paths) - rejects - copies
    if not any(_guess_type(path, folder) in (None, "light") for path in others):
        copies = set()  # they are all that is left of the lights
    for path in sorted(rejects | copies):
        inventory.files.append(path)
        inventory.skipped[path] = "in folders of rejects, previews or processed copies"
    return [path for path in paths if path not in rejects and path not in copies]


def _sort_folder(
    folder: Path, paths: list[Path], root: Path, inventory: Inventory, *, one_stack: bool, threads: int | None
) -> list[Frame]:
    """Read a folder's frames. Its pictures are previews if it has a series of other lights."""
    pictures = [path for path in paths if _is_picture(path)]
    frames = _read_frames([path for path in paths if not _is_picture(path)], root, inventory, threads=threads)
    lights = [frame for frame in frames if _is_light(frame) and not frame.is_combined]
    previews = pictures if len(lights) > 1 else list(filter(io.is_preview, pictures))
    inventory.files += [path for path in previews if not is_own_picture(path)]
    inventory.skipped.update(dict.fromkeys(previews, "previews"))
    frames += _read_frames(sorted(set(pictures) - set(previews)), root, inventory, threads=threads)
    formats = {light.file_format for light in lights}
    if formats - {"TIFF"} and not one_stack:
        frames = _skip(
            frames, lambda frame: _is_light(frame) and frame.file_format == "TIFF", "previews", inventory
        )
    if one_stack and any(_is_light(frame) and frame.path.parent == folder for frame in frames):
        frames = _skip(
            frames,
            lambda frame: _is_light(frame) and frame.path.parent != folder,
            "lights in subfolders",
            inventory,
        )
    return frames


def _read_frames(paths: list[Path], root: Path, inventory: Inventory, *, threads: int | None) -> list[Frame]:
    """Read the headers, settle each frame's type, and drop our own earlier results."""
    results = {path for path in paths if is_own_picture(path)}
    frames = _describe_files([path for path in paths if path not in results], inventory, threads=threads)
    results.update(frame.path for frame in frames if frame.is_own_stack)
    inventory.skipped.update(dict.fromkeys(sorted(results), "stacks"))
    inventory.files += [path for path in paths if path not in results]
    frames = [frame for frame in frames if frame.path not in results]
    for frame in frames:
        if frame.is_own_export:  # its folder may be named 'zero'
            continue
        if frame.frame_type is None:
            frame.frame_type = _guess_type(frame.path, root)
        elif frame.frame_type == "light":
            # Darks and flats are often taken as lights, and then moved to a folder of their own.
            frame.frame_type = _guess_type(frame.path, root, by_file_name=False) or "light"
        elif _guess_type(frame.path, root, by_file_name=False) == "flat dark":
            frame.frame_type = "flat dark"
    return frames


def _describe_files(paths: list[Path], inventory: Inventory, *, threads: int | None) -> list[Frame]:
    frames = []
    with thread_pool(threads) as pool:
        for path, future in [(path, pool.submit(describe_file, path)) for path in paths]:
            try:
                frames += future.result()
            except (OSError, ValueError) as error:
                inventory.unreadable[path] = str(error).removeprefix(f"{path}: ")
    return frames


def _name_after_folders(frames: list[Frame], root: Path) -> None:
    """Name the target and the filter of frames that don't, as from a DSLR or a manual filter wheel."""
    filters = {}
    for frame in frames:
        names = _list_folder_names(frame.path, root)
        frame.target = frame.target or next(filter(is_target_name, names), "")
        if not frame.filter:
            filters[frame] = next(filter(is_filter_name, names), "")
    if len({name.lower() for name in filters.values() if name}) > 1:  # a lone folder named 'b' is chance
        for frame, name in filters.items():
            frame.filter = name


def _skip(
    frames: list[Frame], is_skipped: Callable[[Frame], bool], description: str, inventory: Inventory
) -> list[Frame]:
    inventory.skipped.update({frame.path: description for frame in frames if is_skipped(frame)})
    return [frame for frame in frames if not is_skipped(frame)]


def _is_light(frame: Frame) -> bool:
    return frame.frame_type in (None, "light")


def _is_picture(path: Path) -> bool:
    return path.name.removesuffix(io.MASK_SUFFIX).lower().endswith(_PICTURE_SUFFIXES)


def _guess_type(path: Path, root: Path, *, by_file_name: bool = True) -> io.FrameType | None:
    names = _list_folder_names(path, root)
    if by_file_name:
        names.append(io.bare_name(path))
    return next(filter(None, map(guess_frame_type, names)), None)


def _lies_in(path: Path, root: Path, is_such_folder: Callable[[str], bool]) -> bool:
    return any(map(is_such_folder, _list_folder_names(path, root)))


def _list_folder_names(path: Path, root: Path) -> list[str]:
    """The folders between a file and the root, nearest first."""
    folder = Path(os.path.abspath(path.parent))  # noqa: PTH100 (a link keeps its own name)
    root = Path(os.path.abspath(root))  # noqa: PTH100
    if not folder.is_relative_to(root):
        return [folder.name]
    return list(reversed(folder.relative_to(root).parts))


def _find_common_folder(folders: list[Path]) -> Path:
    """On Windows, the common folder of those on the first one's drive."""
    absolute = [Path(os.path.abspath(folder)) for folder in folders]  # noqa: PTH100
    return Path(os.path.commonpath([path for path in absolute if path.anchor == absolute[0].anchor]))
