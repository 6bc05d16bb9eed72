"""Run every search for candidates, and keep each line once."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from trailmask.detect.fit import Candidate, measure_snr, refine
from trailmask.detect.propose._line_search import MIN_SNR, find_broad_lines, find_faint_lines
from trailmask.detect.propose._segmenter import Network
from trailmask.detect.propose._starless import remove_stars
from trailmask.detect.propose._tracing import trace_lines
from trailmask.imaging import Pyramid, distances_to_each, distances_to_edge, resample_line, sample_line

_MIN_LENGTH = 14  # pixels
_MIN_ELONGATION = 2.8  # length over FWHM
_MAX_UNBINNED_AREA = 2.2e6  # pixels; small frames have thin, short trails, and time to spare
_MAX_PER_LEVEL = 120
_USUAL_CHANCE_SNR = 5.8
_MAX_ALIGNMENT_SNR = 13  # about the most that chance alignments of stars give
_MIN_ALIGNMENT_LENGTH = 150  # pixels


class CandidateSearch:
    """Find the segmenter's candidates at once, and those of the line searches in `finish`.

    The main line search runs in the pool meanwhile. It hardly needs Python's lock, and all work on single
    candidates holds it, so the caller loses nothing by starting on `candidates`.

    Parameters
    ----------
    pyramid : `~trailmask.imaging.Pyramid`
    network : `Network`
    pool : `concurrent.futures.Executor`
    unbinned : bool, optional
        Whether a small frame is also searched without binning.

    Attributes
    ----------
    candidates : list of `Candidate`
    maps : dict
        The segmenter's probability map for each binning.
    chance_snr : float
        The S/N of the best line that came to nothing.
    """

    def __init__(self, pyramid: Pyramid, network: Network, pool: Executor, *, unbinned: bool = True) -> None:
        self._pyramid = pyramid
        factors = _choose_factors(pyramid, unbinned)
        self.maps = {factor: network.segment(pyramid[factor].snr_image, pool) for factor in factors}
        self.candidates: list[Candidate] = []
        self.chance_snr = _USUAL_CHANCE_SNR

        starless = pool.submit(remove_stars, pyramid[2])
        for factor, probability in self.maps.items():
            for guess in trace_lines(probability, factor, self.candidates)[:_MAX_PER_LEVEL]:
                self._fit_and_add(guess)
        self._starless = starless.result()
        self.candidates = self._drop_star_alignments(self.candidates)
        complete = [candidate for candidate in self.candidates if _is_complete(candidate, pyramid.shape)]
        self._faint = pool.submit(find_faint_lines, pyramid[2], self._starless, complete)

    def finish(self) -> list[Candidate]:
        """Add the line searches' candidates, and return all."""
        broad = find_broad_lines(self._pyramid[2], self.candidates)
        faint, self.chance_snr = self._faint.result()
        self.candidates += self._select_new(faint)
        self.candidates += self._drop_star_alignments(self._select_new(broad))
        return self.candidates

    def _fit_and_add(self, guess: Candidate) -> None:
        if _is_known(guess, self.candidates):
            return
        level = self._pyramid[guess.factor]
        fitted = refine(guess, level, level.snr_image, max_offset=2.5, keep_ends=True)
        if fitted is not None and guess.factor > 2 and fitted.fwhm < 2.5 * guess.factor:
            # The coarse level doesn't resolve it.
            level = self._pyramid[2]
            finer = replace(fitted, factor=level.factor)
            fitted = refine(finer, level, level.snr_image, max_offset=guess.factor / 2, keep_ends=True)
        if fitted is not None and _is_plausible(fitted, self._pyramid.shape):
            self.candidates.append(fitted)

    def _select_new(self, found: list[Candidate]) -> list[Candidate]:
        plausible = [candidate for candidate in found if _is_plausible(candidate, self._pyramid.shape)]
        return [candidate for candidate in plausible if not _is_known(candidate, self.candidates)]

    def _drop_star_alignments(self, candidates: list[Candidate]) -> list[Candidate]:
        """Leave out the long, weak lines that are only stars which happen to line up."""
        level = self._pyramid[2]
        kept = []
        for candidate in candidates:
            if candidate.snr > _MAX_ALIGNMENT_SNR or candidate.length < _MIN_ALIGNMENT_LENGTH:
                kept.append(candidate)
                continue
            snr = measure_snr(self._starless, level.from_frame(candidate.points), candidate.fwhm_at(2))
            if snr >= 0.85 * MIN_SNR:
                kept.append(replace(candidate, starless_snr=snr))
        return kept


def _choose_factors(pyramid: Pyramid, unbinned: bool) -> list[int]:
    """Choose the binnings to search: 2 for most trails, 1 in small frames, and a coarse one for wide ones."""
    rows, columns = pyramid.shape
    factors = [2]
    if unbinned and rows * columns < _MAX_UNBINNED_AREA and not pyramid.is_bayer:
        factors.insert(0, 1)
    if min(rows, columns) >= 320:
        factors.append(8)
    elif min(rows, columns) >= 64:
        factors.append(4)
    return factors


def _is_complete(candidate: Candidate, shape: tuple[int, int]) -> bool:
    """Tell whether the line search can add nothing. A faint candidate may be part of a longer trail."""
    min_snr = 30 if candidate.crosses(shape) else 2 * np.sqrt(candidate.length)
    return candidate.snr > min_snr


def _is_plausible(candidate: Candidate, shape: tuple[int, int]) -> bool:
    """Tell whether a candidate is a line at all, and has sky on both sides somewhere."""
    probes = resample_line(candidate.points, step=candidate.length / 4)
    return (
        candidate.length >= max(_MIN_LENGTH, _MIN_ELONGATION * candidate.fwhm)
        and candidate.snr >= MIN_SNR
        and distances_to_edge(probes, shape).max() > candidate.fwhm / 2 + 1
    )


def _is_known(candidate: Candidate, known: list[Candidate]) -> bool:
    """Tell whether one of the known candidates, not much narrower, already follows all of this one."""
    similar = [
        other
        for other in known
        if candidate.span < 2.5 * other.fwhm + 3 * candidate.factor and other.length > 0.8 * candidate.length
    ]
    tolerances = np.maximum(1.0 + 1.5 * candidate.factor, [other.fwhm / 2 for other in similar])
    distances = distances_to_each(sample_line(candidate.points), [other.points for other in similar])
    return bool(((distances <= tolerances[:, None]).mean(axis=1) > 0.9).any())
