"""Where a frame's exports may lie."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from trailmask.batch._exports import export_path
from trailmask.io import is_other_format


def list_export_places(
    source: Path, output: Path, kinds: Iterable[str], image: int | None = None
) -> list[Path]:
    """List every path that these exports of a frame may take, apart from its region file.

    `image` is the HDU, if the file has several.
    """
    kinds = [kind for kind in kinds if kind != "regions"]
    paths = [export_path(output, kind, image) for kind in kinds]
    if is_other_format(source):
        paths += [export_path(output, kind, image, as_preview=True) for kind in kinds]
    return list(dict.fromkeys(paths))
