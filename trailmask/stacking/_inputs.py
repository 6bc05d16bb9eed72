"""Check, read and search the inputs of `combine` and `Combiner`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from astropy.nddata import CCDData
from astropy.units import UnitBase
from astropy.wcs import WCS
from numpy.typing import ArrayLike

from trailmask.core import HeaderLike, flagged_pixels
from trailmask.io import is_calibration, read
from trailmask.masking import TrailFinder
from trailmask.series import (
    Spool,
    StackFrame,
    compare_frames,
    restore_shape,
    search_frame,
    to_planes,
    to_stack_frame,
)
from trailmask.stacking._result import Origin

Source: TypeAlias = CCDData | str | os.PathLike
Scale: TypeAlias = Callable[[np.ndarray], float] | ArrayLike | None


@dataclass(eq=False)
class Inputs:
    """Frames that are ready to combine. The shape, unit, header and WCS are the first one's."""

    frames: list[StackFrame]
    origins: list[Origin]
    scales: np.ndarray
    has_calibration: bool
    shape: tuple[int, ...]
    unit: UnitBase
    meta: HeaderLike
    wcs: WCS | None


def make_finder(model: str | os.PathLike | None, provider: str | None, threads: int | None) -> TrailFinder:
    """Return the finder, and refuse a bad model or provider even if no frame turns out to need it."""
    finder = TrailFinder(model, provider, threads)
    if model is not None or provider is not None:
        finder.load()
    return finder


def load_inputs(
    sources: Iterable[Source],
    finder: TrailFinder | None,
    *,
    scale: Scale = None,
    spool: Spool | None = None,
    read_options: dict[str, Any] | None = None,
) -> Inputs:
    """Read the frames, and search them alone and against each other.

    Parameters
    ----------
    sources : iterable
        CCDData objects or paths, all of one shape and unit.
    finder : `~trailmask.masking.TrailFinder` or None
        None searches nothing.
    scale : callable or array_like, optional
        The factor of each frame, or a function of its values that gives it.
    spool : `~trailmask.series.Spool`, optional
        Takes the frames that the caller doesn't hold in memory anyway.
    read_options : dict, optional
        The keyword arguments for reading a file.
    """
    inputs = None
    factors = []
    for index, source in enumerate(sources):
        path = None if isinstance(source, CCDData) else source
        ccd = source if isinstance(source, CCDData) else _read_file(source, read_options or {})
        if inputs is None:
            inputs = Inputs([], [], np.empty(0), False, ccd.shape, ccd.unit, ccd.meta, ccd.wcs)
        _check_like_first(ccd, inputs, name=str(path or f"Frame {index}"))
        frame = to_stack_frame(ccd)
        if finder is not None:
            frame.set_trails(search_frame(ccd, finder))
        if callable(scale):
            factors.append(scale(fill_masked(frame, ccd.shape)))
        is_held = path is None and isinstance(sources, Sized)
        if spool is not None and not is_held:
            frame.spool(spool)
        inputs.frames.append(frame)
        inputs.origins.append(Origin(path, _count_flagged(ccd)))
        inputs.has_calibration |= is_calibration(ccd.meta)
    if inputs is None:
        raise ValueError("Got no frames to combine.")

    inputs.scales = check_scales(factors if callable(scale) else scale, len(inputs.frames))
    if finder is not None:
        compare_frames(inputs.frames, finder.find, inputs.scales)
    return inputs


def fill_masked(frame: StackFrame, shape: tuple[int, ...]) -> np.ndarray:
    """Return a frame's values for a scaling function, with the median in place of the masked ones.

    The function may take a region of the frame, and may ignore masks as `numpy.median` does.
    """
    planes = frame.data[:, :]
    bad = np.isnan(frame.read(slice(None), np.empty(planes.shape)))
    if bad.any() and not bad.all():
        planes = np.where(bad, np.median(planes[~bad]), planes)
    return restore_shape(planes, shape)


def check_scales(scale: ArrayLike | None, n_frames: int) -> np.ndarray:
    """Return one finite factor for each frame."""
    if scale is None:
        return np.ones(n_frames)
    expected = "scaling must be a function or an array the same length as the number of images"
    if np.ndim(scale) == 0:
        raise TypeError(f"{expected}; got {scale!r}.")
    scales = np.array(scale, float).ravel()
    if len(scales) != n_frames:
        raise ValueError(f"{expected}; got {len(scales)} factors and expected {n_frames}.")
    if not np.isfinite(scales).all():
        raise ValueError(f"Got the scales {scales}; expected finite numbers.")
    return scales


def check_weights(weights: ArrayLike | None, n_frames: int, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the weights shaped (frame,) or (frame, plane, row, column), or None."""
    if weights is None:
        return None
    weights = np.asarray(weights, float)
    if weights.shape not in ((n_frames,), (n_frames, *shape)):
        raise ValueError(
            f"Got weights of shape {weights.shape}; expected {(n_frames,)} or {(n_frames, *shape)}."
        )
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise ValueError("Weights must be finite and not negative, and some must be positive.")
    if weights.ndim == 1:
        return weights
    return np.array([to_planes(frame_weights) for frame_weights in weights])


def _read_file(path: str | os.PathLike, options: dict[str, Any]) -> CCDData:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Got {type(path).__name__}; expected a CCDData or a path.")
    if options.keys() - {"hdu", "unit"}:
        return CCDData.read(path, **options)
    return read(path, options.get("hdu") or None, unit=options.get("unit"))


def _check_like_first(ccd: CCDData, inputs: Inputs, *, name: str) -> None:
    if ccd.shape != inputs.shape:
        raise TypeError(
            f"CCDData objects are not the same size. {name} is {ccd.shape}, and the first {inputs.shape}."
        )
    if ccd.unit != inputs.unit:
        raise TypeError(
            f"CCDData objects don't have the same unit. {name} is in {ccd.unit}, the first in {inputs.unit}."
        )


def _count_flagged(ccd: CCDData) -> int:
    flagged = flagged_pixels(ccd)
    if flagged is None or ccd.mask is None:
        return 0
    return int(np.count_nonzero(flagged & ccd.mask))
