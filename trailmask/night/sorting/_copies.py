"""Find the frames that are another's backup or processed copy, so that no exposure counts twice."""

from __future__ import annotations

from collections import defaultdict

from trailmask import io
from trailmask.night.frames import Frame


def find_copies(frames: list[Frame]) -> set[Frame]:
    """Return the frames to drop. Of each exposure, the one nearest to what the camera wrote is kept."""
    namesakes = defaultdict(list)
    for frame in frames:
        identity = frame.start or io.bare_name(frame.path)
        frame_type = frame.frame_type or "light"
        namesakes[identity, frame_type, frame.detector, frame.filter, frame.is_combined].append(frame)

    copies = set()
    for group in namesakes.values():
        group.sort(key=_rank)
        copies |= _find_processed(group)
        copies |= _find_identical([frame for frame in group if frame not in copies])
    return copies


def _find_processed(namesakes: list[Frame]) -> set[Frame]:
    """Only the time, or our own mark, shows that other pixels came from the same exposure."""
    original = namesakes[0]
    return {
        frame
        for frame in namesakes
        if (frame.is_own_export or frame.start) and _count_changes(frame) > _count_changes(original)
    }


def _find_identical(namesakes: list[Frame]) -> set[Frame]:
    # Short exposures in one folder may well start in the same second, and aren't worth reading for it.
    if len({frame.path.parent for frame in namesakes}) < 2:
        return set()
    originals = {_digest_pixels(frame): frame for frame in reversed(namesakes)}
    return set(namesakes) - set(originals.values())


def _count_changes(frame: Frame) -> int:
    return frame.is_own_export + frame.is_from_stacking_program + len(frame.applied)


def _rank(frame: Frame) -> tuple[int, int]:
    return _count_changes(frame), len(frame.path.parts)


def _digest_pixels(frame: Frame) -> str:
    with io.open_frame(frame.path, mask_files=[]) as file, io.decoding():
        return file.digests.digest_pixels(frame.hdu)
