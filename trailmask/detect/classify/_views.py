"""What the verifier is shown of a candidate: three straightened views, and some numbers."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from trailmask.detect.fit import Candidate
from trailmask.detect.propose import STRIDE, CandidateSearch
from trailmask.imaging import (
    Pyramid,
    distances_to_edge,
    extract_strip,
    is_inside,
    line_normals,
    nan_to_zero,
    nanmedian,
    nanquantiles,
    points_at,
    resample_line,
    robust_std,
)

ALONG, ACROSS, CHANNELS, VIEWS, NUMBERS = 96, 32, 4, 3, 29
_TRIMMED, _EQUAL = np.linspace(0.1, 0.8, 8), np.full(8, 1 / 8, np.float32)
_SOURCE_SIGNIFICANCE = 4.0
_NEIGHBOURHOOD = 320  # pixels of the finest level searched


class _Cells(NamedTuple):
    """One view, in units of the noise. Trimming removes the stars from the cells of a long trail."""

    mean: np.ndarray
    trimmed: np.ndarray
    filled: np.ndarray
    on_track: np.ndarray
    depth: int


class Viewer:
    """Describes the candidates of one frame."""

    def __init__(self, pyramid: Pyramid, candidates: CandidateSearch) -> None:
        self._pyramid, self._candidates = pyramid, candidates
        self._level = pyramid[min(candidates.maps)]

    @cached_property
    def _sources(self) -> np.ndarray:
        """Whether every other pixel stands out."""
        return self._level.snr_image[::2, ::2] > _SOURCE_SIGNIFICANCE

    def describe(self, track: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """The views as (view, along, across, channel), and the numbers."""
        length, step = track.length, max(0.7, track.fwhm / 2.6)
        whole = max(1.3 * length + 10 * step, ALONG * step / 2)
        around = max(2 * length, 2 * ALONG * step)
        extents = [whole, around, 1.8 * ALONG * step]
        steps = [step, min(max(around / ALONG, 3.5 * step), 7 * step), 1.3 * step]
        probes = resample_line(track.points, length / 8)
        noise = float(nanmedian(self._level.rms_at(probes)))
        cells = [self._cells(track, noise, extent, step) for extent, step in zip(extents, steps)]
        numbers = [
            *self._shape(track, probes),
            *self._confidence(track),
            *self._neighbours(track),
            *self._odds(track),
        ]
        return _channels(cells), np.array(numbers, np.float32)

    def _cells(self, track: Candidate, noise: float, extent: float, step: float) -> _Cells:
        """The pixels before any sky is taken off, since that turns every sharp edge into a ridge."""
        level = self._pyramid.level_for(step * 1.1)
        depth = max(1, round(extent / ALONG / level.factor))
        # A bright trail needs fewer pixels.
        depth = min(depth, max(3, round(depth / max((track.snr / 50) ** 2, track.stride * (track.snr > 30)))))
        along = extent * ((np.arange(ALONG * depth) + 0.5) / (ALONG * depth) - 0.5)
        on_track = np.abs(along[depth // 2 :: depth]) <= track.length / 2 + extent / ALONG
        along, across = along + track.length / 2, (np.arange(ACROSS) - (ACROSS - 1) / 2) * step
        strip = extract_strip(
            level.pixels, level.from_frame(track.points), along / level.factor, across / level.factor
        )
        strip = (strip - nanmedian(strip[:: 1 + depth].ravel())) / noise
        cells = strip.reshape(ALONG, depth, ACROSS)
        count = (cells == cells).sum(axis=1, dtype=np.float32)
        mean = nan_to_zero(cells).sum(axis=1) / np.where(count, count, np.nan)
        return _Cells(mean, _trimmed_mean(cells) if depth > 2 else mean, count > depth / 2, on_track, depth)

    def _shape(self, track: Candidate, probes: np.ndarray) -> list[float]:
        length = track.length
        extent = np.ptp(track.points, axis=0)
        to_edge = np.maximum(distances_to_edge(probes, self._pyramid.shape), 0)
        bow = np.hypot(
            *(points_at(track.points, np.array([length / 2]))[0] - track.points[[0, -1]].mean(axis=0))
        )
        return [
            np.log(min(length, 1000) / 100),
            np.log(min(track.fwhm, 40) / 3),
            np.log(np.clip(track.snr, 2, 300) / 15),
            np.clip(track.snr - 7, -3, 3) / 2,
            np.log(min(extent.min(), 20) + 0.3) / 2,
            min(extent.min() / extent.max(), 0.1) * 10,
            np.log(bow / length + 0.003) / 2 + 2,
            (to_edge[[0, -1]] < 3 + 1.5 * track.factor).sum() - 1,
            np.log(min(float(nanmedian(to_edge)), 80) + 1) / 2 - 1,
        ]

    def _confidence(self, track: Candidate) -> list[float]:
        """The network's answer on the track, at the fine binnings and the coarsest, and beside it."""
        probes = resample_line(track.points, track.length / 60)
        sides = np.array([0, -12, -8, -5, -3, 3, 5, 8, 12]) * (track.fwhm + 4)
        places = probes + sides[:, None, None] * line_normals(probes)
        scores = {}
        for factor, probability in self._candidates.maps.items():
            grid = ((places + 0.5) / (factor * STRIDE) - 0.5).astype(np.float32)
            values = cv2.remap(probability, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            scores[factor] = [
                values[0].mean(),
                *nanquantiles(values[0], np.array([0.2, 0.9])),
                values[1:].mean(),
            ]
        fine = np.mean([score for factor, score in scores.items() if factor <= 2], axis=0)
        return [*(np.log((fine + 0.01) / (1.01 - fine)) / 2), 2 * scores[max(scores)][0]]

    def _odds(self, track: Candidate) -> list[float]:
        """How a weak line compares with those that chance makes in this frame."""
        rival = self._candidates.chance_snr
        if track.starless_snr is None:
            return [0, 0, 0, min(rival - 5.5, 3)]
        snr = track.starless_snr
        return [1, np.clip(snr - 7, -3, 4), np.clip(snr - rival, -3, 6) / 2, min(rival - 5.5, 3)]

    def _neighbours(self, track: Candidate) -> list[float]:
        """How far the frame's other sources reach along the track's direction and across it.

        That gives away trailed stars, and cosmic rays that are sharper than any star.
        """
        level = self._level
        start, stop = level.from_frame(track.points[[0, -1]])
        length, fwhm = float(np.hypot(*(stop - start))) + 1e-6, track.fwhm / level.factor
        tangent = (stop - start) / length
        normal = tangent[::-1] * [-1, 1]
        middle = (start + stop) / 2
        left, top = np.ceil(np.maximum(middle - _NEIGHBOURHOOD, 0) / 2).astype(int)
        window = self._sources[top : top + _NEIGHBOURHOOD, left : left + _NEIGHBOURHOOD]
        if (found := cv2.findNonZero(window.view(np.uint8))) is None:
            return [0.0] * 11
        columns, rows = found.reshape(-1, 2).T
        x, y = 2 * (columns + left) - middle[0], 2 * (rows + top) - middle[1]
        apart = np.flatnonzero(np.abs(x * normal[0] + y * normal[1]) > 3 * fwhm + 2)
        if len(apart) < 10:
            return [0.0] * 11
        chosen = apart[np.argpartition((x * x + y * y)[apart], min(len(apart), 400) - 1)[:400]]
        nearest = np.column_stack([x[chosen], y[chosen]]) + middle
        lags = np.array([0, fwhm / 2, fwhm, 2.5 * fwhm, length / 4, length / 2])
        shifts = np.concatenate([lags[:, None] * tangent, lags[1:, None] * normal])
        places = (nearest + shifts[:, None]).astype(np.float32)
        values = cv2.remap(level.snr_image, places, None, cv2.INTER_LINEAR)
        alike = (values > values[0] / 2).sum(axis=1) / np.maximum(
            is_inside(places, level.pixels.shape).sum(axis=1), 1
        )
        return [1.0, *(3 * alike[1:])]


def _channels(views: list[_Cells]) -> np.ndarray:
    mean, trimmed, filled, on_track, depth = map(np.array, zip(*views))
    sky = nanmedian(trimmed)[..., None]
    ridge, trimmed = nan_to_zero(mean - sky), trimmed - sky
    spread = np.maximum(
        [*map(robust_std, trimmed[:, 3:] - trimmed[:, :-3])] / np.sqrt(2), 0.3 / np.sqrt(depth)
    )
    core = np.where(on_track[..., None], ridge[..., ACROSS // 2 - 1 : ACROSS // 2 + 1], np.nan)
    top = np.maximum(nanquantiles(core.reshape(VIEWS, -1), np.array([0.88]))[:, 0], 2 * spread)
    spread, top = (values.astype(np.float32)[:, None, None] for values in (spread, top))
    channels = [
        np.arcsinh(nan_to_zero(mean) / (3 * spread)) / 2,
        np.arcsinh(nan_to_zero(trimmed) / (1.5 * spread)),
        (ridge / top).clip(-1, 2.5) * 1.5,
        np.where(filled, on_track[..., None] * np.float32(0.5), -1),
    ]
    return np.stack(channels, axis=-1).clip(-7.9, 7.9)


def _trimmed_mean(cells: np.ndarray) -> np.ndarray:
    """Along the middle axis."""
    if cells.shape[1] > 3:
        return nanquantiles(cells.swapaxes(1, 2), _TRIMMED) @ _EQUAL
    # The usual case, with the same weights. Sorting each three values would take ten times as long.
    low, high = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
    trimmed = (3 * cells.sum(axis=1) - high) / 8
    return np.where(trimmed == trimmed, trimmed, (low + high) / 2)
