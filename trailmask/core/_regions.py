"""Trails as DS9 regions."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from trailmask.core._trail import Trail
from trailmask.utils import require

if TYPE_CHECKING:
    from regions import Regions


def trails_to_regions(trails: Iterable[Trail], *, flip: bool) -> Regions:
    """Turn each trail into a chain of lines, tagged with its number, width and kind.

    With `flip`, y counts from the frame's last row, and a tag says so that outlasts an edit in DS9.
    """
    regions = require("regions", "all")
    lines = []
    for number, trail in enumerate(trails, start=1):
        tags = [f"trail={number}", f"width={trail.width:.1f}", f"kind={trail.kind}"]
        points = trail.points.copy()
        if flip:
            points[:, 1] = trail.shape[0] - 1 - points[:, 1]
            tags.append("origin=lower")
        vertices = [regions.PixCoord(x, y) for x, y in points.tolist()]
        chain = [
            regions.LinePixelRegion(start, end, meta=regions.RegionMeta(tag=tags.copy()))
            for start, end in pairwise(vertices)
        ]
        chain[len(chain) // 2].meta["text"] = trail.kind
        lines += chain
    return regions.Regions(lines)
