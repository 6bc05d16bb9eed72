"""Every line in a frame that might be a trail."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from trailmask.detect._line_search import LEAST_SNR, broad_tracks, faint_tracks, starless
from trailmask.detect._network import Network
from trailmask.detect._pieces import tracks_in
from trailmask.detect._refine import line_snr, refine
from trailmask.detect._track import Candidate
from trailmask.imaging import (
    BinnedImage,
    Pyramid,
    distances_to_each,
    distances_to_edge,
    resample_line,
    sample_line,
)

SHORTEST = 14  # pixels
_UNBINNED_BELOW = 2.2e6  # small frames have thin, short trails, and time to spare
_MOST_AT_A_LEVEL = 120
_USUAL_RIVAL = 5.8
_STAR_CHAIN_SNR = 13  # about the most that chance alignments reach


class CandidateSearch:
    """The network's tracks, and its probability map at each binning. `finish` adds the line searches'.

    The main search runs in the pool meanwhile. It hardly needs Python's lock, and all work on single tracks
    holds it, so the caller loses nothing by starting on `tracks`.
    """

    def __init__(self, pyramid: Pyramid, network: Network, pool: Executor, unbinned: bool = True) -> None:
        factors = [factor for factor in _factors(pyramid) if unbinned or factor > 1]
        self.maps = {factor: network.probability(pyramid[factor].snr_image, pool) for factor in factors}
        self.tracks: list[Candidate] = []
        self.rival = _USUAL_RIVAL  # the S/N that chance lines reach
        self._shape, self._binned = pyramid.shape, pyramid[2]
        quiet = pool.submit(starless, self._binned)
        for factor, probability in self.maps.items():
            for guess in tracks_in(probability, pyramid[factor], self.tracks)[:_MOST_AT_A_LEVEL]:
                if not _is_known(guess, self.tracks) and (track := _fit_to_pixels(guess, pyramid)):
                    self.tracks += [track] if _is_plausible(track, pyramid.shape) else []
        self._starless = quiet.result()
        self.tracks = _beyond_stars(self.tracks, self._binned, self._starless)
        whole = [track for track in self.tracks if _is_whole(track, self._shape)]
        self._faint = pool.submit(faint_tracks, self._binned, self._starless, whole)

    def finish(self) -> list[Candidate]:
        broad = broad_tracks(self._binned, self.tracks)
        faint, self.rival = self._faint.result()
        self.tracks += self._new(faint)
        self.tracks += _beyond_stars(self._new(broad), self._binned, self._starless)
        return self.tracks

    def _new(self, tracks: list[Candidate]) -> list[Candidate]:
        return [one for one in tracks if _is_plausible(one, self._shape) and not _is_known(one, self.tracks)]


def _is_whole(track: Candidate, shape: tuple[int, int]) -> bool:
    """Whether the line search can add nothing to a track. A faint piece may be part of a longer trail."""
    return track.snr > (30 if track.crosses(shape) else 2 * np.sqrt(track.length))


def _beyond_stars(tracks: list[Candidate], level: BinnedImage, without_stars: np.ndarray) -> list[Candidate]:
    """The tracks, less the long, weak lines that are only stars which happen to line up."""
    kept = []
    for track in tracks:
        if track.snr <= _STAR_CHAIN_SNR and track.length >= 150:
            snr = line_snr(without_stars, level.from_frame(track.points), track.fwhm_at(level.factor))
            if snr < 0.85 * LEAST_SNR:
                continue
            track = replace(track, starless_snr=snr)
        kept.append(track)
    return kept


def _fit_to_pixels(guess: Candidate, pyramid: Pyramid) -> Candidate | None:
    level = pyramid[guess.factor]
    track = refine(guess, level, level.snr_image, slack=2.5, keep_ends=True)
    if track is not None and guess.factor > 2 and track.fwhm < 2.5 * guess.factor:
        level = pyramid[2]
        track = refine(
            replace(track, factor=2), level, level.snr_image, slack=guess.factor / 2, keep_ends=True
        )
    return track


def _factors(pyramid: Pyramid) -> list[int]:
    """The binnings to search: 2 for most trails, 1 in small frames, and a coarse one for wide trails."""
    rows, columns = pyramid.shape
    side = min(rows, columns)
    unbinned = [1] if rows * columns < _UNBINNED_BELOW and not pyramid.is_bayer else []
    return unbinned + [2] + ([8] if side >= 320 else [4] if side >= 64 else [])


def _is_plausible(track: Candidate, shape: tuple[int, int]) -> bool:
    """Whether a track is a line at all, and has sky on both sides somewhere."""
    probes = resample_line(track.points, track.length / 4)
    to_edge = distances_to_edge(probes, shape).max()
    return (
        track.length >= max(SHORTEST, 2.8 * track.fwhm)
        and track.snr >= LEAST_SNR
        and to_edge > track.fwhm / 2 + 1
    )


def _is_known(track: Candidate, known: list[Candidate]) -> bool:
    """Whether one of the known tracks, not much narrower, already follows all of this one."""
    alike = [
        other
        for other in known
        if track.span < 2.5 * other.fwhm + 3 * track.factor and other.length > 0.8 * track.length
    ]
    reaches = np.maximum(1.0 + 1.5 * track.factor, [other.fwhm / 2 for other in alike])
    near = distances_to_each(sample_line(track.points), [other.points for other in alike]) <= reaches[:, None]
    return bool((near.mean(axis=1) > 0.9).any())
