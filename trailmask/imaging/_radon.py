"""Sums along every straight line of an image, by a fast discrete Radon transform."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided


def line_sums(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sums in blocks of n = 2, 4, 8, … rows, until one block holds the whole image.

    `sums[block, drift, start]` runs from column `start - n` in the block's first row to `drift`
    columns further right in its last. Each block's sums are made from those of its two halves, so the
    shorter lines come free.
    """
    sums = np.pad(image, ((0, 0), (1, 0)))[:, None, :]
    while len(sums) > 1:
        upper, lower = sums[::2], sums[1::2]
        _, n, width = sums.shape
        sums = np.zeros((len(upper), n, 2, width + n), image.dtype)
        sums[..., n:] = upper[:, :, None]
        # The lower half starts one column further right for each step of drift.
        block, drift, odd, column = sums.strides
        sheared = as_strided(
            sums[..., n:], (len(lower), n, 2, width), (block, drift - column, odd - column, column)
        )
        for parity in (0, 1):
            sheared[:, :, parity] += lower
        sums = sums.reshape(len(upper), 2 * n, width + n)
        yield sums
