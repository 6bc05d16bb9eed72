"""Search for trails too faint to see in any one place, by summing along lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import cv2
import numpy as np

from trailmask.detect._refine import refine
from trailmask.detect._track import Candidate
from trailmask.imaging import (
    BinnedImage,
    bin_strip,
    distances_to_each,
    extract_strip,
    line_length,
    line_sums,
    nanmedian,
    robust_std,
    sample_line,
    strip_offsets,
)

LEAST_SNR = 6.5  # noise alone reaches this in about one frame in ten
_PROPOSAL_SNR = 4.4
_LONGEST_SIDE = 2560  # a larger image is binned further before the transform
_SHORTEST_BLOCK = 64
_CLIP = 3.0
_BAD_ROW = 5.0
_POOL = 8
_SHADOW = 27  # how far the sky of `starless` feels a trail, in the pixels of its level
_MOST_PEAKS, _MOST_TRACKS = 150, 14

Peak = tuple[float, np.ndarray]  # a line's S/N and its ends


def starless(level: BinnedImage) -> np.ndarray:
    """A level's significance, clipped, with sources and the pattern of rows and columns set to 0."""
    # Vignetting and nebulae change too fast for the sky mesh, and would pass for sources.
    glow = cv2.medianBlur(_binned(level.snr_image, 4), 5)
    image = cv2.resize(glow - glow.clip(-0.3, 0.3), level.pixels.shape[::-1])
    np.subtract(level.snr_image, image, out=image)
    smooth = cv2.GaussianBlur(image, (3, 3), 0)
    np.clip(image, -_CLIP, _CLIP, out=image)
    limit = 4.5 * max(robust_std(smooth[:: 1 + len(smooth) // 100, :: 1 + smooth.shape[1] // 100]), 0.375)
    sky = cv2.erode(cv2.inRange(smooth, -limit, limit), np.ones((3, 3), np.uint8))
    sky &= (level.snr_image != 0).view(np.uint8)
    cv2.multiply(image, sky, dst=image, dtype=cv2.CV_32F)

    # The mean of the sky pixels alone, so that the holes left by stars show no step.
    sums, shares = (cv2.blur(_binned(values, 4), (9, 9)) for values in (image, sky * np.uint8(255)))
    image -= cv2.resize(sums * 255 / np.maximum(shares, 25), image.shape[::-1], dst=smooth)
    cv2.multiply(image, sky, dst=image, dtype=cv2.CV_32F)
    if min(image.shape) >= 2 * _SHORTEST_BLOCK:
        runs = image[:: 1 + len(image) // 100, : image.shape[1] // 16 * 16].reshape(-1, 16).sum(axis=1)
        noise = float(runs.std()) / 4
        for axis in (0, 1):
            count = cv2.reduce(sky, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32F)
            image -= _pattern(image.sum(axis, keepdims=True), np.maximum(count, 1), noise)
        cv2.multiply(image, sky, dst=image, dtype=cv2.CV_32F)
    return image


def _pattern(sums: np.ndarray, counts: np.ndarray, noise: float) -> np.ndarray:
    """The part of each row's mean that isn't chance. Taking off all of it would erase shallow trails."""
    excess = sums / np.sqrt(counts) / max(noise, 1e-6)
    chance = min(1, 1.15 / max(robust_std(excess.ravel()), 1e-6) ** 2)
    return sums / counts * np.where(np.abs(excess) > _BAD_ROW, 1, 1 - chance)


def faint_tracks(
    level: BinnedImage, image: np.ndarray, known: list[Candidate]
) -> tuple[list[Candidate], float]:
    """The faint lines in a level's `starless` image, which is left with them and `known` erased.

    With them comes the S/N of the best line that came to nothing, which says how far to trust the noise.
    """
    for track in known:
        _erase(image, level, track)
    shrink = _shrink_for(image.shape, _LONGEST_SIDE)
    peaks = _apart_from(known, _best_lines(_binned(image, shrink), shrink), level)
    guess = Candidate(np.empty((0, 2)), 2.0 * level.factor, level.factor)
    tracks, rival = _follow(peaks, level, image, image, guess, shrink, 4)
    tracks = [track for track in tracks if not _is_shadows_edge(track, known, level)]
    return [replace(track, starless_snr=track.snr) for track in tracks], rival


def _is_shadows_edge(track: Candidate, known: list[Candidate], level: BinnedImage) -> bool:
    """`starless` takes a bright trail's wings for sky. That leaves a trough, whose rim passes for a line."""
    distances = distances_to_each(sample_line(track.points), [one.points for one in known])
    if not ((distances < _SHADOW * level.factor).mean(axis=1) > 0.5).any():
        return False
    line = level.from_frame(track.points)
    strip = extract_strip(level.snr_image, line, np.arange(line_length(line)), strip_offsets(2 * _SHADOW, 2))
    profile = bin_strip(strip.clip(-2, 2), 1)[0]
    return bool(profile[_SHADOW] < nanmedian(profile) + 2.5 * robust_std(profile))


def broad_tracks(level: BinnedImage, known: list[Candidate]) -> list[Candidate]:
    """Long lines that are wide, or so bright that `starless` removes them and only the network sees them."""
    image = np.clip(level.snr_image, -2, 2)
    for track in known:
        _erase(image, level, track)
    shrink = max(2, min(4, min(image.shape) // 64), _shrink_for(image.shape, _LONGEST_SIDE // 3))
    coarse = _binned(image, shrink)
    peaks = _apart_from(known, _best_lines(coarse - cv2.blur(coarse, (13, 13)), shrink), level)
    guess = Candidate(np.empty((0, 2)), 4.0 * level.factor, level.factor)
    return _follow(peaks, level, image, level.snr_image, guess, shrink, 1)[0]


def _apart_from(known: list[Candidate], peaks: list[Peak], level: BinnedImage) -> list[Peak]:
    """Without the lines that are only the wings of erased tracks."""
    if not known or not peaks:
        return peaks
    probes = np.array([line for _, line in peaks]).swapaxes(1, 2) @ [[0.95, 0.5, 0.05], [0.05, 0.5, 0.95]]
    distances = distances_to_each(
        level.to_frame(probes.swapaxes(1, 2).reshape(-1, 2)), [one.points for one in known]
    )
    reaches = np.array([_erased_width(track) / 2 + 5 * level.factor for track in known])
    beside = (distances < reaches[:, None]).reshape(len(known), -1, 3).all(axis=2).any(axis=0)
    return [peak for peak, is_wing in zip(peaks, np.ravel(beside)) if not is_wing]


def _shrink_for(shape: tuple[int, ...], longest: int) -> int:
    return 2 ** max(0, int(np.ceil(np.log2(max(shape) / longest))))


def _binned(image: np.ndarray, factor: int) -> np.ndarray:
    rows, columns = (max(1, size // factor) for size in image.shape)
    return cv2.resize(
        image[: rows * factor, : columns * factor], (columns, rows), interpolation=cv2.INTER_AREA
    )


def _follow(
    peaks: list[Peak],
    level: BinnedImage,
    searched: np.ndarray,
    image: np.ndarray,
    blank: Candidate,
    slack: float,
    patience: int,
) -> tuple[list[Candidate], float]:
    """Fit the peaks to `image`, erasing each from `searched`, until `patience` have come to nothing."""
    tracks: list[Candidate] = []
    rival = _PROPOSAL_SNR
    side = 0.7 * min(image.shape) * level.factor
    for tries, (snr, line) in enumerate(_unexplained(peaks, searched)):
        if tries == _MOST_TRACKS or tries - len(tracks) >= patience + 4 * (snr > LEAST_SNR + 0.5):
            break
        guess = replace(blank, points=level.to_frame(line))
        track = refine(guess, level, image, slack=2.0 + slack, keep_ends=False)
        if track is not None and track.snr >= LEAST_SNR and track.length > min(8 * track.fwhm + 30, side):
            tracks.append(track)
            _erase(searched, level, track)
        else:
            _erase(searched, level, replace(guess, fwhm=guess.fwhm / 4))
            rival = max(rival, snr)
    return tracks, rival


def _unexplained(peaks: list[Peak], image: np.ndarray) -> Iterator[Peak]:
    """Skip the lines that owe their light to a track which has been erased meanwhile."""

    def light(line: np.ndarray) -> float:
        along = np.arange(0, line_length(line), 1 + line_length(line) // 1000)
        return float(np.nansum(extract_strip(image, line, along, np.array([-0.7, 0.7]))))

    # Few of the weak ones are ever tried.
    peaks = [peak for rank, peak in enumerate(peaks) if rank < 12 or peak[0] >= LEAST_SNR - 1.3]
    for (snr, line), before in zip(peaks, [light(line) for _, line in peaks]):
        if light(line) > 0.8 * before:
            yield snr, line


def _erase(image: np.ndarray, level: BinnedImage, track: Candidate) -> None:
    points = np.rint(level.from_frame(track.points)).astype(np.int32)
    cv2.polylines(image, [points], False, 0, round(_erased_width(track) / level.factor) + 1)


def _erased_width(track: Candidate) -> float:
    return (2 if track.snr < 60 else 5) * track.fwhm


def _best_lines(image: np.ndarray, shrink: int) -> list[Peak]:
    """The lines with the highest sums, highest first, as they lie before binning by `shrink`."""
    if min(image.shape) < _SHORTEST_BLOCK / 4:
        return []
    image = cv2.GaussianBlur(image, (3, 3), 0.7 if shrink == 1 else 0.5)
    noise = float(image[::4, ::4].std())
    if noise == 0:
        return []
    # 16-bit sums are twice as fast as floats, and at this scale can't overflow.
    top = min(127, 32767 // max(image.shape))
    counts = np.rint(np.clip(image * (top / (_CLIP * noise)), -top, top)).astype(np.int16)

    def search(turn: tuple[bool, ...]) -> list[Peak]:
        transposed, mirrored = turn
        view = cv2.transpose(counts) if transposed else counts
        peaks = _peaks(view[:, ::-1] if mirrored else view)
        for _, line in peaks:
            if mirrored:
                line[:, 0] = view.shape[1] - 1 - line[:, 0]
        return [(snr, line[:, ::-1] if transposed else line) for snr, line in peaks]

    peaks = [peak for found in map(search, product((False, True), repeat=2)) for peak in found]
    peaks.sort(key=lambda peak: -peak[0])
    return [(snr, (line + 0.5) * shrink - 0.5) for snr, line in peaks[:_MOST_PEAKS]]


def _peaks(image: np.ndarray) -> list[Peak]:
    """The S/N and ends of the best lines that run down and to the right, at 45° or steeper."""
    rows, columns = image.shape
    peaks = []
    # One more doubling for the last few rows would cost much time and memory, and gain little.
    for sums in islice(line_sums(image), int(np.ceil(np.log2(0.8 * rows)))):
        blocks, n, width = sums.shape
        if n < min(_SHORTEST_BLOCK, rows):
            continue
        # Noise is measured on the sums themselves, since resampling ties neighbouring pixels.
        drifts = max(2, min(n, columns // 2))
        whole = sums[: max(1, rows // n), drifts // 4 : drifts : max(1, drifts // 12), n : width - drifts : 5]
        row_noise = robust_std(whole.ravel()[:: 1 + whole.size // 4000].astype(np.float32)) / np.sqrt(
            min(n, rows)
        )
        if row_noise == 0:
            continue
        pooled = sums.reshape(-1, _POOL, width).max(axis=1)
        floor = 0.75 * _PROPOSAL_SNR * row_noise * np.sqrt(min(n, rows))
        highest = np.flatnonzero(
            (pooled == cv2.dilate(pooled, np.ones((5, 17), np.uint8))) & (pooled > floor)
        )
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
