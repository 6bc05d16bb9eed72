"""Sums along every straight line of an image, by a fast discrete Radon transform."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided


def line_sums(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sums along lines in blocks of n = 2, 4, 8, … rows, until one block holds the whole image.

    Each block's sums are made from those of its two halves, so the shorter lines come free (Brady 1998,
    SIAM J. Comput. 27, 107; applied to streaks by Nir, Zackay & Ofek 2018, AJ 156, 229).

    Parameters
    ----------
    image : (rows, columns) `~numpy.ndarray`
        The sums have its type. Rows that a block lacks count as 0.

    Yields
    ------
    (block, drift, start) `~numpy.ndarray`
        The sum from column ``start - n`` in the block's first row to ``drift`` columns further right in
        its last.
    """
    sums = np.pad(image, ((0, 0), (1, 0)))[:, None, :]
    while len(sums) > 1:
        upper, lower = sums[::2], sums[1::2]
        blocks, drifts, width = upper.shape
        # A drift of 2d or 2d + 1 is made of two halves that each drift by d.
        sums = np.zeros((blocks, drifts, 2, width + drifts), image.dtype)
        sums[..., drifts:] = upper[:, :, None]
        # The lower half starts one column further right for each step of drift.
        block_stride, drift_stride, parity_stride, column_stride = sums.strides
        strides = (block_stride, drift_stride - column_stride, parity_stride - column_stride, column_stride)
        sheared = as_strided(sums[..., drifts:], (len(lower), drifts, 2, width), strides)
        for parity in (0, 1):
            sheared[:, :, parity] += lower
        sums = sums.reshape(blocks, 2 * drifts, width + drifts)
        yield sums
