"""A stand-in for `ccdproc.combine`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from ccdproc import ImageFileCollection
from numpy.typing import ArrayLike, DTypeLike

from trailmask.core import FlaggedCCDData
from trailmask.imaging import Statistic
from trailmask.io import write_ccd
from trailmask.series import Spool
from trailmask.stacking._clip import Clip, ExtremaClip, SigmaClip
from trailmask.stacking._inputs import Scale, Source, check_weights, load_inputs, make_finder
from trailmask.stacking._reduce import METHODS, CombineOptions, reduce_frames
from trailmask.stacking._result import make_stack, tabulate_rejections
from trailmask.utils import check_outputs, clear_leftovers, thread_pool


def combine(
    img_list: Iterable[Source] | ImageFileCollection | str,
    output_file: str | os.PathLike | None = None,
    method: str = "average",
    weights: ArrayLike | None = None,
    scale: Scale = None,
    mem_limit: float = 16e9,
    clip_extrema: bool = False,
    nlow: int | None = 1,
    nhigh: int | None = 1,
    minmax_clip: bool = False,
    minmax_clip_min: float | None = None,
    minmax_clip_max: float | None = None,
    sigma_clip: bool = False,
    sigma_clip_low_thresh: float | None = 3,
    sigma_clip_high_thresh: float | None = 3,
    sigma_clip_func: Statistic = "mean",
    sigma_clip_dev_func: Statistic = "std",
    dtype: DTypeLike | None = None,
    combine_uncertainty_function: Callable | None = None,
    overwrite_output: bool = False,
    *,
    search: bool = True,
    level_sky: bool = True,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
    **ccdkwargs: Any,
) -> FlaggedCCDData:
    """Combine aligned frames without their trails, as a stand-in for `ccdproc.combine`.

    Frames that have not been searched are searched, alone and against each other. The inputs are not
    changed. :ref:`stacking` lists where the result differs from ccdproc's.

    Parameters
    ----------
    img_list : iterable or `~ccdproc.ImageFileCollection`
        `~astropy.nddata.CCDData` objects or paths, all of one shape and unit. They may be cubes.
    output_file, method, weights, scale, overwrite_output, dtype, combine_uncertainty_function : optional
        As for `ccdproc.combine`. A ``scale`` function gets each frame with its median in place of the
        masked values. ``output_file`` may not be one of the inputs.
    mem_limit : float, optional
        Not needed: files are read one at a time, and wait in the temporary folder.
    clip_extrema, nlow, nhigh, minmax_clip, minmax_clip_min, minmax_clip_max : optional
        As for `ccdproc.combine`.
    sigma_clip, sigma_clip_low_thresh, sigma_clip_high_thresh, sigma_clip_func, sigma_clip_dev_func : optional
        As for `ccdproc.combine`.
    search : bool, optional
        Whether to search for trails. Bias, dark and flat frames never are.
    level_sky : bool, optional
        Whether to level the skies to their mean. Bias, dark and flat frames never are.
    model, provider, threads : optional
        As for `find_trails`.
    **ccdkwargs
        ``hdu`` and ``unit`` for files. With any other, `astropy.nddata.CCDData.read` reads them.

    Returns
    -------
    `FlaggedCCDData`
        With an uncertainty, a ``frame_count`` and the table ``rejected``. It is masked where no frame
        survives.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> stack = trailmask.combine([make_frame(seed=seed) for seed in range(4)])
    >>> int(stack.frame_count.max()), bool(stack.mask.any())
    (4, False)
    >>> stack.rejected["frame"].tolist(), str(stack.rejected["reason"][0])
    ([0, 1, 2, 3], 'trail')
    """
    if method not in METHODS:
        raise ValueError(f"unrecognised combine method : {method}; expected one of {', '.join(METHODS)}.")
    if isinstance(img_list, ImageFileCollection) and img_list.ext:
        ccdkwargs.setdefault("hdu", img_list.ext)
    sources = _list_sources(img_list)
    if output_file is not None and Path(output_file).exists() and not overwrite_output:
        raise FileExistsError(f"{output_file} already exists; pass overwrite_output=True to replace it.")
    finder = make_finder(model, provider, threads)

    clips: list[Clip] = []
    if clip_extrema:
        clips.append(ExtremaClip(nlow or 0, nhigh or 0))
    if sigma_clip:
        clips.append(
            SigmaClip(sigma_clip_low_thresh, sigma_clip_high_thresh, sigma_clip_func, sigma_clip_dev_func)
        )

    with Spool() as spool:
        inputs = load_inputs(
            sources, finder if search else None, scale=scale, spool=spool, read_options=ccdkwargs
        )
        if output_file is not None:
            paths = [Path(origin.path) for origin in inputs.origins if origin.path is not None]
            check_outputs([Path(output_file)], inputs=paths)
        options = CombineOptions(
            scales=inputs.scales,
            level_sky=level_sky and not inputs.has_calibration,
            method=method,
            weights=check_weights(weights, len(inputs.frames), inputs.shape),
            min_value=minmax_clip_min if minmax_clip else None,
            max_value=minmax_clip_max if minmax_clip else None,
            clips=clips,
            uncertainty_function=combine_uncertainty_function,
            dtype=np.float64 if dtype is None else dtype,
        )
        with thread_pool(threads) as pool:
            reduced = reduce_frames(inputs.frames, options, pool)

    rejected = tabulate_rejections(inputs.frames, inputs.origins, reduced)
    stack = make_stack(
        reduced, rejected, shape=inputs.shape, unit=inputs.unit, meta=inputs.meta, wcs=inputs.wcs
    )
    if output_file is not None:
        clear_leftovers([Path(output_file)])
        write_ccd(stack, Path(output_file))
    return stack


def _list_sources(img_list: Iterable[Source] | ImageFileCollection | str) -> Iterable[Source]:
    """A generator stays one, so that its frames don't pile up in memory."""
    if isinstance(img_list, ImageFileCollection):
        return img_list.files_filtered(include_path=True)
    if isinstance(img_list, str | os.PathLike):
        return os.fspath(img_list).split(",")
    if not np.iterable(img_list):
        raise ValueError(
            "unrecognised input for list of images to combine; expected CCDData objects or paths."
        )
    return img_list
