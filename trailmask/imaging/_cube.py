"""Statistics over the frames of a cube, ignoring NaN. A cube is an array whose first axis counts frames."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from astropy.stats import mad_std

from trailmask.imaging._statistics import MAD_TO_STD, nanmedian

Statistic = str | Callable[..., np.ndarray]


def count_valid(cube: np.ndarray) -> np.ndarray:
    """Return the number of frames that are not NaN at each pixel, in the shape of one frame."""
    return len(cube) - np.isnan(cube).sum(axis=0, dtype=np.int32)


def cube_statistic(cube: np.ndarray, statistic: Statistic) -> np.ndarray:
    """Return a statistic over the frames.

    Parameters
    ----------
    cube : (frame, ...) `~numpy.ndarray` of float
        With NaN for the values to leave out.
    statistic : str or callable
        ``"mean"``, ``"median"``, ``"std"`` or ``"mad_std"``; or a function of a masked array and ``axis``.

    Returns
    -------
    `~numpy.ndarray`
        In the shape of one frame, with NaN where no frame has a value.
    """
    if statistic in _FAST_STATISTICS:
        return _FAST_STATISTICS[statistic](cube)
    if callable(statistic):
        return np.ma.filled(statistic(np.ma.masked_invalid(cube), axis=0), np.nan)
    raise ValueError(
        f"Got the statistic {statistic!r}; expected a function, 'mean', 'median', 'std' or 'mad_std'."
    )


def _mean(cube: np.ndarray) -> np.ndarray:
    # Few pixels have a NaN, so only those pay for leaving it out.
    mean = cube.mean(axis=0)
    incomplete = np.isnan(mean)
    if incomplete.any():
        values = cube[:, incomplete]
        with np.errstate(invalid="ignore"):
            mean[incomplete] = np.nansum(values, axis=0) / count_valid(values)
    return mean


def _std(cube: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean(np.square(cube - _mean(cube))))


def _median(cube: np.ndarray) -> np.ndarray:
    # Sorting is several times faster along a contiguous axis.
    by_pixel = np.ascontiguousarray(cube.reshape(len(cube), -1).T)
    return nanmedian(by_pixel).reshape(cube.shape[1:])


def _mad_std(cube: np.ndarray) -> np.ndarray:
    return MAD_TO_STD * _median(np.abs(cube - _median(cube)))


# By name, and by the library functions that users of ccdproc pass for the same.
_FAST_STATISTICS: dict[Statistic, Callable[[np.ndarray], np.ndarray]] = {
    **dict.fromkeys(["mean", np.mean, np.nanmean, np.ma.mean], _mean),
    **dict.fromkeys(["median", np.median, np.nanmedian, np.ma.median], _median),
    **dict.fromkeys(["std", np.std, np.nanstd, np.ma.std], _std),
    **dict.fromkeys(["mad_std", mad_std], _mad_std),
}
