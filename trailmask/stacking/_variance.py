"""The variance of a stack, from the frames' stated uncertainties and from their scatter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trailmask.imaging import nanmedian
from trailmask.series import Skies, StackFrame

_SAMPLED_ROWS = 32  # enough for the median of a variance plane
_VARIANCE_TOLERANCE = 0.2  # a stated variance this much too low is only 10% off as an error
_SIGNIFICANCE = 4.0  # standard errors by which a measured variance must exceed the expected one
_PRIOR_FRAMES = 4  # how many frames' worth of trust a pixel's variance puts in the sky's


class FrameVariances:
    """The variance of each scaled frame's pixels.

    An uncertainty may be incomplete: a raw frame has none, and inherits that of the master bias alone. So
    it is checked against the noise that the frames' differences show.

    Attributes
    ----------
    is_complete : bool
        Whether all frames state an uncertainty that explains their noise. If not, the variances are only
        right for the sky, and each pixel's scatter must correct them.
    """

    def __init__(self, frames: Sequence[StackFrame], scales: np.ndarray, skies: Skies) -> None:
        self._stated = [frame.variance for frame in frames if frame.variance is not None]
        self._scales = scales
        self._unstated = skies.variance
        self.is_complete = False
        if len(self._stated) < len(frames):
            self._stated = []
            return

        height = skies.shape[0]
        rows = range(0, height, max(1, height // _SAMPLED_ROWS))
        step = max(1, skies.shape[1] // _SAMPLED_ROWS) | 1
        samples = np.concatenate(
            [self._read_stated(slice(row, row + 1))[:, :, 0, ::step] for row in rows], axis=2
        )
        typical = np.nan_to_num(nanmedian(samples))
        tolerance = _VARIANCE_TOLERANCE + _SIGNIFICANCE * np.sqrt(2 / skies.n_samples)
        explained = skies.variance.sum(axis=0) <= (1 + tolerance) * typical.sum(axis=0)
        # A lone frame has no differences to tell its noise from its structure.
        self.is_complete = len(frames) == 1 or bool(explained.all())
        self._unstated = np.maximum(skies.variance - typical, 0)

    def read(self, rows: slice) -> np.ndarray:
        """Return the variances in a shape that broadcasts to (frame, plane, row, column)."""
        if self.is_complete:
            return self._read_stated(rows)
        unstated = self._unstated[..., None, None]
        return self._read_stated(rows) + unstated if self._stated else unstated

    def _read_stated(self, rows: slice) -> np.ndarray:
        return np.array([variance[:, rows] * scale**2 for variance, scale in zip(self._stated, self._scales)])


def weighted_mean(
    values: np.ndarray, weights: np.ndarray, variances: np.ndarray, *, use_scatter: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the first axis, and its variance.

    Parameters
    ----------
    values : `~numpy.ndarray`
        Shaped (frame, ...). They are overwritten.
    weights, variances : `~numpy.ndarray`
        In shapes that broadcast to the values.
    use_scatter : bool
        Whether to correct the variance by the scatter of each pixel's values.
    """
    total_weight = weights.sum(axis=0)
    mean = np.einsum("i...,i...->...", values, weights) / total_weight
    variance = (weights**2 * variances).sum(axis=0) / total_weight**2
    if not use_scatter:
        return mean, np.broadcast_to(variance, mean.shape).copy()

    values -= mean
    squares = np.einsum("i...,i...->...", np.square(values, out=values), weights)
    expected_squares = (weights * variances).sum(axis=0) - total_weight * variance
    freedom = np.maximum((weights > 0).sum(axis=0) - 1, 0)
    has_scatter = freedom > 0
    # Frames with no noise in the sky give no expectation, and the usual sample variance serves.
    sample_factor = 1 / total_weight / np.maximum(freedom, 1)
    factor = np.where(expected_squares > 0, variance / expected_squares, sample_factor)
    from_scatter = squares * np.where(has_scatter, factor, 0)

    # A few frames' scatter is noisy, so it leans on the sky's unless it is clearly larger, as in stars.
    threshold = np.where(has_scatter, expected_squares * (1 + _SIGNIFICANCE * np.sqrt(2 / freedom)), np.inf)
    trust = freedom / (freedom + _PRIOR_FRAMES)
    blended = trust * from_scatter + (1 - trust) * variance
    return mean, np.where(squares > threshold, from_scatter, blended)


def median_variance_ratio(count: np.ndarray) -> np.ndarray:
    """The variance of the median of `count` normal values over that of their mean.

    It is exact for one and two values, and tends to pi / 2.
    """
    offset = np.where(count % 2, np.pi / 2 - 1, np.pi - 2)
    return np.pi / 2 * count / (count + offset)
