"""The likelihood images Ψ and Φ of KBMOD (Whidden et al. 2019, AJ 157, 119).

Ψ is the weighted data filtered with the PSF, and Φ the weights filtered with the squared PSF. Along a
trajectory, a point source's flux is ΣΨ / ΣΦ and its S/N is ΣΨ / √ΣΦ.
"""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import BOX_SIZE, interpolate_mesh, robust_std
from trailmask.movers.prepare import Differences, mesh_means

WELL_COVERED = 0.3  # of a frame's mean Φ; the noise is measured only where Φ is higher
_MIN_RETAINED = 0.2  # of a frame's weight, where it is nearly all of the template
_MIN_RMS = 0.3  # of the expected noise; less means that the frame is nearly empty
_CLIP_SQUARE = 4  # sigma squared
_CLIPPED_VARIANCE = 0.92  # of a unit Gaussian with its squares clipped there
_CLIPPING_EXPONENT = 1.25  # undoes the clipping's compression of higher variances
_VARIANCE_TOLERANCE = 0.04  # chance scatter among boxes, which is not corrected
_TINY = np.float32(1e-30)


def make_likelihood_images(differences: Differences, psfs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute Ψ and Φ for each frame.

    Resampling correlates neighbouring pixels, so the noise is measured on Ψ itself.

    Parameters
    ----------
    differences : `Differences`
        Its weights are corrected in place to match the measured noise.
    psfs : (frame, side, side) `~numpy.ndarray`

    Returns
    -------
    psi, phi : (frame, row, column) `~numpy.ndarray`
        In the inverse, and the inverse square, of the frames' unit.
    """
    psi, phi = np.empty((2, *differences.data.shape), np.float32)
    frame_variances = np.ones(len(psfs), np.float32)
    squares, counts = np.zeros((2, *differences.sky_weights.shape[1:]), np.float32)
    for index, psf in enumerate(psfs):
        signal, weight = _weight_frame(differences, index)
        x_kernel, y_kernel = _separate(psf)
        cv2.sepFilter2D(signal, -1, x_kernel, y_kernel, dst=psi[index], borderType=cv2.BORDER_CONSTANT)
        cv2.sepFilter2D(weight, -1, x_kernel**2, y_kernel**2, dst=phi[index], borderType=cv2.BORDER_CONSTANT)

        covered = phi[index] > WELL_COVERED * phi[index, ::3, ::3].mean()
        snr_image = psi[index] / np.sqrt(phi[index] + _TINY)
        rms = robust_std(snr_image[::3, ::3][covered[::3, ::3]])
        frame_variances[index] = max(rms, _MIN_RMS) ** 2
        clipped = np.minimum(snr_image * snr_image / frame_variances[index], _CLIP_SQUARE)
        squares += mesh_means(clipped * covered)
        counts += mesh_means(covered.astype(np.float32))

    # Read-out patterns make parts of the field noisier than single pixels show.
    expected = np.maximum(_CLIPPED_VARIANCE * cv2.blur(counts, ksize=(3, 3)), np.float32(1e-6))
    ratios = cv2.blur(squares, ksize=(3, 3)) / expected
    box_variances = np.maximum(ratios**_CLIPPING_EXPONENT - _VARIANCE_TOLERANCE, 1)
    pixel_variances = interpolate_mesh(box_variances, psi.shape[1:], box_size=BOX_SIZE)
    for index, frame_variance in enumerate(frame_variances):
        differences.sky_weights[index] /= box_variances * frame_variance
        correction = 1 / (pixel_variances * frame_variance)
        psi[index] *= correction
        phi[index] *= correction
        differences.weights[index] *= correction
    np.einsum("ijk,ijk->jk", differences.weights, differences.in_template, out=differences.template_weight)
    return psi, phi


def _weight_frame(differences: Differences, index: int) -> tuple[np.ndarray, np.ndarray]:
    """One frame's weighted data and weights, allowing for its own part in the template."""
    weight = differences.weights[index]
    in_template = differences.in_template[index]
    # Subtracting a template that includes the frame lowers its signal and its noise alike.
    total_weight = differences.template_weight + weight * ~in_template + _TINY
    retained = weight * (1 - weight / total_weight).clip(min=_MIN_RETAINED)
    # Outliers were left out of the template, and are lowered to match, or the noise would have a long tail.
    return np.where(in_template, weight, retained) * differences.data[index], retained


def _separate(psf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x and y kernels of the nearest separable filter, which is as good to 1% and many times faster."""
    columns, singular_values, rows = np.linalg.svd(psf)
    scale = np.sqrt(singular_values[0])
    return np.abs(rows[0]) * scale, np.abs(columns[:, 0]) * scale
