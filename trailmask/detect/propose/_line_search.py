"""Search for trails too faint to see in any one place, by summing along lines."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trailmask.detect.fit import Candidate, refine
from trailmask.detect.propose._radon_peaks import MIN_PEAK_SNR, Peak, find_peaks
from trailmask.detect.propose._starless import SKY_RADIUS, block_average
from trailmask.imaging import (
    BinnedImage,
    bin_strip,
    distances_to_each,
    extract_strip,
    line_length,
    nanmedian,
    robust_std,
    sample_line,
    strip_offsets,
)

MIN_SNR = 6.5  # noise alone gets this high in about one frame in ten
_MAX_SIDE = 2560  # binned pixels; a larger image is binned further before the transform
_MAX_FITS = 14  # of the peaks of one transform
_WINGED_SNR = 60  # a brighter trail's wings stand out of the noise


def find_faint_lines(
    level: BinnedImage, starless: np.ndarray, known: list[Candidate]
) -> tuple[list[Candidate], float]:
    """Find the faint, thin lines in a level.

    Parameters
    ----------
    level : `~trailmask.imaging.BinnedImage`
    starless : `~numpy.ndarray`
        That level after `remove_stars`. The lines found, and `known`, are erased from it.
    known : list of `Candidate`
        Lines not to find again.

    Returns
    -------
    candidates : list of `Candidate`
    chance_snr : float
        The S/N of the best line that came to nothing, which says how far to trust the noise.
    """
    binning = _choose_binning(starless.shape, _MAX_SIDE)
    search = _LineSearch(level, searched=starless, fitted=starless, binning=binning, fwhm=2.0, patience=4)
    for candidate in known:
        search.erase(candidate)
    found = search.fit_peaks(find_peaks(block_average(starless, binning), binning), known)
    found = [candidate for candidate in found if not _is_oversubtraction_rim(candidate, known, level)]
    return [replace(candidate, starless_snr=candidate.snr) for candidate in found], search.chance_snr


def find_broad_lines(level: BinnedImage, known: list[Candidate]) -> list[Candidate]:
    """Find long lines, other than `known`, that are wide or so bright that `remove_stars` removes them."""
    clipped = np.clip(level.snr_image, -2, 2)
    binning = max(2, min(4, min(clipped.shape) // 64), _choose_binning(clipped.shape, _MAX_SIDE // 3))
    search = _LineSearch(
        level, searched=clipped, fitted=level.snr_image, binning=binning, fwhm=4.0, patience=1
    )
    for candidate in known:
        search.erase(candidate)
    coarse = block_average(clipped, binning)
    return search.fit_peaks(find_peaks(coarse - cv2.blur(coarse, (13, 13)), binning), known)


@dataclass
class _LineSearch:
    """Fits peaks to the image `fitted` and erases them from `searched`, until `patience` have failed."""

    level: BinnedImage
    searched: np.ndarray
    fitted: np.ndarray
    binning: int
    fwhm: float  # the first guess, in the level's pixels
    patience: int
    chance_snr: float = MIN_PEAK_SNR

    def erase(self, candidate: Candidate) -> None:
        points = np.rint(self.level.from_frame(candidate.points)).astype(np.int32)
        thickness = round(_get_erased_width(candidate) / self.level.factor) + 1
        cv2.polylines(self.searched, [points], isClosed=False, color=0, thickness=thickness)

    def fit_peaks(self, peaks: list[Peak], known: list[Candidate]) -> list[Candidate]:
        factor = self.level.factor
        found: list[Candidate] = []
        failures = 0
        for peak in self._skip_explained(self._skip_wings(peaks, known)):
            # A peak that is clearly above the noise deserves more tries.
            max_failures = self.patience + (4 if peak.snr > MIN_SNR + 0.5 else 0)
            if failures >= max_failures or failures + len(found) == _MAX_FITS:
                break
            guess = Candidate(self.level.to_frame(peak.ends), self.fwhm * factor, factor)
            candidate = refine(guess, self.level, self.fitted, max_offset=2.0 + self.binning, keep_ends=False)
            if candidate is not None and self._is_line(candidate):
                found.append(candidate)
                self.erase(candidate)
            else:
                failures += 1
                self.erase(replace(guess, fwhm=guess.fwhm / 4))
                self.chance_snr = max(self.chance_snr, peak.snr)
        return found

    def _is_line(self, candidate: Candidate) -> bool:
        short_side = min(self.fitted.shape) * self.level.factor
        min_length = min(8 * candidate.fwhm + 30, 0.7 * short_side)
        return candidate.snr >= MIN_SNR and candidate.length > min_length

    def _skip_wings(self, peaks: list[Peak], known: list[Candidate]) -> list[Peak]:
        """Leave out the lines that are only the wings of erased candidates."""
        if not known or not peaks:
            return peaks
        end_weights = np.array([[0.95, 0.05], [0.5, 0.5], [0.05, 0.95]])
        probes = self.level.to_frame(np.concatenate([end_weights @ peak.ends for peak in peaks]))
        distances = distances_to_each(probes, [candidate.points for candidate in known])
        half_widths = np.array([_get_erased_width(candidate) / 2 for candidate in known])
        is_near = distances < half_widths[:, None] + 5 * self.level.factor
        is_wing = is_near.reshape(len(known), len(peaks), -1).all(axis=2).any(axis=0)
        return [peak for peak, skip in zip(peaks, np.ravel(is_wing)) if not skip]

    def _skip_explained(self, peaks: list[Peak]) -> Iterator[Peak]:
        """Leave out the lines that owe their light to a candidate which has been erased meanwhile."""
        # Few of the weak ones are ever tried.
        peaks = [peak for rank, peak in enumerate(peaks) if rank < 12 or peak.snr >= MIN_SNR - 1.3]
        first_sums = [self._sum_along(peak.ends) for peak in peaks]
        for peak, first_sum in zip(peaks, first_sums):
            if self._sum_along(peak.ends) > 0.8 * first_sum:
                yield peak

    def _sum_along(self, line: np.ndarray) -> float:
        length = line_length(line)
        along = np.arange(0, length, 1 + length // 1000)
        return float(np.nansum(extract_strip(self.searched, line, along, np.array([-0.7, 0.7]))))


def _is_oversubtraction_rim(candidate: Candidate, known: list[Candidate], level: BinnedImage) -> bool:
    """`remove_stars` takes a bright trail's wings for sky. That leaves a trough, whose rim looks a line."""
    distances = distances_to_each(sample_line(candidate.points), [other.points for other in known])
    if not ((distances < SKY_RADIUS * level.factor).mean(axis=1) > 0.5).any():
        return False
    line = level.from_frame(candidate.points)
    across = strip_offsets(2 * SKY_RADIUS, step=2)
    strip = extract_strip(level.snr_image, line, np.arange(line_length(line)), across)
    profile = bin_strip(strip.clip(-2, 2), count=1)[0]
    return bool(profile[len(across) // 2] < nanmedian(profile) + 2.5 * robust_std(profile))


def _choose_binning(shape: tuple[int, ...], max_side: int) -> int:
    return 2 ** max(0, math.ceil(math.log2(max(shape) / max_side)))


def _get_erased_width(candidate: Candidate) -> float:
    return (2 if candidate.snr < _WINGED_SNR else 5) * candidate.fwhm
