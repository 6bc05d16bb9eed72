"""The background and noise of a grey frame, on a mesh of boxes as in SExtractor (Bertin & Arnouts 1996)."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage, special

from trailmask.imaging._geometry import zoom_points
from trailmask.imaging._statistics import nanquantiles

BOX_SIZE = 32  # the side of a box of the mesh, in the binned image's own pixels

# The mean of several quantiles is robust, and unlike a median it doesn't stick to whole numbers.
_BACKGROUND_QUANTILES = np.linspace(0.25, 0.7, 12)  # a little low, since sources only add light
_RMS_QUANTILES = np.linspace(0.35, 0.85, 8)  # of absolute differences between pixels
# What those come to for a noise of 1.
_RMS_SCALE = float(np.sqrt(2) * special.ndtri(0.5 + _RMS_QUANTILES / 2).mean())

_EMPTY_BOX_QUANTILE = 0.2  # the emptiest fifth of the boxes is taken to be free of crowding
_CROWDING_MARGIN = 1.1  # a box must be this much noisier than those before it counts as crowded
_MAX_CROWDING = 4  # the most by which crowding is taken to raise the noise
_MIN_RMS_FRACTION = 0.25  # of the frame's typical noise, for clipped or padded areas that have none
_NOISELESS_RMS_FRACTION = 0.01  # of the range of a frame that has no noise anywhere
_MIN_SNR = 1e-3  # below this a pixel equals the background, up to rounding
_BAND_BOXES = 4  # rows of boxes that are normalised at a time, so that they stay in the cache


class BinnedImage:
    """A grey frame at one binning, with its background and noise, each measured when first asked for.

    Parameters
    ----------
    pixels : (rows, columns) `~numpy.ndarray` of float32
        The means of blocks of the frame's pixels, with NaN for bad ones.
    factor : int
        The side of a block, in the frame's pixels.
    """

    def __init__(self, pixels: np.ndarray, factor: int) -> None:
        self.pixels = pixels
        self.factor = factor

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert positions (x, y) from this image's pixels to the frame's."""
        return zoom_points(points, self.factor)

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert positions (x, y) from the frame's pixels to this image's."""
        return (points + 0.5) / self.factor - 0.5

    @cached_property
    def background(self) -> np.ndarray:
        """The background of each box, in the pixels' unit."""
        return _filter_mesh(_mean_quantile(self._sample_boxes(), _BACKGROUND_QUANTILES))

    @cached_property
    def background_rms(self) -> np.ndarray:
        """The noise of one pixel in each box, in the pixels' unit. It is always positive."""
        rms = _remove_crowding(self._measure_rms(), self._measure_curvature())
        if rms.any():
            return np.maximum(rms, _MIN_RMS_FRACTION * np.median(rms[rms > 0]))
        value_range = np.nanmax(np.abs(self.pixels - self.background[0, 0]), initial=0)
        return rms + (_NOISELESS_RMS_FRACTION * value_range or 1)

    @cached_property
    def snr_image(self) -> np.ndarray:
        """Each pixel's height above the background, in units of the local noise; 0 for bad pixels."""
        result = np.empty(self.pixels.shape, np.float32)
        background = self._pad_background()
        rms = np.pad(self.background_rms, 1, "reflect")
        for first_box in range(0, len(self.background), _BAND_BOXES):
            rows = slice(first_box * BOX_SIZE, (first_box + _BAND_BOXES) * BOX_SIZE)
            boxes = slice(first_box, first_box + _BAND_BOXES + 2)
            band = result[rows]
            np.subtract(self.pixels[rows], _interpolate_padded(background[boxes], band.shape), out=band)
            band /= _interpolate_padded(rms[boxes], band.shape)
            # Whole numbers often equal the background exactly, and must still do so in a scaled frame.
            # The comparison is false for NaN as well.
            band[~(np.abs(band) > _MIN_SNR)] = 0
        return result

    def background_image(self) -> np.ndarray:
        """Return the background of each pixel."""
        return _interpolate_padded(self._pad_background(), self.pixels.shape)

    def rms_at(self, points: np.ndarray) -> np.ndarray:
        """Return the noise of one binned pixel near (..., 2) positions, given in the frame's pixels."""
        last_box = np.array(self.background_rms.shape[::-1]) - 1
        boxes = np.clip(points // (BOX_SIZE * self.factor), 0, last_box).astype(int)
        return self.background_rms[boxes[..., 1], boxes[..., 0]]

    def _pad_background(self) -> np.ndarray:
        """An odd reflection carries a gradient on to the frame's edge."""
        return np.pad(self.background, 1, "reflect", reflect_type="odd")

    def _sample_boxes(self) -> np.ndarray:
        """Every other pixel, as (box row, box column, row, column)."""
        return _split_into_boxes(self.pixels[::2, ::2], rows=BOX_SIZE // 2, columns=BOX_SIZE // 2)

    def _measure_rms(self) -> np.ndarray:
        """From pixels four apart, which is too far for resampling to correlate them."""
        samples = self._sample_boxes()[:, :, ::2]
        along_rows = samples[..., 2:] - samples[..., :-2]
        along_columns = samples[:, :, 1:, ::2] - samples[:, :, :-1, ::2]
        estimates = [_mean_quantile(np.abs(steps), _RMS_QUANTILES) for steps in (along_rows, along_columns)]
        return _filter_mesh(np.mean(estimates, axis=0)) / _RMS_SCALE

    def _measure_curvature(self) -> np.ndarray:
        """The typical second difference of neighbouring pixels in each box."""
        rows = self.pixels[::4]
        left, middle, right = rows[:, :-2:2], rows[:, 1:-1:2], rows[:, 2::2]
        curvature = np.full(rows[:, ::2].shape, np.nan, np.float32)
        curvature[:, : middle.shape[1]] = np.abs(left + right - 2 * middle)
        boxes = _split_into_boxes(curvature, rows=BOX_SIZE // 4, columns=BOX_SIZE // 2)
        return _filter_mesh(_mean_quantile(boxes, _RMS_QUANTILES))


def interpolate_mesh(mesh: np.ndarray, shape: tuple[int, ...], box_size: int = BOX_SIZE) -> np.ndarray:
    """Interpolate a mesh bilinearly to pixels.

    Parameters
    ----------
    mesh : (box rows, box columns) `~numpy.ndarray` of float
        The value at the centre of each box. It may have up to four channels on a last axis.
    shape : tuple of int
        The rows and columns of the result. The first box starts at its first pixel.
    box_size : int, optional
        The side of a box, in pixels.
    """
    return cv2.resize(mesh, None, fx=box_size, fy=box_size)[: shape[0], : shape[1]]


def _interpolate_padded(mesh: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As `interpolate_mesh`, for a mesh with one more box on every side."""
    return interpolate_mesh(mesh, (shape[0] + BOX_SIZE, shape[1] + BOX_SIZE))[BOX_SIZE:, BOX_SIZE:]


def _remove_crowding(rms: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Crowded stars raise the rms, but hardly the curvature between neighbours.

    The ratio of the two depends on how much resampling correlates the neighbours, so it is taken from the
    emptiest boxes.
    """
    measured = (rms > 0) & (curvature > 0)
    if not measured.any():
        return rms
    ratio = _CROWDING_MARGIN * np.quantile(rms[measured] / curvature[measured], _EMPTY_BOX_QUANTILE)
    return np.clip(curvature * ratio, rms / _MAX_CROWDING, rms)


def _split_into_boxes(values: np.ndarray, *, rows: int, columns: int) -> np.ndarray:
    padding = (0, -len(values) % rows), (0, -values.shape[1] % columns)
    padded = np.pad(values, padding, constant_values=np.nan)
    boxes = padded.reshape(len(padded) // rows, rows, -1, columns)
    return np.ascontiguousarray(boxes.swapaxes(1, 2))


def _mean_quantile(boxes: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    return nanquantiles(boxes.reshape(*boxes.shape[:2], -1), fractions).mean(axis=-1)


def _filter_mesh(mesh: np.ndarray) -> np.ndarray:
    """Fill empty boxes from the nearest, and replace those that a star or a trail has raised."""
    is_empty = np.isnan(mesh)
    if is_empty.all():
        return np.zeros_like(mesh)
    if is_empty.any():
        nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
        mesh = mesh[tuple(nearest)]
    return cv2.medianBlur(mesh, ksize=3)
