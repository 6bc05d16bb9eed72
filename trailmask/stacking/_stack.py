"""From a night's files to one stack: calibrate, search, align, level and combine."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trailmask.core import FlaggedCCDData
from trailmask.io import BAYER_CARDS, STACK_CARD, add_colour_axis
from trailmask.series import MIN_FRAMES, Aligner, Reference, Spool, exposure_scales
from trailmask.stacking._clip import SigmaClip
from trailmask.stacking._reduce import CombineOptions, reduce_frames
from trailmask.stacking._result import Origin, make_stack, tabulate_rejections
from trailmask.utils import thread_pool

# Wide enough to lose next to no good value, and still takes cosmic rays and dithered hot pixels.
_CLIP = SigmaClip(4, 4, "median", "mad_std", sky_floor=True)


def stack_files(
    aligner: Aligner, paths: Sequence[Path], reference: Reference, scratch: Path, *, method: str, clip: bool
) -> FlaggedCCDData:
    """Stack on the grid of `reference`, holding the aligned frames in the folder `scratch`."""
    with Spool(scratch) as spool:
        if not (frames := aligner.aligned(paths, reference, spool)):
            raise ValueError("no frame could be stacked")
        aligner.settle_trails(frames, scratch, search=True)
        layers, scales = [frame.layer for frame in frames], exposure_scales(frames)
        clips = [_CLIP] if clip and len(layers) >= MIN_FRAMES else []
        # A scaled short exposure is noisier, and counts for as much less.
        recipe = CombineOptions(scales, True, method, 1 / scales, clips=clips, dtype=np.float32)
        with thread_pool(aligner.threads) as pool:
            reduced = reduce_frames(layers, recipe, pool)

    is_grey, first, wcs = len(reduced.data) == 1, reference.ccd, reference.stars.wcs
    if not is_grey and wcs is not None:
        wcs = add_colour_axis(wcs)
    rejected = tabulate_rejections(layers, [Origin(frame.source) for frame in frames], reduced)
    shape = reduced.data.shape[is_grey:]
    stack = make_stack(reduced, rejected, shape=shape, unit=first.unit, meta=first.meta, wcs=wcs)
    for card in BAYER_CARDS:
        stack.meta.pop(card, None)
    stack.meta[STACK_CARD] = method, "stacked by trailmask, with this method"
    if frames[0].exposure:
        stack.meta["EXPTIME"] = frames[0].exposure * (float((1 / scales).sum()) if method == "sum" else 1)
    return stack
