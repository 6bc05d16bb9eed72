"""From a series of calibrated frames to one stack: search, align, weigh, level and combine."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trailmask.core import FlaggedCCDData
from trailmask.imaging import nanmedian
from trailmask.io import STACK_CARD, add_colour_axis, get_bayer_pattern
from trailmask.series import (
    MIN_FRAMES,
    AlignedFrame,
    Aligner,
    Figures,
    Quality,
    Reference,
    Report,
    Spool,
    exposure_scales,
    map_star_light,
    measure_quality,
    to_planes,
)
from trailmask.stacking._cards import describe_stack, remove_bayer_cards
from trailmask.stacking._clip import SigmaClip, StarSafeClip
from trailmask.stacking._reduce import CombineOptions, reduce_frames
from trailmask.stacking._result import Origin, make_stack, tabulate_rejections
from trailmask.utils import available_cores, thread_pool

_CLIP_SIGMA = 4.0  # loses next to no good value, and still takes cosmic rays and dithered hot pixels
_STAR_TOLERANCE = 1.0  # of the starlight; covers undersampling, a star's colour and its scintillation
_RESAMPLED_NOISE = 0.6  # the least fraction of the noise that debayering and resampling leave
_MIN_GRADIENT = 0.5  # sky sigmas; a frame whose sky differs by less is no outlier
_MIN_WEIGHT = 0.01  # of a good frame's; a frame with less adds nothing but risk
_MIN_MEDIAN_WEIGHT = 0.25  # a median takes no weights, and twice the noise makes it worse
_GOOD_QUANTILE = 0.75  # of the weights, which stands for a good frame
_MAX_FLOAT32_EXPONENT = 12  # of the noise; beyond it, as in cgs units, float32 can't hold a variance
_STACK_BYTES = 11  # for each value of the written stack: data, uncertainty, frame count and mask
_MAX_BAND_BYTES = 500e6  # of memory, for all the threads that combine
_BAND_ROW_BYTES = 100  # for each value in one row of every frame, with the copies that clipping makes


def stack_files(
    aligner: Aligner,
    sources: Sequence[Hashable],
    reference: Reference,
    scratch: Path,
    *,
    method: str,
    clip: bool,
) -> FlaggedCCDData:
    """Stack a series on the grid of its reference frame. The aligner's report says what became of each.

    Parameters
    ----------
    aligner : `~trailmask.series.Aligner`
        Loads, searches and aligns the frames.
    sources : sequence
        Their keys.
    reference : `~trailmask.series.Reference`
        As the aligner chose it.
    scratch : `~pathlib.Path`
        The folder that holds the aligned frames meanwhile.
    method : {"average", "median", "sum"}
        How to combine.
    clip : bool
        Whether to reject outliers.

    Raises
    ------
    ValueError
        If no frame can be used, or only one of several.
    OSError
        At once, if the disk can't hold the aligned frames.
    """
    _check_disk(len(sources), reference, scratch)
    with Spool(scratch) as spool:
        frames = aligner.aligned(sources, reference, spool)
        _check_enough(frames, aligner.report)
        frames, quality = _weigh_frames(frames, aligner.report, method)
        aligner.settle_trails(frames, search=True, scales=quality.scales)
        options = _choose_options(frames, quality, method=method, clip=clip)
        resampled = [frame.pixels for frame in frames]
        with thread_pool(_limit_threads(aligner.threads, frames)) as pool:
            reduced = reduce_frames(resampled, options, pool)

    is_colour = len(reduced.data) > 1
    wcs = reference.stars.wcs
    if is_colour and wcs is not None:
        wcs = add_colour_axis(wcs)
    stack = make_stack(
        reduced,
        tabulate_rejections(resampled, [Origin(_get_path(frame.source)) for frame in frames], reduced),
        shape=reduced.data.shape if is_colour else reduced.data.shape[1:],
        unit=reference.ccd.unit,
        meta=reference.ccd.meta,
        wcs=wcs,
    )
    remove_bayer_cards(stack)
    stack.meta[STACK_CARD] = method, "stacked by trailmask, with this method"
    weights = options.get_weights(slice(None)).ravel()
    exposure = frames[0].exposure
    if exposure and method == "sum":
        exposure *= float((1 / exposure_scales(frames)).sum())
    describe_stack(stack, frames, weights, exposure=exposure)
    for frame, weight in zip(frames, weights / weights.sum()):
        aligner.report.figures[frame.source].weight = float(weight)
    return stack


def _get_path(source: Hashable) -> os.PathLike | None:
    return source if isinstance(source, os.PathLike) else None


def _check_disk(n_frames: int, reference: Reference, scratch: Path) -> None:
    pixels = float(np.prod(reference.stars.shape))
    n_planes = len(to_planes(reference.ccd.data))
    # A frame with colours is kept in grey as well.
    grey_planes = 1.0 if n_planes > 1 else 0.0
    if reference.is_bayer:
        n_planes = 1 if get_bayer_pattern(reference.ccd.meta, rows=0) is None else 3
        grey_planes = 0.25
    # The aligned frames are gone before the stack is written.
    needed = pixels * max(n_frames * (n_planes + grey_planes) * 4, n_planes * _STACK_BYTES)
    free = shutil.disk_usage(scratch).free
    if needed > free:
        raise OSError(
            errno.ENOSPC,
            f"stacking {n_frames} frames needs {needed / 1e9:.3g} GB in {scratch}, and {free / 1e9:.3g} GB "
            "is free; write the stack to a larger disk",
        )


def _check_enough(frames: list[AlignedFrame], report: Report) -> None:
    if not frames:
        raise ValueError("no frame could be stacked")
    if len(frames) == 1 and report.left_out:
        raise ValueError(f"only 1 of {1 + len(report.left_out)} frames could be used, which makes no stack")


def _weigh_frames(
    frames: list[AlignedFrame], report: Report, method: str
) -> tuple[list[AlignedFrame], Quality]:
    """Measure the frames, record their figures, and leave out those that would do no good."""
    quality = measure_quality(frames)
    for frame, transparency, fwhm in zip(frames, quality.transparency, quality.fwhm):
        stars = frame.registration.stars
        report.figures[frame.source] = Figures(
            transparency, stars.noise, fwhm, len(stars), frame.registration.residual
        )
    relative = quality.weights / np.quantile(quality.weights, _GOOD_QUANTILE, method="lower")
    is_useful = relative >= (_MIN_MEDIAN_WEIGHT if method == "median" else _MIN_WEIGHT)
    for index in np.flatnonzero(~is_useful):
        cause = f"cloud, noise or seeing leave it {relative[index]:.1%} of a good frame's weight"
        report.leave_out(frames[index].source, cause)
    useful = [frames[index] for index in np.flatnonzero(is_useful)]
    quality = quality.select(is_useful)
    # The stack stands for the exposure of the first frame that is in it.
    first = exposure_scales(frames)[is_useful][0]
    return useful, quality._replace(noise=quality.noise / first, scales=quality.scales / first)


def _choose_options(
    frames: list[AlignedFrame], quality: Quality, *, method: str, clip: bool
) -> CombineOptions:
    # A sum is the mean times the total weight, which must then be the total exposure.
    weights = quality.weights * (1 / exposure_scales(frames)).sum() / quality.weights.sum()
    is_moderate = np.abs(np.log10(quality.noise)).max() < _MAX_FLOAT32_EXPONENT
    options = CombineOptions(
        quality.scales,
        level_sky=True,
        level_scene=False,
        method=method,
        weights=weights,
        dtype=np.float32,
        precision=np.float32 if is_moderate else np.float64,
    )
    if not clip or len(frames) < MIN_FRAMES:
        return options
    # A star's peak goes as the inverse square of its width.
    extra_peaks = np.fmax((nanmedian(quality.fwhm) / quality.fwhm) ** 2 - 1, 0)
    star_safe_clip = StarSafeClip(
        _CLIP_SIGMA,
        min_sigmas=_RESAMPLED_NOISE * quality.noise,
        weights=weights,
        star_light=map_star_light(frames, quality),
        binning=frames[0].binning,
        tolerances=_STAR_TOLERANCE + extra_peaks,
    )
    return replace(options, clips=[_clip_gradients], star_safe_clip=star_safe_clip)


def _clip_gradients(terms: np.ndarray, sky_sigma: np.ndarray) -> None:
    """Keep one frame's moonlight or dawn out of the stack's sky."""
    clip = SigmaClip(_CLIP_SIGMA, _CLIP_SIGMA, "median", "mad_std", sky_floor=True)
    clip(terms, _MIN_GRADIENT * sky_sigma / _CLIP_SIGMA)


def _limit_threads(threads: int | None, frames: list[AlignedFrame]) -> int:
    n_planes, _, width = frames[0].pixels.data.shape
    affordable = _MAX_BAND_BYTES // (_BAND_ROW_BYTES * len(frames) * n_planes * width)
    return int(np.clip(affordable, 1, threads or available_cores()))
