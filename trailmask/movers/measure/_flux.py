"""PSF photometry of a mover, fitted together with its trajectory and the static sky beneath it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.movers.prepare import Differences, Exposures, overlap_slices
from trailmask.movers.search import Candidates

_MOTION_PARAMETERS = 4  # x, y, dx and dy
_MAX_ITERATIONS = 4
_MAX_STEP = np.array([0.3, 0.3, 0.6, 0.6])  # FWHM, in one iteration
_CONVERGED = 0.08  # of the largest step
_DAMPING = 1e-5 * np.diag([0, 1, 1, 1, 1])  # keeps the trajectory solvable, and leaves the flux alone
_SNR_FLOOR = 5  # a flux is taken to be at least this significant wherever it divides
_MIN_FRAME_WEIGHT = 1e-3  # of the best frame's; a frame with less is no degree of freedom
_VARIABLE = 2.5  # sigma of disagreement, above which the error is scaled to the frames' scatter


class Photometry(NamedTuple):
    """The result of `fit_movers`. All but the trajectory are NaN where no pixel has weight."""

    trajectories: np.ndarray  # (n, 4), refined
    flux: np.ndarray  # (n,), in the frames' unit
    flux_err: np.ndarray
    disagreement: np.ndarray  # of the frames' fluxes with one another, in standard deviations


def fit_movers(candidates: Candidates, differences: Differences, exposures: Exposures) -> Photometry:
    """Fit the flux and trajectory of each candidate, in the frames that it kept.

    The search's trajectory is slightly off for a slow mover, which lies in the hole that it left in the
    template. With the static sky as a free parameter, no flux is lost to that hole.
    """
    count = len(candidates.snr)
    result = Photometry(np.empty((count, 4)), *np.empty((3, count)))
    for row, (trajectory, frames) in enumerate(zip(candidates.trajectories, candidates.kept)):
        for field, value in zip(result, _fit_mover(trajectory, frames, differences, exposures)):
            field[row] = value
    return result


def _fit_mover(
    trajectory: np.ndarray, frames: np.ndarray, differences: Differences, exposures: Exposures
) -> tuple[np.ndarray, float, float, float]:
    """One row of `Photometry`, by Gauss-Newton steps. The flux is the first parameter."""
    max_step = exposures.fwhm * _MAX_STEP
    for _ in range(_MAX_ITERATIONS):
        vectors, matrices = _make_normal_equations(trajectory, frames, differences, exposures)
        normal = matrices.sum(axis=0)
        if normal[0, 0] <= 0:
            return trajectory, np.nan, np.nan, np.nan
        covariance = np.linalg.inv(normal + _DAMPING * normal[0, 0])
        solution = covariance @ vectors.sum(axis=0)
        flux = solution[0]
        variance = covariance[0, 0]
        # The other parameters are the flux times the change of the trajectory.
        step = solution[1:] / max(flux, _SNR_FLOOR * variance**0.5)
        step = step.clip(-max_step, max_step)
        trajectory = trajectory + step
        if (np.abs(step) < _CONVERGED * max_step).all():
            break

    weights = matrices[:, 0, 0]
    residuals = vectors[:, 0] - matrices[:, 0] @ solution
    used = weights > _MIN_FRAME_WEIGHT * weights.max()
    degrees_of_freedom = max(used.sum() - 1, 1)
    reduced_chi_squared = (residuals[used] ** 2 / weights[used]).sum() / degrees_of_freedom
    disagreement = _chi_squared_to_sigma(reduced_chi_squared, degrees_of_freedom)

    # The fitted trajectory follows the noise, which raises the flux.
    flux /= 1 + _MOTION_PARAMETERS / 2 * variance / max(flux**2, _SNR_FLOOR**2 * variance)
    if disagreement > _VARIABLE:
        variance *= reduced_chi_squared
    return trajectory, flux, np.sqrt(variance), disagreement


def _chi_squared_to_sigma(reduced_chi_squared: float, degrees_of_freedom: int) -> float:
    """By Wilson & Hilferty (1931), which stays finite where the exact tail underflows."""
    variance = 2 / (9 * degrees_of_freedom)
    return (reduced_chi_squared ** (1 / 3) - 1 + variance) / np.sqrt(variance)


def _make_normal_equations(
    trajectory: np.ndarray, frames: np.ndarray, differences: Differences, exposures: Exposures
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's vector (frame, 5) and matrix (frame, 5, 5), with the static sky eliminated."""
    stamps, corners = exposures.render(trajectory)
    by_y, by_x = np.gradient(-stamps, axis=(1, 2))
    times = exposures.times[:, None, None]
    designs = np.stack([stamps, by_x, by_y, by_x * times, by_y * times], axis=-1)
    parameters = designs.shape[-1]

    # The box that the source sweeps over, in which every pixel's static sky is a free parameter.
    stamp_shape = stamps.shape[1:]
    tile_shape = differences.template_weight.shape
    box_shape = tuple(np.ptp(corners[frames], axis=0)[::-1] + stamp_shape)
    (rows, columns), _ = overlap_slices(corners[frames].min(axis=0), box_shape, tile_shape)
    origin = np.array([columns.start, rows.start])
    template_weight = differences.template_weight[rows, columns].astype(float) + 1e-30

    # The data and the design go through the same sums, as the first column and the rest.
    template_sums = np.zeros((*template_weight.shape, 1 + parameters))
    cutouts = []
    for index in np.flatnonzero(frames):
        in_tile, in_stamp = overlap_slices(corners[index], stamp_shape, tile_shape)
        in_box, _ = overlap_slices(corners[index] - origin, stamp_shape, template_weight.shape)
        data = differences.data[index][in_tile]
        weights = differences.weights[index][in_tile]
        design = designs[index][in_stamp]
        weighted_design = design * weights[..., None]
        # The template takes back this mover's clipped pixels, so that the fit is linear in the flux.
        clipped_weights = weights * ~differences.in_template[index][in_tile]
        template_weight[in_box] += clipped_weights
        template_sums[in_box] += np.dstack([clipped_weights * data, weighted_design])
        cutouts.append((in_box, weighted_design, np.dstack([data, design])))

    products = np.empty((len(cutouts), parameters, 1 + parameters))
    for product, (in_box, weighted_design, data_and_design) in zip(products, cutouts):
        less_template = data_and_design - template_sums[in_box] / template_weight[in_box][..., None]
        product[:] = weighted_design.reshape(-1, parameters).T @ less_template.reshape(-1, 1 + parameters)
    return products[..., 0], products[..., 1:]
