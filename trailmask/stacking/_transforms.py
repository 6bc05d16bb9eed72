"""How a reprojection, or any function of an image, moves the image's mask and uncertainty."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_area
from reproject import reproject_interp
from scipy import ndimage

_MIN_WEIGHT = 1e-4  # of a masked pixel in a new one, to mask it; leaks under 7 adu of a saturated trail
_MIN_COVERAGE = 0.99  # of a new pixel by the old frame; with less, the fill value shows


class Transform(Protocol):
    """Each method takes an array in the frame's old shape, and returns one in its new shape."""

    def move_values(self, values: np.ndarray) -> np.ndarray:
        """Transform pixel values without ringing, which would spread NaN over the whole frame."""

    def move_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the new pixels that the masked ones touch."""

    def move_sigma(self, sigma: np.ndarray) -> np.ndarray:
        """Return the new standard deviations."""

    def find_outside(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the new pixels that come from outside a frame of this shape."""


class Reprojection:
    """The `Transform` from one WCS to another, which conserves flux."""

    def __init__(self, wcs: WCS, target_wcs: WCS, target_shape: tuple[int, ...], order: str | int) -> None:
        self._wcs = wcs
        self._target_wcs = target_wcs
        self._target_shape = target_shape
        self._order = "nearest-neighbor" if order in (0, "nearest-neighbor") else "bilinear"
        self._area_ratio = proj_plane_pixel_area(target_wcs) / proj_plane_pixel_area(wcs)

    def move_values(self, values: np.ndarray) -> np.ndarray:
        return self._area_ratio * self._interpolate(values)

    def move_mask(self, mask: np.ndarray) -> np.ndarray:
        return self._interpolate(mask) > _MIN_WEIGHT

    def move_sigma(self, sigma: np.ndarray) -> np.ndarray:
        return self._area_ratio * np.sqrt(self._interpolate(np.square(sigma, dtype=float)))

    def find_outside(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.isnan(self._interpolate(np.ones(shape)))

    def _interpolate(self, plane: np.ndarray) -> np.ndarray:
        return reproject_interp(
            (plane.astype(float), self._wcs),
            self._target_wcs,
            self._target_shape,
            order=self._order,
            return_footprint=False,
        )


class FunctionTransform:
    """The `Transform` made by a function of which nothing is known.

    It is probed with an image of ones, in which some pixels are raised to two. Offsets and fill values
    cancel in the difference, and roots and logarithms are defined there.

    Parameters
    ----------
    function : callable
        Called as ``function(image, **options)``.
    options : dict
        Its keyword arguments.
    image : `~numpy.ndarray`
        The frame's values in floating point, with the bad ones filled in.
    """

    def __init__(self, function: Callable, options: dict[str, Any], image: np.ndarray) -> None:
        self._function = function
        self._options = dict(options)
        self._image = image
        parameters = _get_parameters(function)
        # `order` is that of a spline only in scipy's and scikit-image's interpolators.
        if "order" in parameters and parameters & {"prefilter", "preserve_range"}:
            self._options["order"] = 0 if options.get("order") == 0 else 1
        self._has_fill_value = "cval" in parameters

        self._baseline = self.move_values(np.ones(image.shape))
        self._gain = self._probe(np.ones(image.shape, bool))
        self._max_gain = np.nan_to_num(np.abs(self._gain)).max()
        # A normalisation, a gradient or a threshold doesn't respond when all pixels rise together.
        rounding = np.finfo(image.dtype).resolution * np.nan_to_num(np.abs(self._baseline)).max()
        self._follows_level = self._max_gain > rounding

    def move_values(self, values: np.ndarray) -> np.ndarray:
        # The copy keeps a function that works in place away from the frame.
        return np.asarray(self._function(values.astype(self._image.dtype), **self._options), float)

    def move_mask(self, mask: np.ndarray) -> np.ndarray:
        response = np.nan_to_num(self._probe(mask))
        if self._follows_level:
            return np.abs(response) > _MIN_WEIGHT * self._max_gain
        # Normalising changes every pixel a little, and the masked ones differently.
        response = np.abs(response - np.median(response))
        touched = response > _MIN_WEIGHT * response.max()
        # A threshold far from the probe's values shows nothing, and moves nothing.
        if not touched.any() and touched.shape == mask.shape:
            return mask
        return touched

    def move_sigma(self, sigma: np.ndarray) -> np.ndarray:
        """The first-order change of the result. For a linear function this is ccdproc's answer."""
        is_linear = np.allclose(self._gain, self._baseline, equal_nan=True) and self._follows_level
        if is_linear:
            return self.move_values(sigma) * np.sign(self._gain)
        if not self._follows_level:
            # An equal step in all pixels would cancel, so they step both ways.
            signs = 1 - 2 * (np.indices(sigma.shape).sum(axis=0) % 2)
            sigma = sigma * signs
        return np.abs(self.move_values(self._image + sigma) - self.move_values(self._image))

    def find_outside(self, shape: tuple[int, ...]) -> np.ndarray:
        if not self._follows_level:
            return np.zeros(self._gain.shape, bool)
        gain = np.nan_to_num(np.abs(self._gain))
        partly_outside = gain < _MIN_COVERAGE * self._max_gain
        if self._has_fill_value:
            return partly_outside
        # Any other function's gain may vary over the frame, as that of a flat field does.
        beside_outside = ndimage.maximum_filter(gain == 0, size=3)
        return beside_outside & (gain <= _MIN_COVERAGE * ndimage.maximum_filter(gain, size=3))

    def _probe(self, raised: np.ndarray) -> np.ndarray:
        return self.move_values(1.0 + raised) - self._baseline


def _get_parameters(function: Callable) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # many compiled functions have no signature
        return set()
