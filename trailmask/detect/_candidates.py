"""Every line in a frame that might be a trail."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from trailmask._geometry import distances_to_edge, resample, share_near
from trailmask.detect._line_search import LEAST_SNR, broad_tracks, faint_tracks, starless
from trailmask.detect._network import Network
from trailmask.detect._pieces import tracks_in
from trailmask.detect._prepare import Level, Pyramid
from trailmask.detect._refine import line_snr, refine
from trailmask.detect._track import Track

SHORTEST = 14  # pixels
_UNBINNED_BELOW = 2.2e6  # small frames have thin, short trails, and time to spare
_MOST_AT_A_LEVEL = 120
_STAR_CHAIN_SNR = 13  # about the most that chance alignments reach


@dataclass(eq=False)
class Candidates:
    """The tracks, and the network's probability map at each binning."""

    tracks: list[Track]
    maps: dict[int, np.ndarray]


def find_candidates(pyramid: Pyramid, network: Network, pool: Executor, unbinned: bool = True) -> Candidates:
    factors = [factor for factor in _factors(pyramid) if unbinned or factor > 1]
    tracks: list[Track] = []
    maps = {}

    def keep(found: list[Track | None] | list[Track]) -> None:
        tracks.extend([track for track in found if track and _is_plausible(track, pyramid.shape)])

    binned = pyramid[2]
    binned.significance  # noqa: B018 (cached before two threads ask for it)
    quiet = pool.submit(starless, binned)
    for factor in factors:
        level = pyramid[factor]
        maps[factor] = network.probability(level.significance, pool)
        for guess in tracks_in(maps[factor], level)[:_MOST_AT_A_LEVEL]:
            if not _is_known(guess, tracks):
                keep([_fit_to_pixels(guess, pyramid)])
    without_stars = quiet.result()
    tracks[:] = [track for track in tracks if not _is_stars(track, binned, without_stars)]
    # A faint piece may be part of a longer trail, so only the bright ones are erased.
    bright = [track for track in tracks if track.snr > 2 * np.sqrt(track.length)]
    keep([one for one in faint_tracks(binned, without_stars, bright, pool) if not _is_known(one, tracks)])
    broad = [one for one in broad_tracks(binned, tracks, pool) if not _is_known(one, tracks)]
    keep([one for one in broad if not _is_stars(one, binned, without_stars)])
    return Candidates(tracks, maps)


def _is_stars(track: Track, level: Level, without_stars: np.ndarray) -> bool:
    """Whether a long, weak line is only stars that happen to line up."""
    if track.snr > _STAR_CHAIN_SNR or track.length < 150:
        return False
    fwhm = max(track.fwhm / level.factor, 1.4)
    return line_snr(without_stars, level.from_frame(track.points), fwhm) < 0.75 * LEAST_SNR


def _fit_to_pixels(guess: Track, pyramid: Pyramid) -> Track | None:
    level = pyramid[guess.factor]
    track = refine(guess, level, level.significance, slack=2.5, keep_ends=True)
    if track is not None and guess.factor > 2 and track.fwhm < 2.5 * guess.factor:
        level = pyramid[2]
        track = refine(
            replace(track, factor=2), level, level.significance, slack=guess.factor / 2, keep_ends=True
        )
    return track


def _factors(pyramid: Pyramid) -> list[int]:
    """The binnings to search: 2 for most trails, 1 in small frames, and a coarse one for wide trails."""
    rows, columns = pyramid.shape
    side = min(rows, columns)
    unbinned = [1] if rows * columns < _UNBINNED_BELOW and not pyramid.is_mosaic else []
    return unbinned + [2] + ([8] if side >= 320 else [4] if side >= 64 else [])


def _is_plausible(track: Track, shape: tuple[int, int]) -> bool:
    """Whether a track is a line at all, and has sky on both sides somewhere."""
    probes = resample(track.points, track.length / 4)
    to_edge = distances_to_edge(probes, shape).max()
    return (
        track.length >= max(SHORTEST, 2.8 * track.fwhm)
        and track.snr >= LEAST_SNR
        and to_edge > track.fwhm / 2 + 1
    )


def _is_known(track: Track, known: list[Track]) -> bool:
    """Whether one of the known tracks, not much narrower, already follows all of this one."""
    reach = 1.0 + 1.5 * track.factor
    low, high = track.points.min(axis=0), track.points.max(axis=0)
    return any(
        share_near(track.points, other.points, max(reach, other.fwhm / 2)) > 0.9
        for other in known
        if track.span < 2.5 * other.fwhm + 3 * track.factor
        and other.length > 0.8 * track.length
        and (other.points.min(axis=0) < high + reach).all()
        and (other.points.max(axis=0) > low - reach).all()
    )
