"""What the verifier is shown of a candidate: three straightened views, and some numbers."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from trailmask._geometry import distances_to_edge, inside, normals_of, points_at, resample
from trailmask._statistics import median, quantiles, scatter, zeroed
from trailmask.detect._candidates import Candidates
from trailmask.detect._network import STRIDE
from trailmask.detect._prepare import Pyramid
from trailmask.detect._track import Track, straighten

ALONG, ACROSS, CHANNELS, VIEWS, NUMBERS = 96, 32, 4, 3, 29
_TRIMMED, _EQUAL = np.linspace(0.1, 0.8, 8), np.full(8, 1 / 8, np.float32)
_SOURCE_SIGNIFICANCE = 4.0
_NEIGHBOURHOOD = 320  # pixels of the finest level searched


class Viewer:
    """Describes the candidates of one frame."""

    def __init__(self, pyramid: Pyramid, candidates: Candidates) -> None:
        self._pyramid, self._candidates = pyramid, candidates
        self._level = pyramid[min(candidates.maps)]

    @cached_property
    def _sources(self) -> np.ndarray:
        """Every other pixel that stands out, as (x, y), from the first row down."""
        above = self._level.significance[::2, ::2] > _SOURCE_SIGNIFICANCE
        return 2.0 * np.array(divmod(np.flatnonzero(above), above.shape[1]))[::-1].T

    def describe(self, track: Track) -> tuple[np.ndarray, np.ndarray]:
        """The views as (view, along, across, channel), and the numbers."""
        length, step = track.length, max(0.7, track.fwhm / 2.6)
        whole = max(1.3 * length + 10 * step, ALONG * step / 2)
        around = max(2 * length, 2 * ALONG * step)
        views = [
            self._view(track, whole, step),
            self._view(track, around, float(np.clip(around / ALONG, 3.5 * step, 7 * step))),
            self._view(track, 1.8 * ALONG * step, 1.3 * step),
        ]
        numbers = [
            *self._shape(track),
            *self._confidence(track),
            *self._neighbours(track),
            *self._odds(track),
        ]
        return np.stack(views), np.array(numbers, np.float32)

    def _view(self, track: Track, extent: float, step: float) -> np.ndarray:
        """The pixels before any sky is taken off, since that turns every sharp edge into a ridge."""
        level = self._pyramid.level_for(step * 1.1)
        depth = max(1, round(extent / ALONG / level.factor))
        depth = min(depth, max(3, round(depth * (50 / track.snr) ** 2)))  # a bright trail needs fewer pixels
        along = track.length / 2 + extent * ((np.arange(ALONG * depth) + 0.5) / (ALONG * depth) - 0.5)
        across = (np.arange(ACROSS) - (ACROSS - 1) / 2) * step
        strip = straighten(
            level.pixels, level.from_frame(track.points), along / level.factor, across / level.factor
        )
        noise = median(self._level.noise_at(resample(track.points, track.length / 8)))
        strip = (strip - median(strip[:: 1 + depth].ravel())) / noise
        cells = strip.reshape(ALONG, depth, ACROSS)
        count = (cells == cells).sum(axis=1, dtype=np.float32)
        mean = zeroed(cells).sum(axis=1) / np.where(count, count, np.nan)
        # Trimming removes the stars from the cells of a long trail.
        trimmed = quantiles(cells.swapaxes(1, 2), _TRIMMED) @ _EQUAL if depth > 2 else mean
        sky = median(trimmed)[:, None]
        spread = max(
            scatter(trimmed[3:] - sky[3:] - trimmed[:-3] + sky[:-3]) / np.sqrt(2), 0.3 / np.sqrt(depth)
        )
        ridge = zeroed(mean - sky)
        on_track = np.abs(along[depth // 2 :: depth] - track.length / 2) <= track.length / 2 + extent / ALONG
        top = quantiles(ridge[on_track, ACROSS // 2 - 1 : ACROSS // 2 + 1].ravel(), np.array([0.88]))[0]
        channels = [
            np.arcsinh(mean / (3 * spread)) / 2,
            np.arcsinh((trimmed - sky) / (1.5 * spread)),
            np.clip(ridge / max(top, 2 * spread), -1, 2.5) * 1.5,
            np.where(count > depth / 2, on_track[:, None] * 0.5, -1.0),
        ]
        return zeroed(np.stack(channels, axis=-1, dtype=np.float32)).clip(-7.9, 7.9)

    def _shape(self, track: Track) -> list[float]:
        length = track.length
        extent = np.ptp(track.points, axis=0)
        probes = resample(track.points, length / 8)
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
            np.log(min(float(median(to_edge)), 80) + 1) / 2 - 1,
        ]

    def _confidence(self, track: Track) -> list[float]:
        """The network's answer on the track, at the fine binnings and the coarsest, and beside it."""
        probes = resample(track.points, track.length / 60)
        sides = np.array([0, -12, -8, -5, -3, 3, 5, 8, 12]) * (track.fwhm + 4)
        places = probes + sides[:, None, None] * normals_of(probes)
        scores = {}
        for factor, probability in self._candidates.maps.items():
            grid = ((places + 0.5) / (factor * STRIDE) - 0.5).astype(np.float32)
            values = cv2.remap(probability, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            scores[factor] = [
                values[0].mean(),
                *quantiles(values[0], np.array([0.2, 0.9])),
                values[1:].mean(),
            ]
        fine = np.mean([score for factor, score in scores.items() if factor <= 2], axis=0)
        return [*(np.log((fine + 0.01) / (1.01 - fine)) / 2), 2 * scores[max(scores)][0]]

    def _odds(self, track: Track) -> list[float]:
        """How a weak line compares with those that chance makes in this frame."""
        rival = self._candidates.rival
        if track.starless_snr is None:
            return [0, 0, 0, min(rival - 5.5, 3)]
        snr = track.starless_snr
        return [1, np.clip(snr - 7, -3, 4), np.clip(snr - rival, -3, 6) / 2, min(rival - 5.5, 3)]

    def _neighbours(self, track: Track) -> list[float]:
        """How far the frame's other sources reach along the track's direction and across it.

        That gives away trailed stars, and cosmic rays that are sharper than any star.
        """
        level = self._level
        start, stop = level.from_frame(track.points[[0, -1]])
        length, fwhm = float(np.hypot(*(stop - start))) + 1e-6, track.fwhm / level.factor
        tangent = (stop - start) / length
        normal = tangent[::-1] * [-1, 1]
        middle = (start + stop) / 2
        corner = np.maximum(middle - _NEIGHBOURHOOD, 0)
        sources = self._sources[
            slice(*np.searchsorted(self._sources[:, 1], [corner[1], corner[1] + 2 * _NEIGHBOURHOOD]))
        ]
        sources = sources[(sources[:, 0] >= corner[0]) & (sources[:, 0] < corner[0] + 2 * _NEIGHBOURHOOD)]
        sources = sources[np.abs((sources - middle) @ normal) > 3 * fwhm + 2]
        nearest = sources[np.argsort(np.hypot(*(sources - middle).T))[:400]]
        if len(nearest) < 10:
            return [0.0] * 11
        lags = np.array([0, fwhm / 2, fwhm, 2.5 * fwhm, length / 4, length / 2])
        shifts = np.concatenate([lags[:, None] * tangent, lags[1:, None] * normal])
        places = (nearest + shifts[:, None]).astype(np.float32)
        values = cv2.remap(level.significance, places, None, cv2.INTER_LINEAR)
        alike = (values > values[0] / 2).sum(axis=1) / np.maximum(
            inside(places, level.pixels.shape).sum(axis=1), 1
        )
        return [1.0, *(3 * alike[1:])]
