"""A grey frame at each power-of-two binning."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging._background import BinnedImage

MIN_SIDE = 16  # pixels; a smaller image has too few to measure its noise
_BAND_ROWS = 64  # binned rows that are checked for bad pixels at a time
_BAYER_SAMPLES = 20_000  # about how many pixels the test for a colour filter array looks at
_BAYER_EXCESS = 1.15  # the ratio of votes for a pattern to votes against; white noise gives 1
_BAYER_SIGMA = 4  # a margin for the counting noise of a small frame


class Pyramid:
    """A grey frame at each power-of-two binning, made when first asked for: ``pyramid[2]``.

    Parameters
    ----------
    grey : (rows, columns) `~numpy.ndarray` of float32
        The frame, with NaN for bad pixels.

    Attributes
    ----------
    shape : tuple of int
        The frame's rows and columns.
    is_bayer : bool
        Whether its pixels show the pattern of a colour filter array.
    """

    def __init__(self, grey: np.ndarray) -> None:
        self.shape = grey.shape
        self.is_bayer = _is_bayer(grey)
        self._levels = {1: BinnedImage(grey, factor=1)}

    def __getitem__(self, factor: int) -> BinnedImage:
        if factor not in self._levels:
            finer = self[factor // 2].pixels
            # The mean of part of a Bayer cell is biased, so there one bad pixel spoils the cell.
            spread_bad = self.is_bayer and factor == 2
            self._levels[factor] = BinnedImage(_bin_by_two(finer, spread_bad=spread_bad), factor)
        return self._levels[factor]

    @property
    def finest(self) -> int:
        """The smallest binning that shows no Bayer pattern."""
        return 2 if self.is_bayer else 1

    def level_for(self, step: float) -> BinnedImage:
        """Return the coarsest binning whose pixels are no larger than `step` of the frame's."""
        factor = self.finest
        while factor * 2 <= step and min(self.shape) // factor >= MIN_SIDE:
            factor *= 2
        return self[factor]


def _bin_by_two(pixels: np.ndarray, *, spread_bad: bool) -> np.ndarray:
    """The mean of each 2 × 2 block's good pixels or, with `spread_bad`, NaN for a block with a bad one."""
    pixels = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
    binned = _mean_of_four(pixels)
    if spread_bad:
        return binned
    for top in range(0, len(binned), _BAND_ROWS):
        band = binned[top : top + _BAND_ROWS]
        if np.isnan(band.min()):
            rows = pixels[2 * top : 2 * (top + _BAND_ROWS)]
            is_good = ~np.isnan(rows)
            good_fraction = _mean_of_four(is_good.astype(np.float32))
            with np.errstate(invalid="ignore"):
                band[:] = _mean_of_four(np.where(is_good, rows, 0)) / good_fraction
    return binned


def _mean_of_four(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _is_bayer(grey: np.ndarray) -> bool:
    """Whether neighbouring pixels differ more often than those two apart, along rows or along columns."""
    step = 2 * max(1, round((grey.size / _BAYER_SAMPLES) ** 0.5 / 2))
    for frame in (grey, grey.T):
        rows = frame[:: step + 1]  # an odd step takes rows of both colours
        first, second, third = rows[:, :-2:step], rows[:, 1:-1:step], rows[:, 2::step]
        one_apart = np.abs(second - first)
        two_apart = np.abs(third - first)
        is_good = np.isfinite(one_apart + two_apart)
        votes_for = (one_apart > two_apart)[is_good].sum()
        votes_against = (one_apart < two_apart)[is_good].sum()
        if votes_for > _BAYER_EXCESS * votes_against + _BAYER_SIGMA * np.sqrt(is_good.sum()):
            return True
    return False
