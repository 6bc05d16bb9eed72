"""A mover's flux by a matched filter, fitted together with its track and the static sky beneath it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.movers._difference import Differences
from trailmask.movers._exposures import Exposures, overlap

_FITTED = 4  # a position and a velocity, which follow the noise and so raise the flux


class Measurement(NamedTuple):
    """`disagreement` is that of the frames with one another, in standard deviations."""

    track: np.ndarray
    flux: float
    flux_err: float
    disagreement: float


def matched_flux(
    track: np.ndarray, frames: np.ndarray, differences: Differences, exposures: Exposures
) -> Measurement:
    """The search's track is slightly off for a slow mover, which lies in the hole that it left in the sky."""
    most = exposures.fwhm * np.array([0.3, 0.3, 0.6, 0.6])
    for _ in range(4):
        psi, phi = _normal_equations(track, frames, differences, exposures)
        normal = phi.sum(axis=0)
        if normal[0, 0] <= 0:
            return Measurement(track, np.nan, np.nan, np.nan)
        covariance = np.linalg.inv(normal + np.diag([0, 1, 1, 1, 1]) * 1e-5 * normal[0, 0])
        solution = covariance @ psi.sum(axis=0)
        flux, variance = solution[0], covariance[0, 0]
        step = (solution[1:] / max(flux, 5 * variance**0.5)).clip(-most, most)
        track = track + step
        if (np.abs(step) < 0.08 * most).all():
            break
    shown = phi[:, 0, 0] > 1e-3 * phi[:, 0, 0].max()
    freedom = max(shown.sum() - 1, 1)
    misfit = ((psi[:, 0] - phi[:, 0] @ solution)[shown] ** 2 / phi[shown, 0, 0]).sum() / freedom
    # Wilson and Hilferty's normal form of chi-squared.
    disagreement = (misfit ** (1 / 3) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))
    flux /= 1 + _FITTED / 2 * variance / max(flux**2, 25 * variance)
    return Measurement(track, flux, np.sqrt(variance * (misfit if disagreement > 2.5 else 1)), disagreement)


def _normal_equations(
    track: np.ndarray, frames: np.ndarray, differences: Differences, exposures: Exposures
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's share, for the flux and the track's four numbers, with the static sky eliminated."""
    pictures, corners = exposures.pictures(track)
    down, across = (-slope for slope in np.gradient(pictures, axis=(1, 2)))
    times = exposures.times[:, None, None]
    terms = np.stack([pictures, across, down, across * times, down * times], axis=-1)
    size, shape = pictures.shape[1:], differences.sky_weight.shape
    whole, _ = overlap(
        corners[frames].min(axis=0), tuple(np.ptp(corners[frames], axis=0)[::-1] + size), shape
    )
    origin = np.array([whole[1].start or 0, whole[0].start or 0])
    sky_weight = differences.sky_weight[whole].astype(float) + 1e-30
    sums, parts = np.zeros((*sky_weight.shape, 6)), []
    for i in np.flatnonzero(frames):
        (at, own), (box, _) = (
            overlap(corners[i], size, shape),
            overlap(corners[i] - origin, size, sky_weight.shape),
        )
        values, weights = differences.values[i][at], differences.weights[i][at]
        weighted = terms[i][own] * weights[..., None]
        # The sky takes back this mover's bright pixels, so that the fit is linear in the flux.
        returned = weights * ~differences.in_sky[i][at]
        sky_weight[box] += returned
        sums[box] += np.dstack([returned * values, weighted])
        parts.append((box, weighted.reshape(-1, 5), np.dstack([values, terms[i][own]])))
    products = np.array(
        [
            weighted.T @ (both - sums[box] / sky_weight[box][..., None]).reshape(-1, 6)
            for box, weighted, both in parts
        ]
    )
    return products[..., 0], products[..., 1:]
