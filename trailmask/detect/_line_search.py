"""Search for trails too faint to see in any one place, by summing along lines."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from trailmask._geometry import length_of
from trailmask.detect._prepare import Level
from trailmask.detect._radon import line_sums
from trailmask.detect._refine import refine
from trailmask.detect._track import Track, scatter, straighten

LEAST_SNR = 6.0  # noise alone reaches this about once in a large frame
_PROPOSAL_SNR = 4.4
_LONGEST_SIDE = 2560  # a larger image is binned further before the transform
_SHORTEST_BLOCK = 64
_CLIP = 3.0
_POOL = 8
_MOST_PEAKS, _MOST_TRACKS = 150, 14

Peak = tuple[float, np.ndarray]  # a line's S/N and its ends


def starless(level: Level) -> np.ndarray:
    """A level's significance, clipped, with sources and the pattern of rows and columns set to 0."""
    image = np.clip(level.significance, -_CLIP, _CLIP)
    smooth = cv2.GaussianBlur(level.significance, (3, 3), 0)
    limit = 4.5 * max(scatter(smooth[:: 1 + len(smooth) // 100, :: 1 + smooth.shape[1] // 100]), 0.375)
    sources = cv2.dilate(cv2.inRange(smooth, -limit, limit) ^ 255, np.ones((3, 3), np.uint8))
    sky = ((sources == 0) & (image != 0)).view(np.uint8)
    image = cv2.copyTo(image, sky)

    # The mean of the sky pixels alone, so that the holes left by stars show no step.
    coarse = tuple(max(1, size // 4) for size in image.shape[::-1])
    sums, shares = (
        cv2.blur(cv2.resize(values[: 4 * coarse[1], : 4 * coarse[0]], coarse, interpolation=cv2.INTER_AREA), (9, 9))
        for values in (image, sky * np.uint8(255))
    )
    image -= cv2.resize(sums * 255 / np.maximum(shares, 25), image.shape[::-1], dst=smooth)
    image = cv2.copyTo(image, sky)
    if min(image.shape) >= 2 * _SHORTEST_BLOCK:
        for axis in (0, 1):
            count = cv2.reduce(sky, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32F)
            image -= image.sum(axis, keepdims=True) / np.maximum(count, 1)
        image = cv2.copyTo(image, sky)
    return image


def faint_tracks(level: Level, image: np.ndarray, known: list[Track], patience: int, pool: Executor) -> list[Track]:
    """The faint lines in a level's `starless` image, which is left with them and `known` erased.

    The search ends after `patience` lines have come to nothing.
    """
    for track in known:
        _erase(image, level, track)
    shrink = 1
    while max(image.shape) > _LONGEST_SIDE * shrink:
        shrink *= 2
    rows, columns = (size // shrink for size in image.shape)
    if min(rows, columns) < _SHORTEST_BLOCK / 2:
        return []
    coarse = cv2.resize(image[: rows * shrink, : columns * shrink], (columns, rows), interpolation=cv2.INTER_AREA)

    tracks: list[Track] = []
    peaks = [(snr, (line + 0.5) * shrink - 0.5) for snr, line in _best_lines(coarse, pool, sharp=shrink > 1)]
    for tries, (snr, line) in enumerate(_unexplained(peaks, image, image.copy())):
        failures = tries - len(tracks)
        if tries == _MOST_TRACKS or (failures >= patience and snr < LEAST_SNR):
            break
        guess = Track(level.to_frame(line), 2.0 * level.factor, level.factor)
        track = refine(guess, level, image, slack=2.0 + shrink, keep_ends=False)
        if track is not None and track.snr >= LEAST_SNR and track.length > 20 * track.fwhm:
            tracks.append(track)
            _erase(image, level, track)
        elif track is not None:
            _erase(image, level, replace(guess, fwhm=level.factor / 2))
    return tracks


def _unexplained(peaks: list[Peak], image: np.ndarray, original: np.ndarray) -> Iterator[Peak]:
    """Skip the lines that owe their light to a track which has been erased meanwhile."""

    for snr, line in peaks:
        along, across = np.arange(length_of(line)), np.array([-0.7, 0.7])
        now, before = (np.nansum(straighten(pixels, line, along, across)) for pixels in (image, original))
        if now > 0.8 * before:
            yield snr, line


def _erase(image: np.ndarray, level: Level, track: Track) -> None:
    points = np.rint(level.from_frame(track.points)).astype(np.int32)
    cv2.polylines(image, [points], False, 0, round((2 if track.snr < 60 else 5) * track.fwhm / level.factor) + 1)


def _best_lines(image: np.ndarray, pool: Executor, sharp: bool) -> list[Peak]:
    """The lines with the highest sums, highest first."""
    image = cv2.GaussianBlur(image, (3, 3), 0.5 if sharp else 0.7)
    noise = float(image[::4, ::4].std())
    if noise == 0:
        return []
    # 16-bit sums are twice as fast as floats, and at this scale can't overflow.
    top = min(127, 32767 // max(image.shape))
    counts = np.rint(np.clip(image * (top / (_CLIP * noise)), -top, top)).astype(np.int16)

    def search(turn: tuple[bool, bool]) -> list[Peak]:
        transposed, mirrored = turn
        view = cv2.transpose(counts) if transposed else counts
        peaks = _peaks(view[:, ::-1] if mirrored else view)
        for _, line in peaks:
            if mirrored:
                line[:, 0] = view.shape[1] - 1 - line[:, 0]
        return [(snr, line[:, ::-1] if transposed else line) for snr, line in peaks]

    peaks = [peak for found in pool.map(search, product((False, True), repeat=2)) for peak in found]
    peaks.sort(key=lambda peak: -peak[0])
    return peaks[:_MOST_PEAKS]


def _peaks(image: np.ndarray) -> list[Peak]:
    """The S/N and ends of the best lines that run down and to the right, at 45° or steeper."""
    rows, columns = image.shape
    peaks = []
    for sums in line_sums(image):
        blocks, n, width = sums.shape
        if n < min(_SHORTEST_BLOCK, rows):
            continue
        # Noise is measured on the sums themselves, since resampling ties neighbouring pixels.
        drifts = max(2, min(n, columns // 2))
        whole = sums[: max(1, rows // n), drifts // 4 : drifts : max(1, drifts // 12), n : width - drifts : 5]
        row_noise = scatter(whole.ravel()[:: 1 + whole.size // 4000].astype(np.float32)) / np.sqrt(min(n, rows))
        if row_noise == 0:
            continue
        pooled = sums.reshape(-1, _POOL, width).max(axis=1)
        floor = 0.75 * _PROPOSAL_SNR * row_noise * np.sqrt(min(n, rows))
        highest = np.flatnonzero((pooled == cv2.dilate(pooled, np.ones((5, 17), np.uint8))) & (pooled > floor))
        group, start = np.divmod(highest, width)
        best = sums.reshape(-1, _POOL, width)[group, :, start].argmax(axis=1)
        block, drift = np.divmod(group * _POOL + best, n)

        slope, x = np.maximum(drift, 1e-3) / (n - 1), start - n
        first = np.maximum(0, -x / slope)
        last = np.minimum(np.minimum(n, rows - block * n) - 1, (columns - 1 - x) / slope)
        snr = pooled.ravel()[highest] / (row_noise * np.sqrt(np.maximum(last - first, n / 4)))
        # There are more short lines than long ones, so noise reaches higher in them.
        snr -= 0.05 * np.log2(blocks)
        for i in np.argsort(-snr)[: _MOST_PEAKS // 6]:
            if snr[i] >= _PROPOSAL_SNR and last[i] - first[i] >= 16:
                steps = np.array([first[i], last[i]])
                peaks.append((snr[i], np.column_stack([x[i] + slope[i] * steps, block[i] * n + steps])))
    return peaks
