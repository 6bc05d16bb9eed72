"""Bin the pixels around a trail into a straight map, without resampling them."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import Band, robust_std

_MIN_CELL = 2.0  # pixels; the least that holds each colour of a Bayer mosaic
_MAX_CELL = 4.0  # pixels; a wide trail is out of focus, and the stars are no wider for it


class StraightMap:
    """Square cells of about half a trail's FWHM, as (along, across).

    Parameters
    ----------
    band : `~trailmask.imaging.Band`
        The pixels, of which there must be at least one.
    fwhm : float
        The trail's width, in pixels.

    Attributes
    ----------
    along, across : `~numpy.ndarray`
        The distance of each row along the trail, and of each column across it, in pixels.
    """

    def __init__(self, band: Band, fwhm: float) -> None:
        self.cell_size = float(np.clip(fwhm / 2, _MIN_CELL, _MAX_CELL))
        rows = ((band.along - band.along.min()) / self.cell_size).astype(np.intp)
        columns = ((band.across - band.across.min()) / self.cell_size).astype(np.intp)
        self.shape = rows.max() + 1, columns.max() + 1
        self.along = band.along.min() + (np.arange(self.shape[0]) + 0.5) * self.cell_size
        self.across = band.across.min() + (np.arange(self.shape[1]) + 0.5) * self.cell_size
        self._cells = rows * self.shape[1] + columns

    def sum_cells(self, values: np.ndarray) -> np.ndarray:
        """Return a map of the sum, in each cell, of a value per pixel."""
        sums = np.bincount(self._cells, values, minlength=self.shape[0] * self.shape[1])
        return sums.reshape(self.shape).astype(np.float32)

    def sum_boxes(self, values: np.ndarray) -> np.ndarray:
        """As `sum_cells`, but over each cell and the three before it: a box about as large as a star."""
        return cv2.boxFilter(self.sum_cells(values), -1, (2, 2), normalize=False, borderType=cv2.BORDER_CONSTANT)

    def read_pixels(self, image: np.ndarray) -> np.ndarray:
        """Return the value of a map at each pixel."""
        return image.ravel()[self._cells]

    def measure_sky_scatter(self, significance: np.ndarray, counts: np.ndarray, half_width: float) -> float:
        """Return the scatter of a map of significance beyond `half_width` pixels from the centre line.

        It is 1 for white noise, and more where debayering, compression or crowding ties pixels together.
        Cells whose `counts` of pixels are zero are left out.
        """
        is_sky = (np.abs(self.across) > half_width) & (counts > 0)
        return max(robust_std(significance[is_sky]), 1.0)
