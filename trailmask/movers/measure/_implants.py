"""Synthetic movers, and the noise against which they are found."""

from __future__ import annotations

import numpy as np
from astropy.table import Table

from trailmask.imaging import BOX_SIZE
from trailmask.movers.prepare import MIN_DISPLACEMENT, Differences, Exposures, overlap_slices
from trailmask.movers.search import Window

IMPLANT_SPACING = 18  # FWHM; implants this far apart seldom meet
_MIN_VISIBLE = 0.25  # the fraction of a source's weight that a frame must show to count


def draw_implants(
    window: Window,
    rng: np.random.Generator,
    *,
    count: int,
    fwhm: float,
    max_displacement: float,
    flux_range: tuple[float, float],
) -> Table:
    """Draw implants uniformly in position, in the velocities that are searched, and in magnitude.

    Parameters
    ----------
    window : tuple of slice
        The rows and columns in which they lie at time 0.
    rng : `numpy.random.Generator`
    count : int
    fwhm, max_displacement : float
        In pixels.
    flux_range : tuple of float
        The lowest and the highest, in the frames' unit.

    Returns
    -------
    `~astropy.table.Table`
        With the columns ``trajectories``, of shape (count, 4), and ``flux``.
    """
    rows, columns = window
    y = rng.uniform(rows.start, rows.stop - 1, size=count)
    x = rng.uniform(columns.start, columns.stop - 1, size=count)
    lengths = np.sqrt(rng.uniform((MIN_DISPLACEMENT * fwhm) ** 2, max_displacement**2, size=count))
    angles = 2 * np.pi * rng.random(count)
    faintest, brightest = flux_range
    fluxes = faintest * (brightest / faintest) ** rng.random(count)
    trajectories = np.column_stack([x, y, lengths * np.cos(angles), lengths * np.sin(angles)])
    return Table({"trajectories": trajectories, "flux": fluxes})


def measure_coverage(
    trajectories: np.ndarray, differences: Differences, exposures: Exposures
) -> tuple[np.ndarray, np.ndarray]:
    """Count the frames that show each of (n, 4) trajectories, and give its flux error on empty sky."""
    counts = np.zeros(len(trajectories), int)
    flux_errors = np.full(len(trajectories), np.inf)
    last_box = np.array(differences.sky_weights.shape[:0:-1]) - 1
    for row, trajectory in enumerate(trajectories):
        stamps, corners = exposures.render(trajectory)
        boxes = ((corners + stamps.shape[-1] // 2) // BOX_SIZE).clip(0, last_box)
        phi = 0.0
        for index, (squared_psf, corner, (x, y)) in enumerate(zip(stamps**2, corners, boxes)):
            in_tile, in_stamp = overlap_slices(corner, squared_psf.shape, differences.weights.shape)
            visible = float(squared_psf[in_stamp][differences.weights[index][in_tile] > 0].sum())
            counts[row] += visible > _MIN_VISIBLE * squared_psf.sum()
            phi += visible * differences.sky_weights[index, y, x]
        if phi:
            flux_errors[row] = phi**-0.5
    return counts, flux_errors


def estimate_flux_error(differences: Differences, exposures: Exposures) -> float:
    """Return the flux error of a point source on a tile's empty sky, or NaN if the tile is mostly masked."""
    mostly_shown = (differences.weights[:, ::8, ::8] != 0).mean(axis=(1, 2)) > 0.5
    if not mostly_shown.any():
        return np.nan
    phi = np.median(differences.sky_weights, axis=(1, 2)) * (exposures.psfs**2).sum(axis=(1, 2))
    return float(phi[mostly_shown].sum() ** -0.5)
