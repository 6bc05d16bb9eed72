"""Bring a night's frames on to one grid, each with its trails. Stacks and mover searches start here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.nddata import CCDData
from astropy.table import Table

from trailmask.core import Trails, as_planes, grey_pixels
from trailmask.imaging import Pyramid, debayer
from trailmask.io import STACK_CARD, get_bayer_pattern, get_exposure, get_filter, is_calibration
from trailmask.masking import TrailFinder
from trailmask.series._align import Alignment, StarField, align, find_star_field, unmoved
from trailmask.series._compare import compare_frames, search_frame
from trailmask.series._fixed_lines import overlaps
from trailmask.series._frames import StackFrame, to_stack_frame
from trailmask.series._spool import Spool

_TRIED_REFERENCES = 5


@dataclass
class Report:
    """What became of each source."""

    trails: dict[Any, int] = field(default_factory=dict)
    left_out: dict[Any, str] = field(default_factory=dict)
    skipped: list[Any] = field(default_factory=list)

    def to_table(self) -> Table:
        """Return a row for each source, with its figures and its fate. Unknown figures are NaN."""
        fates = dict.fromkeys(self.trails, "stacked")
        fates |= {source: f"left out: {cause}" for source, cause in self.left_out.items()}
        fates |= dict.fromkeys(self.skipped, "skipped: not a light frame")
        table = Table()
        table["source"] = np.fromiter(fates, object, count=len(fates))
        for name in ("transparency", "noise", "fwhm", "stars", "residual", "weight"):
            table[name] = np.full(len(fates), 0 if name == "stars" else np.nan)
        table["trails"] = np.array([self.trails.get(source, 0) for source in fates], int)
        table["fate"] = np.array(list(fates.values()), str)
        return table


@dataclass(eq=False)
class AlignedFrame:
    source: Any
    layer: StackFrame
    alignment: Alignment
    on_detector: Trails | None
    exposure: float | None


class Reference(NamedTuple):
    source: Any
    ccd: CCDData
    stars: StarField
    is_bayer: bool
    matched: bool  # whether another frame aligns with it


@dataclass
class Aligner:
    """`load` gives the calibrated frame of a source, which is a path or any other key.

    With `grey`, colours are averaged, and frames that have nothing to align by are taken as they lie.
    `finder` makes every search. `threads`, if given, takes the place of the finder's own number.
    """

    load: Callable[[Any], CCDData]
    threads: int | None = None
    grey: bool = False
    progress: Callable[..., Iterable] = lambda items, **_: items
    finder: TrailFinder = field(default_factory=TrailFinder, kw_only=True)
    report: Report = field(default_factory=Report)
    _examined: dict[Any, tuple[Trails | None, StarField]] = field(
        default_factory=dict
    )  # while choosing a reference

    def __post_init__(self) -> None:
        if self.threads is None:
            self.threads = self.finder.threads
        self.finder = replace(self.finder, threads=self.threads)

    def reference(self, sources: Sequence[Any]) -> Reference:
        """The first of a few frames that another aligns with, so that a bad one can't sink the rest."""
        stride = max(1, len(sources) // _TRIED_REFERENCES)
        tried: list[Reference] = []
        problem = "there are no light frames"
        for source in dict.fromkeys([*sources[::stride], *sources]):
            try:
                if (ccd := self._light(source)) is None:
                    continue
            except ValueError as error:
                problem = f"{source}: {str(error).removeprefix(f'{source}: ')}"
                continue
            stars = self._examined.setdefault(source, self._examine(ccd))[1]
            for earlier in tried:
                with suppress(ValueError):
                    align(stars, earlier.stars)
                    return earlier._replace(matched=True)
            is_bayer = ccd.data.ndim == 2 and (
                get_bayer_pattern(ccd.meta, 0) is not None or Pyramid(grey_pixels(ccd.data)).is_bayer
            )
            tried.append(Reference(source, ccd, stars, is_bayer, False))
            if len(tried) > _TRIED_REFERENCES:
                break
        if not tried:
            raise ValueError(problem)
        return max(tried, key=lambda one: len(one.stars.stars))

    def aligned(self, sources: Sequence[Any], reference: Reference, spool: Spool) -> list[AlignedFrame]:
        frames = []
        for source in self.progress(sources, desc="Aligning"):
            try:
                if frame := self._aligned(source, reference):
                    frame.layer.spool(spool)
                    frames.append(frame)
            except ValueError as error:
                self.report.left_out[source] = str(error).removeprefix(f"{source}: ")
        return frames

    def settle_trails(self, frames: list[AlignedFrame], scratch: Path | None, *, search: bool) -> None:
        """Weigh each frame's trails against the others', on the detector and then on the sky.

        With `search`, each frame's difference from the others is searched for more.
        """
        searched = [frame for frame in frames if frame.on_detector is not None]
        kept = self._not_fixed_on_detector(searched, scratch)
        for frame, trails in zip(searched, kept):
            frame.layer.set_trails(frame.alignment.move(trails))
        compare_frames(
            [frame.layer for frame in frames],
            self.finder.find if search else None,
            exposure_scales(frames),
            partial(self.progress, desc="Comparing", total=len(searched)),
        )
        for frame, trails in zip(searched, kept):
            assert frame.on_detector is not None and frame.layer.trails is not None
            fixed = frame.alignment.move(
                frame.on_detector.with_trails(one for one in frame.on_detector if one not in trails)
            )
            final = [one for one in frame.layer.trails if not any(overlaps(one, line, 0.8) for line in fixed)]
            frame.layer.set_trails(frame.layer.trails.with_trails(final))
            self.report.trails[frame.source] = len(final)

    def _light(self, source: Any) -> CCDData | None:
        ccd = self.load(source)
        return None if is_calibration(ccd.meta) or STACK_CARD in ccd.meta else ccd

    def _examine(self, ccd: CCDData) -> tuple[Trails | None, StarField]:
        trails = search_frame(ccd, self.finder)
        grey = grey_pixels(ccd.data, ccd.mask)
        if trails:
            grey[trails.to_mask()] = np.nan
        return trails, find_star_field(grey, ccd.wcs)

    def _aligned(self, source: Any, reference: Reference) -> AlignedFrame | None:
        if (ccd := self._light(source)) is None:
            self.report.skipped.append(source)
            return None
        first, pattern = reference.ccd, get_bayer_pattern(ccd.meta, ccd.shape[-2])
        colours = [(len(as_planes(one.data)), get_bayer_pattern(one.meta, 0) is None) for one in (ccd, first)]
        if ccd.unit != first.unit or colours[0] != colours[1]:
            raise ValueError("its unit or colour planes differ from the reference frame's")
        if (own := get_filter(ccd.meta)) != get_filter(first.meta):
            raise ValueError(f"its filter is {own!r}, and the reference frame's {get_filter(first.meta)!r}")
        trails, stars = self._examined.pop(source) if source in self._examined else self._examine(ccd)
        as_it_lies = self.grey and not reference.matched and stars.shape == reference.stars.shape
        alignment = unmoved(stars.shape) if as_it_lies else align(stars, reference.stars)
        layer = to_stack_frame(ccd)
        if self.grey:
            planes, pattern = grey_pixels(ccd.data, ccd.mask)[None], None
        else:
            planes = layer.read(slice(None), np.empty(layer.data.shape, np.float32))
        planes = alignment.warp(debayer(planes[0], pattern) if reference.is_bayer else planes, self.threads)
        self.report.trails[source] = ccd.meta.get("NTRAILS", 0)
        return AlignedFrame(source, StackFrame(planes), alignment, trails, get_exposure(ccd.meta))

    def _not_fixed_on_detector(self, frames: list[AlignedFrame], scratch: Path | None) -> list[Trails]:
        found = [frame.on_detector for frame in frames if frame.on_detector is not None]
        some = found[:: max(1, len(found) // 10)]
        recurs = any(overlaps(one, other) for a, b in zip(some, some[1:]) for one in a for other in b)
        # Reading the frames again is only worth it if a line recurs.
        if not recurs or len({trails.shape for trails in found}) > 1:
            return found
        with Spool(scratch) as spool:
            layers = [to_stack_frame(self.load(frame.source)).spool(spool) for frame in frames]
            for layer, trails in zip(layers, found):
                layer.set_trails(trails)
            compare_frames(layers, None, exposure_scales(frames))
        return [layer.trails for layer in layers if layer.trails is not None]


def exposure_scales(frames: list[AlignedFrame]) -> np.ndarray:
    """The factors that bring every frame to the first one's exposure."""
    exposures = np.array([frame.exposure or np.nan for frame in frames])
    return np.nan_to_num(exposures[0] / exposures, nan=1)
