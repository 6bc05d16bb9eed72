"""Group a night's lights into stacks: one for each target, filter and camera."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from trailmask.night.frames import Frame, normalise_filter, normalise_target

_DEFAULT_FIELD = 0.25  # degrees: pointings this close overlap in all but the largest telescopes
_MAX_UNKNOWN_FIELD = 5.0  # degrees: pointings further apart overlap only in camera lenses, which state none
_COUNTER = re.compile(r"[_-]\d+$| 0\d+$")  # as in 'pluto_004', but not 'NGC 7000'
_MAX_NAME_LENGTH = 60  # characters
_RESERVED_NAMES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # on Windows


def group_lights(lights: list[Frame]) -> dict[str, list[Frame]]:
    """Group lights, with all detectors of a file together.

    Returns
    -------
    dict
        The frames of each stack, by a name that any file system takes, such as ``M_31_Ha``.
    """
    detectors = defaultdict(list)
    for frame in lights:
        detectors[frame.path].append(frame)
    by_setup = defaultdict(list)
    for first, *_ in detectors.values():
        by_setup[normalise_filter(first.filter), _get_camera_setup(first)].append(first)

    groups: dict[str, list[Frame]] = {}
    for frames in by_setup.values():
        for target, members in _split_by_target(frames):
            name = _make_name([target, members[0].filter], taken=list(groups))
            groups[name] = [frame for member in members for frame in detectors[member.path]]
    return dict(sorted(groups.items()))


def _get_camera_setup(frame: Frame) -> Hashable:
    return frame.camera, frame.binning or (1, 1), frame.is_bayer, len(frame.shape)


def _split_by_target(frames: list[Frame]) -> Iterator[tuple[str, list[Frame]]]:
    counts = Counter(normalise_target(frame.target) for frame in frames)
    by_name = defaultdict(list)
    # At some observatories every frame has a name of its own, and only the pointing tells the targets apart.
    uniquely_named = []
    for frame in frames:
        is_unique = counts[normalise_target(frame.target)] == 1
        if is_unique and frame.pointing:
            uniquely_named.append(frame)
        else:
            name = _COUNTER.sub("", frame.target) if is_unique else frame.target
            by_name[normalise_target(name)].append(frame)

    groups = []
    for members in by_name.values():
        groups += _split_by_pointing(members, default_field=_MAX_UNKNOWN_FIELD)
    for frame in uniquely_named:
        _join_nearest(frame, groups, default_field=_DEFAULT_FIELD)
    for members in groups:
        yield _name_target(members), members


def _split_by_pointing(frames: list[Frame], *, default_field: float) -> list[list[Frame]]:
    """One name may stand for several fields, as when the user never changed it."""
    groups: list[list[Frame]] = []
    for frame in frames:
        if frame.pointing:
            _join_nearest(frame, groups, default_field=default_field)
    if len(groups) < 2:
        return [frames]
    max(groups, key=len).extend(frame for frame in frames if frame.pointing is None)
    return groups


def _join_nearest(frame: Frame, groups: list[list[Frame]], *, default_field: float) -> None:
    """Add a frame to a group whose first or latest frame it overlaps, or else start a group."""
    assert frame.pointing is not None
    field = frame.pointing.field or default_field
    for group in groups:
        ends = [member.pointing for member in (group[0], group[-1]) if member.pointing]
        if any(frame.pointing.measure_separation(pointing) < field for pointing in ends):
            group.append(frame)
            return
    groups.append([frame])


def _name_target(frames: list[Frame]) -> str:
    name, count = Counter(frame.target for frame in frames).most_common(1)[0]
    if count > 1 or len({normalise_target(frame.target) for frame in frames}) == 1:
        return name
    prefix = os.path.commonprefix([frame.target for frame in frames])  # noqa: RUF071 (no paths)
    return re.sub(r"[\s_-]+\d*$", "", prefix) or name


def _make_name(parts: list[str], *, taken: list[str]) -> str:
    words = re.findall(r"[\w+-]+", " ".join(parts))
    stem = "_".join(words).strip("_-")[:_MAX_NAME_LENGTH]
    if not stem or _RESERVED_NAMES.fullmatch(stem):
        stem = f"stack_{stem}".rstrip("_")
    taken = [name.casefold() for name in taken]
    name = stem
    number = 1
    while name.casefold() in taken:
        number += 1
        name = f"{stem}_{number}"
    return name
