"""Straight trajectories through a series.

Inside the search, time runs from -0.5 at the earliest frame to 0.5 at the latest. A trajectory is a row
(x, y, dx, dy), in pixels of the reference frame: its position at time 0, and its motion over the series.
"""

from __future__ import annotations

import numpy as np

POSITION = np.s_[..., :2]
MOTION = np.s_[..., 2:]

MIN_DISPLACEMENT = 1.5  # FWHM over the series; anything slower is subtracted with the static sky


def displacements(trajectories: np.ndarray) -> np.ndarray:
    """Return how far each of (n, 4) trajectories moves over the series, as (n,) pixels."""
    return np.hypot(*trajectories[MOTION].T)


def directions(trajectories: np.ndarray) -> np.ndarray:
    """Return the (n, 2) unit vectors along (n, 4) trajectories, with zeros for those that don't move."""
    return trajectories[MOTION] / (displacements(trajectories)[:, None] + 1e-9)


def match_trajectories(
    trajectories: np.ndarray, others: np.ndarray, *, tolerance: float | np.ndarray
) -> np.ndarray:
    """Find, for each trajectory, the first of ``others`` that is close to it at both ends of the series.

    Parameters
    ----------
    trajectories, others : `~numpy.ndarray`
        Of shapes (n, 4) and (m, 4).
    tolerance : float or (n,) `~numpy.ndarray`
        In pixels.

    Returns
    -------
    (n,) `~numpy.ndarray`
        Indices into ``others``, or -1 where there is no match.
    """
    tolerances = np.broadcast_to(tolerance, len(trajectories))
    end_times = np.array([[-0.5], [0.5]])
    matches = np.full(len(trajectories), -1)
    for row, trajectory in enumerate(trajectories):
        offsets = (others - trajectory)[:, None]
        at_ends = offsets[POSITION] + end_times * offsets[MOTION]
        separations = np.linalg.norm(at_ends, axis=-1).max(axis=1)
        close = np.flatnonzero(separations < tolerances[row])
        if len(close):
            matches[row] = close[0]
    return matches
