"""A stand-in for `ccdproc.Combiner`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import ccdproc
import numpy as np
from astropy.nddata import CCDData
from astropy.stats import sigma_clip
from astropy.utils import deprecated_renamed_argument
from numpy.typing import ArrayLike, DTypeLike

from trailmask.core import FlaggedCCDData
from trailmask.imaging import Statistic
from trailmask.series import StackFrame, to_planes
from trailmask.stacking._clip import Clip, ExtremaClip, SigmaClip
from trailmask.stacking._inputs import (
    Scale,
    check_scales,
    check_weights,
    fill_masked,
    load_inputs,
    make_finder,
)
from trailmask.stacking._reduce import CombineOptions, fit_skies, read_band, reduce_frames, split_rows
from trailmask.stacking._result import make_stack, tabulate_rejections
from trailmask.utils import thread_pool


class Combiner(ccdproc.Combiner):
    """A `ccdproc.Combiner` that rejects trails and combines as `combine` does.

    Like ccdproc's, it holds every frame in memory. Trails are added to ``mask`` at once.

    Parameters
    ----------
    ccd_iter : iterable of `~astropy.nddata.CCDData`
        The frames.
    dtype : data-type, optional
        The type of the result. The default is float64.
    search, level_sky, model, provider, threads : optional
        As for `combine`.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> combiner = trailmask.Combiner(make_frame((512, 512), seed=seed) for seed in range(3))
    >>> combiner.sigma_clipping(func="median")
    >>> combiner.average_combine().meta["NCOMBINE"]
    3
    """

    # ccdproc's versions store the frames under different names, so this class keeps its own. It offers
    # both sets: `data_arr` and `ccd_list` of ccdproc 2.5, and `data` and `mask` of its successor.
    def __init__(
        self,
        ccd_iter: Iterable[CCDData],
        dtype: DTypeLike | None = None,
        *,
        search: bool = True,
        level_sky: bool = True,
        model: str | os.PathLike | None = None,
        provider: str | None = None,
        threads: int | None = None,
    ) -> None:
        if ccd_iter is None:
            raise TypeError("ccd_iter should be a list or a generator of CCDData objects.")
        self.ccd_list = list(ccd_iter)
        if not all(isinstance(ccd, CCDData) for ccd in self.ccd_list):
            raise TypeError("ccd_list should only contain CCDData objects.")
        finder = make_finder(model, provider, threads)
        self._inputs = load_inputs(self.ccd_list, finder if search else None)
        self._level_sky = level_sky and not self._inputs.has_calibration
        self._threads = threads
        self._dtype = np.float64 if dtype is None else dtype
        self._clips: list[Clip] = []
        self._weights: np.ndarray | None = None
        self._scaling: np.ndarray | None = None
        self.unit = self._inputs.unit

        data = np.array([ccd.data for ccd in self.ccd_list], self._dtype)
        self.data_arr = np.ma.MaskedArray(data, mask=np.zeros(data.shape, bool))
        self._n_masked = np.zeros(len(data), int)
        for index, frame in enumerate(self._inputs.frames):
            mask = to_planes(self.mask[index])
            if frame.bad is not None:
                mask |= frame.bad[:, :]
            if frame.trails:
                mask |= frame.trail_mask()
            self._n_masked[index] = np.count_nonzero(self.mask[index] | ~np.isfinite(data[index]))

    @property
    def data(self) -> np.ndarray:
        """The values of all frames, with the frames along the first axis."""
        return self.data_arr.data

    @property
    def mask(self) -> np.ndarray:
        """True for the values in `data` that are rejected."""
        return np.ma.getmaskarray(self.data_arr)

    @property
    def dtype(self) -> DTypeLike:
        """The type of the result."""
        return self._dtype

    @property
    def weights(self) -> np.ndarray | None:
        """An array with a weight for each frame, or for each value in `data`."""
        return self._weights

    @weights.setter
    def weights(self, weights: np.ndarray | None) -> None:
        if weights is not None and not isinstance(weights, np.ndarray):
            raise TypeError("weights must be a numpy.ndarray.")
        # Their values are checked when they are used, since they may be filled in later.
        if weights is not None and weights.shape not in (self.data.shape, self.data.shape[:1]):
            raise ValueError(
                f"Got weights of shape {weights.shape}; expected {self.data.shape[:1]} or {self.data.shape}."
            )
        self._weights = weights

    @property
    def scaling(self) -> np.ndarray | None:
        """The factor of each frame. It may be set to a function, which gets each frame as a masked array."""
        return self._scaling

    @scaling.setter
    def scaling(self, scale: Scale) -> None:
        if callable(scale):
            filled = (fill_masked(frame, self._inputs.shape) for frame in self._get_frames())
            scale = [scale(np.ma.MaskedArray(values, mask=mask)) for values, mask in zip(filled, self.mask)]
        if scale is None:
            self._scaling = None
        else:
            frame_axes = tuple(range(1, self.data.ndim))
            self._scaling = np.expand_dims(check_scales(scale, len(self.data)), frame_axes)

    def minmax_clipping(self, min_clip: float | None = None, max_clip: float | None = None) -> None:
        """Mask the values below ``min_clip`` and above ``max_clip``, before any scaling."""
        if min_clip is not None:
            self.mask[self.data < min_clip] = True
        if max_clip is not None:
            self.mask[self.data > max_clip] = True

    def clip_extrema(self, nlow: int | None = 0, nhigh: int | None = 0) -> None:
        """Mask the lowest and highest of each pixel's unmasked values."""
        self._clip(ExtremaClip(nlow or 0, nhigh or 0))

    @deprecated_renamed_argument("use_astropy", None, arg_in_kwargs=True, since="2.4.0 of ccdproc")
    def sigma_clipping(
        self,
        low_thresh: float | None = 3,
        high_thresh: float | None = 3,
        func: Statistic = "mean",
        dev_func: Statistic = "std",
        maxiters: int | None = 1,
        **kwd: Any,
    ) -> None:
        """Mask outliers among each pixel's unmasked values. ``kwd`` goes to `~astropy.stats.sigma_clip`."""
        kwd.pop("use_astropy", None)
        clip = SigmaClip(low_thresh, high_thresh, func, dev_func, maxiters)
        self._clip(partial(_clip_with_astropy, clip, kwd) if kwd else clip)

    def average_combine(
        self,
        scale_func: Callable | None = None,
        scale_to: ArrayLike | None = None,
        uncertainty_func: Callable | None = None,
        sum_func: Callable | None = None,
    ) -> FlaggedCCDData:
        """Return the weighted mean of the surviving frames."""
        function = scale_func if self.weights is None else None
        return self._combine("average", function, scale_to, uncertainty_func)

    def median_combine(
        self,
        median_func: Callable | None = None,
        scale_to: ArrayLike | None = None,
        uncertainty_func: Callable | None = None,
    ) -> FlaggedCCDData:
        """Return the median of the surviving frames."""
        return self._combine("median", median_func, scale_to, uncertainty_func)

    def sum_combine(
        self,
        sum_func: Callable | None = None,
        scale_to: ArrayLike | None = None,
        uncertainty_func: Callable | None = None,
    ) -> FlaggedCCDData:
        """Return the weighted sum, made up to the full number of frames where some drop out."""
        function = sum_func if self.weights is None else None
        return self._combine("sum", function, scale_to, uncertainty_func)

    def _get_frames(self) -> list[StackFrame]:
        """Views of `data` and `mask` as they are now."""
        return [
            StackFrame(to_planes(data), to_planes(mask), frame.variance)
            for data, mask, frame in zip(self.data, self.mask, self._inputs.frames)
        ]

    def _get_options(self, scale_to: ArrayLike | None = None) -> CombineOptions:
        n_frames = len(self.data)
        scales = self.scaling if scale_to is None else np.broadcast_to(np.ravel(scale_to), n_frames)
        return CombineOptions(
            scales=check_scales(scales, n_frames),
            level_sky=self._level_sky,
            weights=check_weights(self.weights, n_frames, self._inputs.shape),
            dtype=self.dtype,
        )

    def _clip(self, clip: Clip) -> None:
        self._clips.append(clip)
        frames = self._get_frames()
        options = replace(self._get_options(), clips=[clip])
        # Clipping can leave the frames no common pixels, so the skies are measured on the inputs.
        skies = fit_skies(self._inputs.frames, options)
        for rows in split_rows(frames):
            for mask, values in zip(self.mask, read_band(frames, rows, options, skies).cube):
                to_planes(mask)[:, rows] |= np.isnan(values)

    def _combine(
        self, method: str, function: Callable | None, scale_to: ArrayLike | None, uncertainty: Callable | None
    ) -> FlaggedCCDData:
        options = self._get_options(scale_to)
        options = replace(options, method=method, combine_function=function, uncertainty_function=uncertainty)
        with thread_pool(self._threads) as pool:
            skies = fit_skies(self._inputs.frames, replace(options, clips=self._clips))
            reduced = reduce_frames(self._get_frames(), options, pool, skies)
        # All that was masked since the frames were read counts as clipped.
        reduced = reduced._replace(n_masked=self._n_masked, n_clipped=reduced.n_masked - self._n_masked)
        rejected = tabulate_rejections(self._inputs.frames, self._inputs.origins, reduced)
        return make_stack(reduced, rejected, shape=self._inputs.shape, unit=self.unit, meta={}, wcs=None)


def _clip_with_astropy(clip: SigmaClip, options: dict[str, Any], cube: np.ndarray, _: np.ndarray) -> None:
    """Slower than the clip itself, but it takes all of astropy's options."""
    clipped = sigma_clip(
        np.ma.masked_invalid(cube),
        sigma_lower=clip.low,
        sigma_upper=clip.high,
        cenfunc=clip.centre,
        stdfunc=clip.deviation,
        maxiters=clip.max_iterations,
        axis=0,
        **options,
    )
    cube[np.ma.getmaskarray(clipped)] = np.nan
