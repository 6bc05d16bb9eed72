"""Bin a grey frame, and measure its sky and noise."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from scipy import ndimage, special

from trailmask.imaging._statistics import nanquantiles

MIN_SIDE = 16
BOX_SIZE = 32  # the side of a sky cell, in a level's own pixels
_SKY_RANKS = np.linspace(0.25, 0.7, 12)
_NOISE_RANKS = np.linspace(0.35, 0.85, 8)
_NOISE_SCALE = float(np.sqrt(2) * special.ndtri(0.5 + _NOISE_RANKS / 2).mean())


class BinnedImage:
    """A frame binned by `factor`, with NaN for bad pixels."""

    def __init__(self, pixels: np.ndarray, factor: int) -> None:
        self.pixels = pixels
        self.factor = factor

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self.factor - 0.5

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / self.factor - 0.5

    @cached_property
    def background(self) -> np.ndarray:
        """The sky in each cell."""
        return _tidy(_rank_mean(self._samples, _SKY_RANKS))

    @cached_property
    def background_rms(self) -> np.ndarray:
        """The noise of one pixel in each cell, from pixels too far apart for resampling to tie them."""
        samples = self._samples[:, :, ::2]
        steps = samples[..., 2:] - samples[..., :-2], samples[:, :, 1:, ::2] - samples[:, :, :-1, ::2]
        noise = (
            _tidy(np.mean([_rank_mean(np.abs(step), _NOISE_RANKS) for step in steps], axis=0)) / _NOISE_SCALE
        )
        # Crowded stars raise that figure, but hardly the curvature between neighbours. The ratio of
        # the two in the emptiest cells says how much resampling ties the neighbours.
        curvature = np.full(self.pixels[::4, ::2].shape, np.nan, np.float32)
        left, middle, right = (self.pixels[::4, i : self.pixels.shape[1] - 2 + i : 2] for i in range(3))
        curvature[:, : middle.shape[1]] = np.abs(left + right - 2 * middle)
        fine = _tidy(_rank_mean(_cells(curvature, BOX_SIZE // 4, BOX_SIZE // 2), _NOISE_RANKS))
        if (both := (noise > 0) & (fine > 0)).any():
            ratio = 1.1 * np.quantile(noise[both] / fine[both], 0.2)
            noise = np.clip(fine * ratio, noise / 4, noise)
        if noise.any():
            # Clipped or padded areas have no noise of their own.
            return np.maximum(noise, 0.25 * np.median(noise[noise > 0]))
        return noise + (0.01 * np.nanmax(np.abs(self.pixels - self.background[0, 0]), initial=0) or 1)

    @cached_property
    def snr_image(self) -> np.ndarray:
        """Each pixel's height above the sky, in units of the local noise; 0 for bad pixels."""
        result = np.empty(self.pixels.shape, np.float32)
        sky, noise = _padded(self.background, "odd"), _padded(self.background_rms, "even")
        # Bands stay in the cache, and need no fresh memory.
        for top in range(0, len(result), 4 * BOX_SIZE):
            band, cells = result[top : top + 4 * BOX_SIZE], slice(top // BOX_SIZE, top // BOX_SIZE + 6)
            np.subtract(self.pixels[top : top + 4 * BOX_SIZE], _spread(sky[cells], band.shape), out=band)
            band /= _spread(noise[cells], band.shape)
            # Whole numbers often equal the sky exactly, and must still do so after scaling has rounded them.
            band[~(np.abs(band) > 1e-3)] = 0
        return result

    def background_image(self) -> np.ndarray:
        return _spread(_padded(self.background, "odd"), self.pixels.shape)

    def rms_at(self, points: np.ndarray) -> np.ndarray:
        """The noise near points given in the frame's pixels."""
        cells = np.clip(
            points // (BOX_SIZE * self.factor), 0, np.array(self.background_rms.shape[::-1]) - 1
        ).astype(int)
        return self.background_rms[cells[..., 1], cells[..., 0]]

    @property
    def _samples(self) -> np.ndarray:
        """Every other pixel, as (cell row, cell column, row, column)."""
        return _cells(self.pixels[::2, ::2], BOX_SIZE // 2, BOX_SIZE // 2)


class Pyramid:
    """A grey float32 frame at each power-of-two binning, made when first asked for."""

    def __init__(self, grey: np.ndarray) -> None:
        self.shape = grey.shape
        self.is_bayer = _is_bayer(grey)
        self._levels = {1: BinnedImage(grey, 1)}

    def __getitem__(self, factor: int) -> BinnedImage:
        if factor not in self._levels:
            # The mean of part of a colour cell is biased, so there one bad pixel spoils the cell.
            whole_cells = self.is_bayer and factor == 2
            self._levels[factor] = BinnedImage(_halve(self[factor // 2].pixels, whole_cells), factor)
        return self._levels[factor]

    @property
    def finest(self) -> int:
        """The least binning that shows no colour mosaic."""
        return 2 if self.is_bayer else 1

    def level_for(self, step: float) -> BinnedImage:
        """The coarsest level that resolves `step` pixels of the frame."""
        factor = self.finest
        while factor * 2 <= step and min(self.shape) // factor >= 16:
            factor *= 2
        return self[factor]


def _padded(cells: np.ndarray, reflection: Literal["odd", "even"]) -> np.ndarray:
    return np.pad(cells, 1, "reflect", reflect_type=reflection)


def _spread(padded: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A padded mesh, interpolated to pixels."""
    return cv2.resize(padded, None, fx=BOX_SIZE, fy=BOX_SIZE)[
        BOX_SIZE : BOX_SIZE + shape[0], BOX_SIZE : BOX_SIZE + shape[1]
    ]


def _halve(pixels: np.ndarray, whole_cells: bool) -> np.ndarray:
    def mean_of_four(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    pixels = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
    binned = mean_of_four(pixels)
    for top in range(0, 0 if whole_cells else len(binned), 64):
        if np.isnan(binned[top : top + 64].min()):
            rows = pixels[2 * top : 2 * top + 128]
            good = ~np.isnan(rows)
            with np.errstate(invalid="ignore"):
                binned[top : top + 64] = mean_of_four(np.where(good, rows, 0)) / mean_of_four(
                    good.astype("f4")
                )
    return binned


def _is_bayer(grey: np.ndarray) -> bool:
    """Whether neighbouring pixels differ more than those two apart, as under a colour filter array."""
    step = 2 * max(1, round((grey.size / 80_000) ** 0.5))
    for frame in (grey, grey.T):
        first, second, third = (frame[:: step + 1, i : frame.shape[1] - 2 + i : step] for i in range(3))
        near, far = np.abs(second - first), np.abs(third - first)
        good = np.isfinite(near + far)
        if (near > far)[good].sum() > 1.15 * (near < far)[good].sum() + 4 * np.sqrt(good.sum()):
            return True
    return False


def _cells(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    padding = (0, -len(values) % rows), (0, -values.shape[1] % columns)
    padded = np.pad(values, padding, constant_values=np.nan)
    return np.ascontiguousarray(padded.reshape(len(padded) // rows, rows, -1, columns).swapaxes(1, 2))


def _rank_mean(cells: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The mean of several quantiles in each cell: robust, and unlike a median not stuck on integers."""
    return nanquantiles(cells.reshape(*cells.shape[:2], -1), ranks).mean(axis=-1)


def _tidy(cells: np.ndarray) -> np.ndarray:
    """Fill empty cells, and replace those that a star or a trail has raised."""
    empty = np.isnan(cells)
    if empty.all():
        return np.zeros_like(cells)
    if empty.any():
        cells = cells[
            tuple(ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True))
        ]
    return cv2.medianBlur(cells, 3)
