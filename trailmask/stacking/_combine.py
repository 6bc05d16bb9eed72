"""A stand-in for `ccdproc.combine`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sized
from pathlib import Path
from typing import Any

import numpy as np
from astropy.nddata import CCDData

from trailmask.core import FlaggedCCDData, as_planes, on_every_plane, unusable_pixels
from trailmask.imaging import Statistic
from trailmask.io import is_calibration, read, write_ccd
from trailmask.masking import find_trails
from trailmask.series import Spool, StackFrame, compare_frames, needs_search, to_stack_frame
from trailmask.stacking._clip import ExtremaClip, SigmaClip
from trailmask.stacking._reduce import METHODS, CombineOptions, reduce
from trailmask.stacking._result import make_stack
from trailmask.utils import thread_pool


def combine(
    img_list: Any,
    output_file: str | os.PathLike | None = None,
    method: str = "average",
    weights: Any = None,
    scale: Any = None,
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
    dtype: Any = None,
    combine_uncertainty_function: Callable | None = None,
    overwrite_output: bool = False,
    *,
    search: bool = True,
    level_sky: bool = True,
    threads: int | None = None,
    **ccdkwargs: Any,
) -> FlaggedCCDData:
    """Combine aligned frames without their trails, as a stand-in for `ccdproc.combine`.

    Frames that have not been searched are searched, alone and against each other. The inputs are not
    changed. :ref:`stacking` lists where the result differs from ccdproc's.

    Parameters
    ----------
    img_list : iterable or `~ccdproc.ImageFileCollection`
        `~astropy.nddata.CCDData` objects or paths, all of one shape and unit.
    output_file, method, weights, scale, overwrite_output, dtype, combine_uncertainty_function : optional
        As for `ccdproc.combine`. A ``scale`` function gets the unmasked values of each frame.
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
    threads : int, optional
        The number of threads. The default is one for each core.
    **ccdkwargs
        ``hdu`` and ``unit`` for files. With any other, `astropy.nddata.CCDData.read` reads them.

    Returns
    -------
    `FlaggedCCDData`
        With an uncertainty and a ``frame_count``. It is masked where no frame survives.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> stack = trailmask.combine([make_frame(seed=seed) for seed in range(4)])
    >>> int(stack.frame_count.max()), bool(stack.mask.any())
    (4, False)
    """
    if method not in METHODS:
        raise ValueError(f"Got method={method!r}; expected one of {', '.join(METHODS)}.")
    if output_file is not None and Path(output_file).exists() and not overwrite_output:
        raise FileExistsError(f"{output_file} exists; pass overwrite_output=True to replace it.")
    if hasattr(img_list, "files_filtered"):
        ccdkwargs = ({"hdu": img_list.ext} if img_list.ext else {}) | ccdkwargs
        img_list = img_list.files_filtered(include_path=True)
    elif isinstance(img_list, str | os.PathLike):
        img_list = os.fspath(img_list).split(",")

    with Spool() as spool:
        layers: list[StackFrame] = []
        factors, calibration = [], False
        held = isinstance(img_list, Sized)  # a generator's frames would pile up in memory
        for item in img_list:
            ccd = item if isinstance(item, CCDData) else _read(item, ccdkwargs)
            if not layers:
                shape, unit, meta, wcs = ccd.shape, ccd.unit, ccd.meta, ccd.wcs
            elif (ccd.shape, ccd.unit) != (shape, unit):
                name = f"Frame {len(layers)}" if ccd is item else item
                raise TypeError(f"{name} is {ccd.shape} in {ccd.unit}, but the first is {shape} in {unit}.")
            calibration |= is_calibration(ccd.meta)
            layer = to_stack_frame(ccd)
            if search and needs_search(ccd):
                layer.set_trails(find_trails(ccd, threads=threads))
            if callable(scale):
                factors.append(scale(_unmasked_values(ccd, layer)))
            layers.append(layer if ccd is item and held else layer.spool(spool))
        if not layers:
            raise ValueError("Got no frames to combine.")

        scales = check_scales(factors if callable(scale) else scale, len(layers))
        compare_frames(layers, lambda difference: find_trails(difference, threads=threads), scales)
        clips: list[Any] = [ExtremaClip(nlow or 0, nhigh or 0)] if clip_extrema else []
        if sigma_clip:
            clips.append(
                SigmaClip(sigma_clip_low_thresh, sigma_clip_high_thresh, sigma_clip_func, sigma_clip_dev_func)
            )
        recipe = CombineOptions(
            scales=scales,
            level=level_sky and not calibration,
            method=method,
            weights=check_weights(weights, len(layers), shape),
            limits=(minmax_clip_min, minmax_clip_max) if minmax_clip else (None, None),
            clips=clips,
            uncertainty_function=combine_uncertainty_function,
            dtype=dtype or np.float64,
        )
        with thread_pool(threads) as pool:
            stack = make_stack(reduce(layers, recipe, pool), len(layers), shape, unit, meta, wcs)
    if output_file is not None:
        write_ccd(stack, Path(output_file))
    return stack


def check_scales(scale: Any, count: int) -> np.ndarray:
    scales = np.ones(count) if scale is None else np.array(scale, float).ravel()
    if len(scales) != count or not np.isfinite(scales).all():
        raise ValueError(f"Got the scales {scales}; expected a finite number for each of {count} frames.")
    return scales


def check_weights(weights: Any, count: int, shape: tuple[int, ...]) -> np.ndarray | None:
    if weights is None:
        return None
    weights = np.asarray(weights, float)
    if weights.shape not in ((count,), (count, *shape)):
        raise ValueError(f"Got weights of shape {weights.shape}; expected {(count,)} or {(count, *shape)}.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise ValueError("Weights must be finite and not negative.")
    return weights if weights.ndim == 1 else np.array([as_planes(frame) for frame in weights])


def _read(path: Any, options: dict[str, Any]) -> CCDData:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Got {type(path).__name__}; expected a CCDData or a path.")
    if options.keys() - {"hdu", "unit"}:
        return CCDData.read(path, **options)
    return read(path, options.get("hdu") or None, unit=options.get("unit"))


def _unmasked_values(ccd: CCDData, layer: StackFrame) -> np.ndarray:
    """The frame's array if all of it is good, or else its good values: `numpy.median` ignores masks."""
    bad = unusable_pixels(ccd)
    if (trails := layer.trail_mask()) is not None:
        bad |= on_every_plane(trails, ccd.shape)
    return ccd.data[~bad] if bad.any() else ccd.data
