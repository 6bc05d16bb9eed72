"""A stand-in for `ccdproc.Combiner`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import ccdproc
import numpy as np
from astropy.nddata import CCDData

from trailmask.core import FlaggedCCDData, as_planes, on_every_plane
from trailmask.imaging import Statistic
from trailmask.io import is_calibration
from trailmask.masking import find_trails
from trailmask.series import StackFrame, compare_frames, measure_skies, needs_search, to_stack_frame
from trailmask.stacking._clip import ExtremaClip, SigmaClip
from trailmask.stacking._combine import check_scales, check_weights
from trailmask.stacking._reduce import CombineOptions, clipped_cube, reduce
from trailmask.stacking._result import make_stack
from trailmask.utils import thread_pool


class Combiner(ccdproc.Combiner):
    """A `ccdproc.Combiner` that rejects trails and combines as `combine` does.

    Like ccdproc's, it holds every frame in memory. Trails are added to ``data_arr.mask`` at once.

    Parameters
    ----------
    ccd_iter : iterable of `~astropy.nddata.CCDData`
        The frames.
    dtype : data-type, optional
        The type of the result. The default is float64.
    search, level_sky, threads : optional
        As for `combine`.
    """

    def __init__(
        self,
        ccd_iter: Iterable[CCDData],
        dtype: Any = None,
        *,
        search: bool = True,
        level_sky: bool = True,
        threads: int | None = None,
    ) -> None:
        super().__init__(ccd_iter, dtype)
        self._threads = threads
        self._level = level_sky and not any(is_calibration(ccd.meta) for ccd in self.ccd_list)
        layers = [to_stack_frame(ccd) for ccd in self.ccd_list]
        for ccd, layer in zip(self.ccd_list, layers):
            if search and needs_search(ccd):
                layer.set_trails(find_trails(ccd, threads=threads))
        compare_frames(layers, lambda difference: find_trails(difference, threads=threads))
        for mask, layer in zip(self.data_arr.mask, layers):
            if (trails := layer.trail_mask()) is not None:
                mask |= on_every_plane(trails, mask.shape)
        self._unclipped = layers  # clipping can leave the frames no common pixels to compare their skies on

    def clip_extrema(self, nlow: int | None = 0, nhigh: int | None = 0) -> None:
        """Mask the lowest and highest of each pixel's unmasked values."""
        self._clip(ExtremaClip(nlow or 0, nhigh or 0))

    def sigma_clipping(
        self,
        low_thresh: float | None = 3,
        high_thresh: float | None = 3,
        func: Statistic = "mean",
        dev_func: Statistic = "std",
        maxiters: int | None = 1,
    ) -> None:
        """Mask outliers among each pixel's unmasked values."""
        self._clip(SigmaClip(low_thresh, high_thresh, func, dev_func, maxiters))

    def average_combine(
        self,
        scale_func: Callable | None = None,
        scale_to: Any = None,
        uncertainty_func: Callable | None = None,
        sum_func: Callable | None = None,
    ) -> FlaggedCCDData:
        """Return the weighted mean of the surviving frames."""
        return self._combine(
            "average", scale_func if self.weights is None else None, scale_to, uncertainty_func
        )

    def median_combine(
        self,
        median_func: Callable | None = None,
        scale_to: Any = None,
        uncertainty_func: Callable | None = None,
    ) -> FlaggedCCDData:
        """Return the median of the surviving frames."""
        return self._combine("median", median_func, scale_to, uncertainty_func)

    def sum_combine(
        self, sum_func: Callable | None = None, scale_to: Any = None, uncertainty_func: Callable | None = None
    ) -> FlaggedCCDData:
        """Return the weighted sum, made up to the full number of frames where some drop out."""
        return self._combine("sum", sum_func if self.weights is None else None, scale_to, uncertainty_func)

    def _layers(self) -> list[StackFrame]:
        return [
            StackFrame(as_planes(data), as_planes(mask), to_stack_frame(ccd).variance)
            for data, mask, ccd in zip(self.data_arr.data, self.data_arr.mask, self.ccd_list)
        ]

    def _recipe(self, scale_to: Any = None) -> CombineOptions:
        count, shape = len(self.data_arr), self.data_arr.shape[1:]
        scales = self.scaling if scale_to is None else np.broadcast_to(np.ravel(scale_to), count)
        weights = check_weights(self.weights, count, shape)
        return CombineOptions(check_scales(scales, count), self._level, weights=weights, dtype=self.dtype)

    def _clip(self, clip: Any) -> None:
        layers, recipe = self._layers(), replace(self._recipe(), clips=[clip])
        skies = measure_skies(self._unclipped, recipe.scales, recipe.level)
        rows = layers[0].data.shape[1]
        for top in range(0, rows, 32):
            band = slice(top, min(top + 32, rows))
            for layer, part in zip(layers, clipped_cube(layers, band, recipe, skies)):
                layer.bad[:, band] |= np.isnan(part)

    def _combine(
        self, method: str, function: Callable | None, scale_to: Any, uncertainty: Callable | None
    ) -> FlaggedCCDData:
        recipe = replace(
            self._recipe(scale_to), method=method, combine_function=function, uncertainty_function=uncertainty
        )
        with thread_pool(self._threads) as pool:
            skies = measure_skies(self._unclipped, recipe.scales, recipe.level)
            reduced = reduce(self._layers(), recipe, pool, skies)
        return make_stack(reduced, len(self.data_arr), self.data_arr.shape[1:], self.unit, {}, None)
