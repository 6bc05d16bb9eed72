"""Average frames one at a time, leaving out each pixel's highest and lowest values."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import partial

import numpy as np

_BAND_SIZE = 2**16  # pixels: a band of every array fits in a core's cache
_BANDS_PER_JOB = 32


class ExtremaMean:
    """A mean with min/max rejection, as in IRAF's ``imcombine``, whose memory doesn't grow with the frames.

    It has less noise than a median, and is as safe from cosmic rays and from stars in sky flats.

    Parameters
    ----------
    n_rejected : int
        How many values are left out at each end. There must be more than twice as many frames.
    pool : `~concurrent.futures.Executor`
    """

    def __init__(self, n_rejected: int, pool: Executor) -> None:
        self._n_rejected = n_rejected
        self._pool = pool
        self._highest: list[np.ndarray] = []
        self._lowest: list[np.ndarray] = []
        self._total: np.ndarray | None = None
        self._n_averaged = 0

    def add(self, pixels: np.ndarray) -> None:
        """Add a float32 frame, whose memory is taken over. A NaN counts as the highest value."""
        pixels = np.ascontiguousarray(pixels)
        starts = range(0, pixels.size, _BAND_SIZE * _BANDS_PER_JOB)
        list(self._pool.map(partial(self._exchange, pixels.reshape(-1)), starts))
        if len(self._highest) < self._n_rejected:
            self._highest.append(pixels)
        elif len(self._lowest) < self._n_rejected:
            self._lowest.append(pixels)
        else:
            self._n_averaged += 1
            if self._total is None:
                self._total = pixels

    def finish(self) -> np.ndarray:
        """Return the mean, which is NaN where too many frames were."""
        assert self._total is not None
        self._total /= self._n_averaged
        return self._total

    def _exchange(self, values: np.ndarray, job_start: int) -> None:
        """Swap new values for the extremes that they beat, and add what is left over to the total."""
        job_stop = min(job_start + _BAND_SIZE * _BANDS_PER_JOB, values.size)
        for start in range(job_start, job_stop, _BAND_SIZE):
            band = slice(start, start + _BAND_SIZE)
            new = values[band]
            for highest in self._highest:
                kept = highest.reshape(-1)[band]
                lower = np.fmin(kept, new)  # NaN only if both are
                np.maximum(kept, new, out=kept)
                new[:] = lower
            for lowest in self._lowest:
                kept = lowest.reshape(-1)[band]
                higher = np.maximum(kept, new)
                np.fmin(kept, new, out=kept)
                new[:] = higher
            if self._total is not None:
                self._total.reshape(-1)[band] += new
