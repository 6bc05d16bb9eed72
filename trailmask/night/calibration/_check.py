"""Check that calibration made a frame's sky better, and not worse."""

from __future__ import annotations

import numpy as np

from trailmask.imaging import nanmedian
from trailmask.night.calibration._exposure import measure_noise, subsample

_MESH_SIZE = 8  # boxes along each side
_MAX_GROWTH = 1.5  # of the sky's unevenness
# What may be added to that, as a flat panel's own unevenness does:
_SKY_TOLERANCE = 0.01  # of the sky's level
_NOISE_TOLERANCE = 0.3  # of a pixel's noise
_MAX_IMPRINT = 0.005  # of the sky's level
_MIN_EXPLAINED = 0.7  # the fraction of the sky's variance that the flat's imprint must account for


def measure_sky(pixels: np.ndarray) -> np.ndarray:
    """Return the median in each box of a coarse mesh, as a flat array with NaN for empty boxes."""
    sample = subsample(pixels)
    height, width = (length // _MESH_SIZE for length in sample.shape)
    if not height or not width:
        return np.full(_MESH_SIZE**2, np.nan)
    boxes = sample[: height * _MESH_SIZE, : width * _MESH_SIZE].reshape(_MESH_SIZE, height, _MESH_SIZE, width)
    return nanmedian(boxes.swapaxes(1, 2).reshape(_MESH_SIZE**2, -1)).astype(float)


def check_sky(before: np.ndarray, pixels: np.ndarray, *, unsafe_inverse_flat: np.ndarray | None) -> None:
    """Refuse a calibrated frame whose sky is negative, or less flat than it was.

    Parameters
    ----------
    before : ndarray
        From `measure_sky`, for the frame as it was read.
    pixels : ndarray
        The calibrated frame.
    unsafe_inverse_flat : ndarray or None
        The inverse of the flat, if it was applied without knowing the frame's bias level.

    Raises
    ------
    ValueError
    """
    after = measure_sky(pixels)
    is_measured = np.isfinite(before) & np.isfinite(after)
    if is_measured.sum() < _MESH_SIZE:
        return
    sky = float(np.median(after[is_measured]))
    noise = measure_noise(pixels)
    if sky < -noise:
        raise ValueError(
            f"its sky is negative after calibration ({sky:.4g}, with a noise of {noise:.3g}): the darks or "
            "bias frames have another offset or a light leak, or the lights were calibrated already"
        )

    tolerance = _SKY_TOLERANCE * abs(sky) + _NOISE_TOLERANCE * noise
    unevenness = _remove_gradient(after, is_measured)
    original = _remove_gradient(before, is_measured).std()
    if unevenness.std() > _MAX_GROWTH * original + tolerance:
        raise ValueError(
            f"its sky is less flat after calibration (it varies by {unevenness.std():.3g}, and by "
            f"{original:.3g} before): the flats or darks are from another setup, or were applied already"
        )
    if unsafe_inverse_flat is not None and unevenness.std() > _MAX_IMPRINT * sky:
        imprint = _remove_gradient(measure_sky(unsafe_inverse_flat), is_measured)
        if imprint @ unevenness > np.sqrt(_MIN_EXPLAINED * (imprint @ imprint) * (unevenness @ unevenness)):
            raise ValueError(
                "the flat is printed into its sky, because its bias level is still in it; "
                "give bias frames, or darks that hold the bias"
            )


def _remove_gradient(mesh: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """A real sky slopes, and a flat may rightly uncover that."""
    rows, columns = np.indices((_MESH_SIZE, _MESH_SIZE)).reshape(2, -1)
    design = np.column_stack([np.ones(mesh.size), rows, columns])[is_measured]
    values = mesh[is_measured]
    return values - design @ np.linalg.lstsq(design, values)[0]
