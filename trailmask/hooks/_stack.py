"""From a night's files to one stack: calibrate, search, align, level and combine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from astropy.nddata import CCDData

from trailmask._ccddata import FlaggedCCDData
from trailmask._find import find_trails
from trailmask._pixels import as_planes, grey_pixels
from trailmask._threads import thread_pool
from trailmask._trails import Trails
from trailmask.detect._prepare import Pyramid
from trailmask.hooks._calibrate import Calibration, exposure_of
from trailmask.io._header import is_calibration
from trailmask.io._read import read
from trailmask.stacking._align import Alignment, Field, align, field_of
from trailmask.stacking._clip import SigmaClip
from trailmask.stacking._debayer import MOSAIC_CARDS, debayer, stored_pattern
from trailmask.stacking._frames import layer_of, needs_search, stack_of
from trailmask.stacking._layers import Layer, Spool
from trailmask.stacking._reduce import Recipe, reduce
from trailmask.stacking._series import LEAST_FRAMES, overlaps, review

STACK_CARD = "TRAILSTK"
_TRIED_REFERENCES = 5
# Wide enough to lose next to no good value, and still takes cosmic rays and dithered hot pixels.
_CLIP = SigmaClip(4, 4, "median", "mad_std", floored=True)


@dataclass
class Report:
    """What became of each file."""

    trails: dict[Path, int] = field(default_factory=dict)
    left_out: dict[Path, str] = field(default_factory=dict)
    skipped: list[Path] = field(default_factory=list)
    grey_mosaic: bool = False


@dataclass(eq=False)
class _Frame:
    path: Path
    layer: Layer
    alignment: Alignment
    on_detector: Trails | None
    exposure: float | None


@dataclass
class Stacker:
    calibrate: Calibration
    method: str = "average"
    clip: bool = True
    threads: int | None = None
    progress: Callable[..., Iterable] = lambda items, **_: items
    report: Report = field(default_factory=Report)

    def stack(self, paths: Sequence[Path], reference: Path | None, scratch: Path) -> FlaggedCCDData:
        """Stack on the grid of `reference`, holding the aligned frames in the folder `scratch`."""
        first, target = self._reference([reference] if reference else paths)
        is_mosaic = first.data.ndim == 2 and (
            stored_pattern(first.meta, 0) is not None or Pyramid(grey_pixels(first.data)).is_mosaic
        )
        with Spool(scratch) as spool:
            frames: list[_Frame] = []
            for path in self.progress(paths, desc="Aligning"):
                try:
                    if frame := self._aligned(path, first, target, is_mosaic):
                        frame.layer.spool(spool)
                        frames.append(frame)
                except ValueError as error:
                    self.report.left_out[path] = str(error).removeprefix(f"{path}: ")
            if not frames:
                raise ValueError("no frame could be stacked")
            layers, scales = [frame.layer for frame in frames], _exposure_scales(frames)
            self._settle_trails(frames, scales, scratch)
            clips = [_CLIP] if self.clip and len(layers) >= LEAST_FRAMES else []
            # A scaled short exposure is noisier, and counts for as much less.
            recipe = Recipe(scales, True, self.method, 1 / scales, clips=clips, dtype=np.float32)
            with thread_pool(self.threads) as pool:
                reduced = reduce(layers, recipe, pool)

        planes = len(reduced.data)
        self.report.grey_mosaic = is_mosaic and planes == 1
        wcs = (
            target.wcs
            if planes == 1 or target.wcs is None or target.wcs.has_distortion
            else target.wcs.sub([1, 2, 0])
        )
        stack = stack_of(reduced, len(layers), reduced.data.shape[planes == 1 :], first.unit, first.meta, wcs)
        for card in MOSAIC_CARDS:
            stack.meta.pop(card, None)
        stack.meta[STACK_CARD] = self.method, "stacked by trailmask, with this method"
        if frames[0].exposure:
            stack.meta["EXPTIME"] = frames[0].exposure * (
                float((1 / scales).sum()) if self.method == "sum" else 1
            )
        return stack

    def _reference(self, paths: Sequence[Path]) -> tuple[CCDData, Field]:
        """The first of a few frames that another aligns with, so that a bad one can't sink the rest."""
        stride = max(1, len(paths) // _TRIED_REFERENCES)
        tried: list[tuple[CCDData, Field]] = []
        problem = "there are no light frames"
        for path in dict.fromkeys([*paths[::stride], *paths]):
            try:
                if (ccd := self._light(path)) is None:
                    continue
            except ValueError as error:
                problem = f"{path}: {str(error).removeprefix(f'{path}: ')}"
                continue
            stars = self._examine(ccd)[1]
            for earlier in tried:
                try:
                    align(stars, earlier[1])
                except ValueError:
                    continue
                return earlier
            tried.append((ccd, stars))
            if len(tried) > _TRIED_REFERENCES:
                break
        if not tried:
            raise ValueError(problem)
        return max(tried, key=lambda pair: len(pair[1].stars))

    def _light(self, path: Path) -> CCDData | None:
        ccd = read(path)
        if is_calibration(ccd.meta) or STACK_CARD in ccd.meta:
            return None
        ccd.uncertainty = None  # resampling would make it wrong; the stack's comes from the frames' scatter
        return self.calibrate(ccd)

    def _examine(self, ccd: CCDData) -> tuple[Trails | None, Field]:
        trails = find_trails(ccd, threads=self.threads) if needs_search(ccd) else None
        grey = grey_pixels(ccd.data, ccd.mask)
        if trails:
            grey[trails.to_mask()] = np.nan
        return trails, field_of(grey, ccd.wcs)

    def _aligned(self, path: Path, first: CCDData, target: Field, is_mosaic: bool) -> _Frame | None:
        if (ccd := self._light(path)) is None:
            self.report.skipped.append(path)
            return None
        pattern = stored_pattern(ccd.meta, ccd.shape[-2])
        colours = [(len(as_planes(one.data)), stored_pattern(one.meta, 0) is None) for one in (ccd, first)]
        if ccd.unit != first.unit or colours[0] != colours[1]:
            raise ValueError("its unit or colour planes differ from the reference frame's")
        if (own := _filter_of(ccd)) != _filter_of(first):
            raise ValueError(f"its filter is {own!r}, and the reference frame's {_filter_of(first)!r}")
        trails, stars = self._examine(ccd)
        alignment = align(stars, target)
        layer = layer_of(ccd)
        planes = layer.read(slice(None), np.empty(layer.data.shape, np.float32))
        planes = alignment.warp(debayer(planes[0], pattern) if is_mosaic else planes)
        self.report.trails[path] = ccd.meta.get("NTRAILS", 0)
        return _Frame(path, Layer(planes), alignment, trails, exposure_of(ccd))

    def _settle_trails(self, frames: list[_Frame], scales: np.ndarray, scratch: Path) -> None:
        """Weigh each frame's trails against the others', on the detector and then on the sky."""
        searched = [frame for frame in frames if frame.on_detector is not None]
        kept = self._not_fixed_on_detector(searched, scratch)
        for frame, trails in zip(searched, kept):
            frame.layer.set_trails(frame.alignment.move(trails))
        search = partial(find_trails, threads=self.threads)
        review(
            [frame.layer for frame in frames],
            search,
            scales,
            partial(self.progress, desc="Comparing", total=len(searched)),
        )
        for frame, trails in zip(searched, kept):
            assert frame.on_detector is not None and frame.layer.trails is not None
            fixed = frame.alignment.move(
                frame.on_detector._with(one for one in frame.on_detector if one not in trails)
            )
            final = [one for one in frame.layer.trails if not any(overlaps(one, line, 0.8) for line in fixed)]
            frame.layer.set_trails(frame.layer.trails._with(final))
            self.report.trails[frame.path] = len(final)

    def _not_fixed_on_detector(self, frames: list[_Frame], scratch: Path) -> list[Trails]:
        found = [frame.on_detector for frame in frames if frame.on_detector is not None]
        some = found[:: max(1, len(found) // 10)]
        recurs = any(overlaps(one, other) for a, b in zip(some, some[1:]) for one in a for other in b)
        # Reading the frames again is only worth it if a line recurs.
        if not recurs or len({trails.shape for trails in found}) > 1:
            return found
        with Spool(scratch) as spool:
            layers = [layer_of(self._light(frame.path)).spool(spool) for frame in frames]
            for layer, trails in zip(layers, found):
                layer.set_trails(trails)
            review(layers, None, _exposure_scales(frames))
        return [layer.trails for layer in layers if layer.trails is not None]


def _filter_of(ccd: CCDData) -> str:
    return str(ccd.meta.get("FILTER") or "").strip()


def _exposure_scales(frames: list[_Frame]) -> np.ndarray:
    """The factors that bring every frame to the first one's exposure."""
    exposures = np.array([frame.exposure or np.nan for frame in frames])
    return np.nan_to_num(exposures[0] / exposures, nan=1)
