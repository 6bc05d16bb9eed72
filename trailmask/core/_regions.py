"""Trails as DS9 regions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from trailmask.core._trail import Trail
from trailmask.utils import require


def trails_to_regions(trails: Iterable[Trail]) -> Any:
    regions = require("regions", "all")
    lines = []
    for number, trail in enumerate(trails, 1):
        tags = [f"trail={number}", f"width={trail.width:.1f}", f"kind={trail.kind}"]
        corners = [regions.PixCoord(*point) for point in trail.points.tolist()]
        for i, ends in enumerate(zip(corners, corners[1:])):
            meta = {"tag": tags} | ({"text": trail.kind} if i == (len(corners) - 1) // 2 else {})
            lines.append(regions.LinePixelRegion(*ends, meta=regions.RegionMeta(meta)))
    return regions.Regions(lines)
