"""The region files by which users correct a frame."""

from __future__ import annotations

from pathlib import Path

from trailmask.io import MASK_SUFFIX


def region_path(path: Path, index: int, indices: list[int]) -> Path:
    name = path.name.removesuffix(MASK_SUFFIX)
    return path.with_name(f"{name}.reg" if len(indices) == 1 else f"{name}.{index}.reg")
