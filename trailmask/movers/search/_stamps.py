"""Stack a postage stamp along each trajectory."""

from __future__ import annotations

from math import ceil

import cv2
import numpy as np

from trailmask.imaging import gaussian
from trailmask.movers.prepare import Differences, Exposures, directions

STAMP_SIZE = 43  # pixels, as in Fraser's "Detecting Moving Objects With Machine Learning"
STAMP_FWHM = 3.0  # pixels; stars have this width in every stamp, so that one network serves any telescope
_MIN_PIXEL_SCALE = 0.6  # frame pixels per stamp pixel; enlarging more would only smooth the noise
_MAX_SAMPLE_STEP = 1.4  # frame pixels; a coarser stamp is oversampled and binned, so that it loses no light
_MAX_ELONGATION = 5
_BATCH_SIZE = 100  # stamps that aren't oversampled; OpenCV's maps have at most 32,767 rows
_TRIAL_WIDTHS = np.geomspace(0.3, 3, 41)  # in stellar FWHM


def stack_stamps(
    trajectories: np.ndarray,
    frames: np.ndarray,
    differences: Differences,
    exposures: Exposures,
    *,
    circularise: bool = False,
) -> np.ndarray:
    """Stack the difference images, and the static sky, along trajectories.

    Parameters
    ----------
    trajectories : (n, 4) `~numpy.ndarray`
    frames : (n, frame) `~numpy.ndarray`
        Which frames go into each stamp.
    differences : `Differences`
    exposures : `Exposures`
    circularise : bool, optional
        Whether to squeeze each stamp along the motion, so that a smeared source is round.

    Returns
    -------
    (n, 2, `STAMP_SIZE`, `STAMP_SIZE`) `~numpy.ndarray`
        The weighted mean over its noise, and the static sky that lay beneath it. They are scaled so that a
        point source's peak is its S/N.
    """
    elongations = np.ones(len(trajectories))
    if circularise:
        elongations = np.minimum(exposures.elongations(trajectories), _MAX_ELONGATION)
    pixel_scale = max(exposures.fwhm / STAMP_FWHM, _MIN_PIXEL_SCALE)
    along = directions(trajectories)
    stretches = np.eye(2) + np.einsum("k,ki,kj->kij", elongations - 1, along, along)
    to_frame = (pixel_scale * stretches).astype(np.float32)
    oversampling = np.ceil(pixel_scale * elongations / _MAX_SAMPLE_STEP).astype(int)
    positions = exposures.positions(trajectories).astype(np.float32)
    weighted_data = differences.data * differences.weights

    totals = np.zeros((3, len(trajectories), STAMP_SIZE, STAMP_SIZE), np.float32)
    for factor in np.unique(oversampling):
        side = STAMP_SIZE * factor
        steps = (np.arange(side) - (side - 1) / 2) / factor
        grid = np.array(np.meshgrid(steps, steps), np.float32).reshape(2, -1)
        group = np.flatnonzero(oversampling == factor)
        for batch in np.array_split(group, ceil(len(group) * factor / _BATCH_SIZE)):
            offsets = (to_frame[batch] @ grid).reshape(len(batch), 2, side, side)
            for index in np.flatnonzero(frames[batch].any(axis=0)):
                used = frames[batch, index]
                rows = batch[used]
                x = offsets[used, 0] + positions[rows, index, 0, None, None]
                y = offsets[used, 1] + positions[rows, index, 1, None, None]
                images = weighted_data[index], differences.weights[index], differences.static_sky
                totals[:, rows] += [_sample_stamps(image, x, y) for image in images]

    sums, weights, static_sky = totals
    stack_weights = frames @ np.median(differences.sky_weights, axis=(1, 2))
    static_sky *= (np.sqrt(stack_weights) / np.maximum(frames.sum(axis=1), 1))[:, None, None]
    stamps = np.stack([sums / np.sqrt(weights + np.float32(1e-30)), static_sky], axis=1)
    psf = exposures.psfs.mean(axis=0)
    peak_to_snr = np.linalg.norm(psf) / psf.max() * np.sqrt(elongations)
    return stamps * peak_to_snr.astype(np.float32)[:, None, None, None]


def measure_relative_widths(stamps: np.ndarray) -> np.ndarray:
    """Return the FWHM of the source in each of `stack_stamps`' stamps, over that of a star."""
    offsets = np.arange(STAMP_SIZE) - STAMP_SIZE // 2
    filters = gaussian(offsets / _TRIAL_WIDTHS[:, None], fwhm=STAMP_FWHM)
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    responses = ((filters @ stamps[:, 0]) * filters).sum(axis=-1)
    return _TRIAL_WIDTHS[responses.argmax(axis=1)]


def _sample_stamps(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Interpolate an image at (stamp, row, column) positions, and bin to the size of a stamp."""
    count, _, side = x.shape
    column = cv2.remap(image, x.reshape(-1, side), y.reshape(-1, side), cv2.INTER_LINEAR)
    binned = cv2.resize(column, (STAMP_SIZE, count * STAMP_SIZE), interpolation=cv2.INTER_AREA)
    return binned.reshape(count, STAMP_SIZE, STAMP_SIZE)
