"""Map the starlight of a series, which seeing moves about from frame to frame."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from trailmask.imaging import BinnedImage, nan_to_zero
from trailmask.series._aligned import AlignedFrame
from trailmask.series._compare import GreyImages
from trailmask.series._quality import Quality
from trailmask.series._stamps import FWHM_PER_SIGMA

_MAX_FRAMES = 6  # the best ones; they show every star that is bright enough to be clipped
_MIN_SNR = 2.0  # of a pixel of their mean, below which it is sky
_WING_FACTOR = 2.0  # a star that is blurred by the worst seeing once more has at least half its wings
_DEFAULT_FWHM = 3.0  # pixels


def map_star_light(frames: Sequence[AlignedFrame], quality: Quality) -> np.ndarray:
    """Return an upper envelope of the stars' light in any seeing of the series.

    It is in the scaled frames' unit, on the pixels of their grey images.
    """
    best = np.argsort(-quality.weights)[:_MAX_FRAMES]
    images = GreyImages([frames[index].grey for index in best], quality.scales[best])
    total = np.zeros(images.shape, np.float32)
    highest = np.full(images.shape, np.nan, np.float32)
    count = np.zeros(images.shape, np.float32)
    for index in range(len(images)):
        image = images.read(index)
        total += nan_to_zero(image)
        np.fmax(highest, image, out=highest)
        count += ~np.isnan(image)
    # Without each pixel's highest value, no cosmic ray passes for a star.
    count[count < 2] = np.nan
    mean = BinnedImage((total - highest) / (count - 1), factor=1)
    light = mean.pixels - mean.background_image()
    light = np.fmax(light - np.float32(_MIN_SNR * np.median(mean.background_rms)), 0)

    worst_fwhm = np.fmax.reduce(quality.fwhm, initial=_DEFAULT_FWHM) / frames[0].binning
    wings = _WING_FACTOR * cv2.GaussianBlur(light, (0, 0), worst_fwhm / FWHM_PER_SIGMA)
    return np.maximum(light, wings)
