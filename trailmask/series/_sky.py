"""A model of how the frames' skies differ, and levelling with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.interpolate import BSpline

# The terms of the model, by their place along the last axis of `Skies.terms`.
CONSTANT = 0
ALONG_Y = slice(1, 3)  # a gradient and a parabola, for moonlight and vignetting
ALONG_X = slice(3, 5)
BAYER = slice(5, 8)  # with the constant, a level for each pixel of a 2 x 2 colour filter
SCENE = 8  # the extended light that all frames have, which follows the transparency
N_TERMS = 9
_LARGE_SCALE = np.r_[ALONG_Y, ALONG_X, SCENE]


@dataclass(frozen=True, eq=False)
class Skies:
    """Each frame's large-scale difference from the stack, and its noise.

    Attributes
    ----------
    terms : `~numpy.ndarray`
        The coefficients of the model as (frame, plane, term), in the scaled frames' unit.
    variance : `~numpy.ndarray`
        The variance of a sky pixel as (frame, plane), measured from the frames' differences.
    n_samples : int
        The number of pixels of each plane that it was measured on.
    shape : tuple of int
        The frames' rows and columns.
    scenes : sequence
        For each plane, the function that gives rows of the term `SCENE`, or None if it is not needed.
    darkest : `~numpy.ndarray`
        The mean of each term's function where the stack is darkest, as (plane, term).
    patches : `~numpy.ndarray`
        What the terms leave, such as thin cloud, on a mesh of (frame, plane, row, column).
    patch_size : `~numpy.ndarray`
        The rows and columns of the frame between the points of that mesh.
    """

    terms: np.ndarray
    variance: np.ndarray
    n_samples: int
    shape: tuple[int, int]
    scenes: Sequence[BSpline | None]
    darkest: np.ndarray
    patches: np.ndarray
    patch_size: np.ndarray

    def refer_to(self, mean: np.ndarray, combined: np.ndarray) -> Skies:
        """Choose what the frames are levelled to, so that levelling takes no light from the stack.

        A gradient or a bowl may be sky, or a galaxy seen through haze. If they are levelled to what
        combining would have made of them anyway, there is no need to know which.

        Parameters
        ----------
        mean : `~numpy.ndarray`
            The frames' mean terms, as (plane, term). The darkest sky comes to this level.
        combined : `~numpy.ndarray`
            The terms, combined as the pixels will be. All structure comes to this level.
        """
        reference = mean.copy()
        reference[:, _LARGE_SCALE] = combined[:, _LARGE_SCALE]
        reference[:, CONSTANT] += ((mean - reference) * self.darkest).sum(axis=1)
        return replace(self, terms=self.terms - reference)

    def level(self, cube: np.ndarray, *, top: int = 0, frames: slice = slice(None)) -> None:
        """Subtract the model in place from a (frame, plane, row, column) band that starts at an even row."""
        rows = np.arange(top, top + cube.shape[2])
        for plane, scene in enumerate(self.scenes):
            scene_band = None if scene is None else scene(rows).astype(cube.dtype, copy=False)
            for band, terms in zip(cube[:, plane], self.terms[frames, plane]):
                self._subtract_polynomial(band, terms, rows)
                if scene_band is not None:
                    band -= float(terms[SCENE]) * scene_band

    def level_gaps(self, cube: np.ndarray, weights: np.ndarray, *, top: int) -> None:
        """Where frames drop out, take the patches off the rest, so that they still give the mean of all.

        Elsewhere the patches cancel in the mean. ``weights`` broadcasts to the band ``cube``.
        """
        if not self.patches.any():
            return
        planes, rows, columns = np.nonzero(np.isnan(cube).any(axis=0))
        positions = [planes, (rows + top) / self.patch_size[0] - 0.5, columns / self.patch_size[1] - 0.5]
        offsets = np.array(
            [ndimage.map_coordinates(mesh, positions, order=1, mode="nearest") for mesh in self.patches]
        )
        weights = np.broadcast_to(weights, cube.shape)[:, planes, rows, columns]
        mean_offset = (weights * offsets).sum(axis=0) / weights.sum(axis=0)
        cube[:, planes, rows, columns] -= offsets - mean_offset

    def _subtract_polynomial(self, band: np.ndarray, terms: np.ndarray, rows: np.ndarray) -> None:
        """Each term depends on the row or the column alone, and most are zero."""
        if terms[ALONG_Y].any():
            along_y = terms[ALONG_Y] @ polynomial_basis(rows, self.shape[0])
            band -= along_y[:, None].astype(band.dtype)
        if terms[ALONG_X].any() or terms[BAYER].any():
            columns = np.arange(self.shape[1])
            along_x = terms[CONSTANT] + terms[ALONG_X] @ polynomial_basis(columns, self.shape[1])
            for parity in (0, 1):
                colours = terms[BAYER] @ bayer_basis(np.full_like(columns, parity), columns)
                band[parity::2] -= (along_x + colours).astype(band.dtype)
        elif terms[CONSTANT]:
            band -= float(terms[CONSTANT])


def polynomial_basis(index: np.ndarray, size: int) -> np.ndarray:
    """A line and a parabola with zero mean along an axis of `size` pixels, as (2, position)."""
    position = (2 * index + 1) / size - 1
    return np.array([position, position**2 - 1 / 3])


def bayer_basis(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Signs that alternate by row, by column and by both, as (3, position)."""
    return 1 - 2 * (np.array([rows, columns, rows + columns]) % 2)
