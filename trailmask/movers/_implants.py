"""Synthetic movers, drawn with the frames' own PSF."""

from __future__ import annotations

import numpy as np
from astropy.table import Table

from trailmask.imaging import BOX_SIZE
from trailmask.movers._difference import Differences
from trailmask.movers._exposures import Exposures, overlap
from trailmask.movers._shift_stack import SLOWEST

SPACING = 18  # in FWHM: implants this far apart seldom meet


def random_implants(
    count: int,
    window: tuple[slice, slice],
    fwhm: float,
    reach: float,
    fluxes: tuple[float, float],
    rng: np.random.Generator,
) -> Table:
    """Even over the window, over the velocities that are searched, and in magnitude."""
    y, x = (rng.uniform(part.start, part.stop - 1, count) for part in window)
    motions = np.sqrt(rng.uniform((SLOWEST * fwhm) ** 2, reach**2, count)) * np.exp(
        2j * np.pi * rng.random(count)
    )
    flux = fluxes[0] * (fluxes[1] / fluxes[0]) ** rng.random(count)
    return Table({"track": np.column_stack([x, y, motions.real, motions.imag]), "flux": flux})


def add_implants(cube: np.ndarray, tracks: np.ndarray, fluxes: np.ndarray, exposures: Exposures) -> None:
    """A flux may be one value, or one for each frame."""
    for track, flux in zip(np.array(tracks), np.array(fluxes)):
        pictures, corners = exposures.pictures(track)
        for frame, picture, corner in zip(cube, pictures * np.reshape(flux, (-1, 1, 1)), corners):
            at, own = overlap(corner, picture.shape, frame.shape)
            frame[at] += picture[own]


def coverage_of(
    tracks: np.ndarray, differences: Differences, exposures: Exposures
) -> tuple[np.ndarray, np.ndarray]:
    """The number of frames that show each track, and the flux error that their empty sky alone would give."""
    counts, errors = np.zeros(len(tracks), int), np.full(len(tracks), np.inf)
    for row, track in enumerate(tracks):
        pictures, corners = exposures.pictures(track)
        phi = 0.0
        for picture, corner, weights, mesh in zip(pictures, corners, differences.weights, differences.meshes):
            at, own = overlap(corner, picture.shape, weights.shape)
            shown = float((picture[own] ** 2)[weights[at] > 0].sum())
            x, y = ((corner + len(picture) // 2) // BOX_SIZE).clip(0, np.array(mesh.shape[::-1]) - 1)
            counts[row] += shown > 0.25 * (picture**2).sum()
            phi += shown * mesh[y, x]
        errors[row] = phi**-0.5 if phi else np.inf
    return counts, errors
