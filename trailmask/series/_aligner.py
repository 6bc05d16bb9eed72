"""Bring a series on to one grid, each frame with its trails. Stacks and mover searches start here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from astropy.nddata import CCDData

from trailmask.core import COUNT_CARD, grey_pixels
from trailmask.io import STACK_CARD, is_calibration
from trailmask.masking import TrailFinder
from trailmask.series._aligned import (
    AlignedFrame,
    check_compatible,
    exposure_scales,
    make_warp,
    spool_resampled,
)
from trailmask.series._compare import search_frame
from trailmask.series._reference import Reference, Registrar
from trailmask.series._report import Figures, Report, Source
from trailmask.series._settle import settle_trails
from trailmask.series._spool import Spool
from trailmask.utils import available_cores, bounded_map, thread_pool

_MAX_PIXELS_AT_ONCE = 50e6  # in the frames that are worked on side by side; each pixel takes about 25 bytes


@dataclass
class Aligner:
    """Aligns the frames of a series, and records in ``report`` what became of each.

    Parameters
    ----------
    load : callable
        Gives the calibrated frame of a source, which is a path or any other hashable key. Several threads
        call it at once.
    threads : int, optional
        Takes the place of the finder's own number.
    grey : bool, optional
        Whether to average the colours, and to take frames that have nothing to align by as they lie.
    progress : callable, optional
        Wraps long loops, as `tqdm.tqdm` does.
    finder : `~trailmask.masking.TrailFinder`, optional
        Makes every search for trails.
    """

    load: Callable[[Source], CCDData]
    threads: int | None = None
    grey: bool = False
    progress: Callable[..., Iterable] = lambda items, **_: items
    finder: TrailFinder = field(default_factory=TrailFinder, kw_only=True)
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        if self.threads is None:
            self.threads = self.finder.threads
        self.finder = replace(self.finder, threads=self.threads)
        self._registrar = Registrar(self._load_light, is_lenient=self.grey)

    def reference(self, sources: Sequence[Source]) -> Reference:
        """Choose the frame whose grid the series takes: the first of a few that another aligns with."""
        return self._registrar.choose_reference(sources)

    def aligned(self, sources: Sequence[Source], reference: Reference, spool: Spool) -> list[AlignedFrame]:
        """Search the frames for trails and resample them into a spool. The report names those that fail."""
        self._registrar.prepare(sources, reference)
        threads = self.threads or available_cores()
        at_once = int(np.clip(_MAX_PIXELS_AT_ONCE // reference.ccd.size, 1, threads))
        align = partial(self._align, reference=reference, spool=spool, threads=threads // at_once)
        frames = []
        # The outer pool keeps OpenCV and BLAS to one thread throughout.
        with (
            thread_pool(at_once) as pool,
            closing(bounded_map(align, sources, pool, max_pending=at_once)) as futures,
        ):
            for source, future in zip(self.progress(sources, desc="Aligning"), futures):
                self.report.figures[source] = Figures()
                try:
                    frame = future.result()
                except ValueError as error:
                    self.report.leave_out(source, str(error))
                    continue
                if frame is None:
                    self.report.skipped.append(source)
                else:
                    self.report.trails[source] = frame.header.meta.get(COUNT_CARD, 0)
                    frames.append(frame)
        return frames

    def settle_trails(
        self,
        frames: list[AlignedFrame],
        *,
        search: bool,
        scales: np.ndarray | None = None,
    ) -> None:
        """Judge each frame's trails against the other frames, and mask those that remain.

        With ``search``, each frame's difference from the others is searched for more. ``scales`` bring the
        frames to one flux scale, by default that of their exposures.
        """
        searched = [frame for frame in frames if frame.own_trails is not None]
        settle_trails(
            frames,
            self.finder.find if search else None,
            exposure_scales(frames) if scales is None else scales,
            partial(self.progress, desc="Comparing", total=len(searched)),
        )
        for frame in searched:
            self.report.trails[frame.source] = len(frame.pixels.trails or ())

    def _load_light(self, source: Source) -> CCDData | None:
        ccd = self.load(source)
        return None if is_calibration(ccd.meta) or STACK_CARD in ccd.meta else ccd

    def _align(
        self, source: Source, *, reference: Reference, spool: Spool, threads: int
    ) -> AlignedFrame | None:
        ccd = self._load_light(source)
        if ccd is None:
            return None
        check_compatible(ccd, reference.ccd)
        registration = self._registrar.register(source, ccd, reference)
        trails = search_frame(ccd, replace(self.finder, threads=threads))
        header = CCDData(np.zeros((1, 1)), unit=ccd.unit, meta=ccd.meta, wcs=ccd.wcs)
        if self.grey and ccd.data.ndim > 2:
            ccd = CCDData(grey_pixels(ccd.data, ccd.mask), unit=ccd.unit)
        warp = make_warp(ccd, registration.alignment, is_bayer=reference.is_bayer, grey=self.grey)
        # Trails are searched for in whole Bayer cells, so finer pixels would show no more.
        binning = 2 if reference.is_bayer and not self.grey else 1
        with ThreadPoolExecutor(threads) as pool:
            resampled, grey = spool_resampled(ccd, warp, spool, pool, binning=binning)
        return AlignedFrame(source, header, registration, resampled, grey, binning, trails)
