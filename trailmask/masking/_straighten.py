"""Bin the pixels around a trail into a straight map, without resampling them."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import ndimage

from trailmask.imaging import Band, robust_std

PIXEL_VARIANCE = 1 / 12  # square pixels; the second moment of one pixel
_MIN_CELL = 2.0  # pixels; the least that holds each colour of a Bayer mosaic
_MAX_CELL = 3.0  # pixels; a wide trail is out of focus, but stars and its own edges are still sharp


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
        self._fwhm = fwhm
        self.cell_size = float(np.clip(fwhm / 2, _MIN_CELL, _MAX_CELL))
        rows = ((band.along - band.along.min()) / self.cell_size).astype(np.intp)
        columns = ((band.across - band.across.min()) / self.cell_size).astype(np.intp)
        self.shape = rows.max() + 1, columns.max() + 1
        self.along = band.along.min() + (np.arange(self.shape[0]) + 0.5) * self.cell_size
        self.across = band.across.min() + (np.arange(self.shape[1]) + 0.5) * self.cell_size
        self._cells = rows * self.shape[1] + columns

    def count_cells(self, fwhm_count: float) -> int:
        """Return the number of cells in a length that is given in FWHM. A FWHM has at least two."""
        return round(fwhm_count * max(self._fwhm / self.cell_size, 2))

    def locate_boxes(self, rows: np.ndarray) -> np.ndarray:
        """Return where the boxes in some rows of a map start and stop along the trail, as (row, 2)."""
        return self.along[rows, None] + np.array([-1.5, 0.5]) * self.cell_size

    def sum_cells(self, values: np.ndarray) -> np.ndarray:
        """Return a map of the sum, in each cell, of a value per pixel."""
        sums = np.bincount(self._cells, values, minlength=self.shape[0] * self.shape[1])
        return sums.reshape(self.shape).astype(np.float32)

    def sum_boxes(self, values: np.ndarray) -> np.ndarray:
        """As `sum_cells`, but over each cell and the three before it: a box about as large as a star."""
        return cv2.boxFilter(
            self.sum_cells(values), -1, (2, 2), normalize=False, borderType=cv2.BORDER_CONSTANT
        )

    def read_pixels(self, image: np.ndarray) -> np.ndarray:
        """Return the value of a map at each pixel."""
        return image.ravel()[self._cells]

    def read_box_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return, for each pixel, the highest label of the four boxes that it is in."""
        return self.read_pixels(ndimage.maximum_filter(labels, size=2, origin=-1))


class ResidualMap(StraightMap):
    """A `StraightMap` that tells how far the residuals in each box are from noise.

    Parameters
    ----------
    band, fwhm
        As for `StraightMap`.
    usable : `~numpy.ndarray`
        Whether each pixel of the band counts.
    half_width : float
        The distance from the centre line beyond which there is only sky, in pixels.

    Attributes
    ----------
    counts : `~numpy.ndarray`
        A map of the number of usable pixels in each box, but at least 1.
    """

    def __init__(self, band: Band, usable: np.ndarray, half_width: float, fwhm: float) -> None:
        super().__init__(band, fwhm)
        self._usable = usable
        counts = self.sum_boxes(usable)
        self._is_sky = (np.abs(self.across) > half_width) & (counts > 0)
        self.counts = counts.clip(min=1)

    def measure_significance(self, deviation: np.ndarray) -> np.ndarray:
        """Return a map of each box's S/N if the noise is white, from a value per pixel in units of it."""
        return self.sum_boxes(np.where(self._usable, deviation, 0)) / np.sqrt(self.counts)

    def measure_scatter(self, significance: np.ndarray) -> float:
        """Return the scatter of a map of significance in the sky.

        It is 1 for white noise, and more where debayering, compression or crowding ties pixels together.
        """
        return max(robust_std(significance[self._is_sky]), 1.0)
