"""Subtract the static sky from a cube of aligned frames, and weight what is left."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import BOX_SIZE, BinnedImage, cube_statistic, interpolate_mesh, nan_to_zero, robust_std
from trailmask.movers.prepare._star_residuals import subtract_star_residuals

_PIXEL_CLIP = 5.0  # sigma; a pixel beyond it stays out of the template
_SOURCE_CLIP = 4.0  # the same, after filtering with the PSF
_BACKGROUND_CLIP = 2.5  # sigma, for the mean of a background box
_MEDIAN_ROWS = 16  # combined at a time, so that they stay in the cache
_TINY = np.float32(1e-30)


class Differences(NamedTuple):
    """Difference images. Cubes are (frame, row, column); a missing pixel has value 0 and weight 0.

    The template that was subtracted is the weighted mean of the pixels `in_template`.
    """

    data: np.ndarray
    weights: np.ndarray  # the inverse variances that give a point source its true error
    in_template: np.ndarray
    template_weight: np.ndarray  # (row, column): the sum of the weights in the template
    sky_weights: np.ndarray  # each frame's weight on empty sky, as a mesh of `BOX_SIZE` boxes
    static_sky: np.ndarray  # (row, column): the median frame


def subtract_static_sky(cube: np.ndarray, psfs: np.ndarray) -> Differences:
    """Subtract the background, the median frame, and what changes of seeing leave of the stars.

    Parameters
    ----------
    cube : (frame, row, column) `~numpy.ndarray`
        Float32, on one flux scale, with NaN for missing pixels. It is overwritten.
    psfs : (frame, side, side) `~numpy.ndarray`

    Returns
    -------
    `Differences`
    """
    weights, sky_weights = _subtract_backgrounds(cube)
    tops = range(0, cube.shape[1], _MEDIAN_ROWS)
    bands = [cube_statistic(cube[:, top : top + _MEDIAN_ROWS], "median") for top in tops]
    static_sky = nan_to_zero(np.concatenate(bands))
    cube -= static_sky

    frame_weights = [np.median(sample[sample > 0]) for sample in weights[:, ::4, ::4] if sample.any()]
    if frame_weights:
        subtract_star_residuals(cube, weights, static_sky, noise=float(np.median(frame_weights) ** -0.5))

    # A clipped mean is less noisy than the median, so it has the last word.
    in_template = np.empty(cube.shape, bool)
    weighted_sum = np.zeros(cube.shape[1:], np.float32)
    template_weight = np.zeros(cube.shape[1:], np.float32)
    for index, (frame, weight) in enumerate(zip(cube, weights)):
        frame[weight == 0] = 0
        _subtract_residual_background(frame, weight)
        # Bright movers and cosmic rays stay out, or they would leave holes in the other frames.
        in_template[index] = ~_find_outliers(frame, weight, psfs[index])
        kept_weight = weight * in_template[index]
        template_weight += kept_weight
        weighted_sum += kept_weight * frame
    cube -= weighted_sum / np.maximum(template_weight, _TINY)

    # A pixel that no other frame shows can't be told from the static sky.
    unconfirmed = np.count_nonzero(weights, axis=0) < 2
    for frame, weight in zip(cube, weights):
        weight[unconfirmed] = 0
        frame[weight == 0] = 0
    return Differences(cube, weights, in_template, template_weight, sky_weights, static_sky)


def mesh_means(image: np.ndarray) -> np.ndarray:
    """Return the mean of each box of `BOX_SIZE` pixels, counting pixels beyond the image as 0."""
    padded = np.pad(image, [(0, -size % BOX_SIZE) for size in image.shape])
    return cv2.resize(padded, None, fx=1 / BOX_SIZE, fy=1 / BOX_SIZE, interpolation=cv2.INTER_AREA)


def _subtract_backgrounds(cube: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subtract each frame's background in place, and return its inverse variance by pixel and by box."""
    weights = np.empty_like(cube)
    meshes = []
    for frame, weight in zip(cube, weights):
        frame[_find_constant_areas(frame)] = np.nan
        binned = BinnedImage(frame, 1)
        mesh = cv2.blur(binned.background_rms, ksize=(3, 3)) ** -2
        frame -= binned.background_image()
        weight[:] = interpolate_mesh(mesh, frame.shape, box_size=BOX_SIZE)
        weight[np.isnan(frame)] = 0
        meshes.append(mesh)
    return weights, np.array(meshes)


def _find_constant_areas(frame: np.ndarray) -> np.ndarray:
    """Padding and clipped areas, which have no noise and show nothing."""
    constant = np.zeros(frame.shape, bool)
    np.equal(frame[1:, 1:], frame[:-1, :-1], out=constant[1:, 1:])
    if not constant[::2, ::2].any():
        return constant
    # An opening drops the pixels that are equal by chance.
    cores = cv2.erode(constant.view(np.uint8), np.ones((5, 5), np.uint8))
    return cv2.dilate(cores, np.ones((7, 7), np.uint8)).view(bool)


def _subtract_residual_background(frame: np.ndarray, weight: np.ndarray) -> None:
    """Take off what the frame's own background missed, such as thin cloud."""
    inverse_sigma = np.sqrt(weight)
    clipped = (frame * inverse_sigma).clip(-_BACKGROUND_CLIP, _BACKGROUND_CLIP)
    mesh = mesh_means(clipped) / np.maximum(mesh_means(inverse_sigma), _TINY)
    frame -= interpolate_mesh(cv2.medianBlur(mesh, ksize=3), frame.shape, box_size=BOX_SIZE)


def _find_outliers(frame: np.ndarray, weight: np.ndarray, psf: np.ndarray) -> np.ndarray:
    """Significant pixels and point sources of either sign, grown by one pixel."""
    snr_image = frame * np.sqrt(weight)
    psf_sigma = float(4 * np.pi * (psf * psf).sum()) ** -0.5  # of the Gaussian with the same effective area
    filtered = cv2.GaussianBlur(snr_image, ksize=(5, 5), sigmaX=psf_sigma)
    filtered_rms = max(robust_std(filtered[::7, ::7][weight[::7, ::7] > 0]), 0.1)
    outliers = np.abs(snr_image) > _PIXEL_CLIP
    outliers |= np.abs(filtered) > _SOURCE_CLIP * filtered_rms
    return cv2.dilate(outliers.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
