"""Search one tile, from its aligned pixels to candidates and their stamps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trailmask.movers.prepare import MIN_DISPLACEMENT, Differences, displacements, subtract_static_sky
from trailmask.movers.search._candidates import MIN_SNR, Candidates, Likelihood, SubStacks
from trailmask.movers.search._cluster import select_distinct
from trailmask.movers.search._likelihood import make_likelihood_images
from trailmask.movers.search._shift_stack import find_peaks, shift_and_stack, velocity_grid
from trailmask.movers.search._smear import group_by_smear
from trailmask.movers.search._stamps import stack_stamps
from trailmask.movers.search._tiles import Tile

_MIN_FITTED_DISPLACEMENT = 0.85 * MIN_DISPLACEMENT  # FWHM; a fit may fall a little short


class Detections(NamedTuple):
    """The result of `search_tile`, in the tile's own pixels."""

    differences: Differences
    peaks: np.ndarray  # (m, 4): every trajectory that the shift-and-stack proposed
    candidates: Candidates  # those that survived clipping and clustering, strongest first
    substacks: SubStacks
    stamps: np.ndarray  # circularised, as from `stack_stamps`


def search_tile(tile: Tile, *, min_snr: float = MIN_SNR) -> Detections:
    """Run all the steps that come before the networks. The tile's pixels are overwritten."""
    exposures = tile.exposures
    differences = subtract_static_sky(tile.cube, exposures.psfs)
    psi, phi = make_likelihood_images(differences, exposures.psfs)
    grid = velocity_grid(tile.max_displacement, fwhm=exposures.fwhm)
    groups = group_by_smear(grid, psi, phi, exposures)
    peaks, candidate_groups, substack_groups = zip(
        *(_search_velocities(tile, *group, min_snr=min_snr) for group in groups)
    )
    del psi, phi  # the stamps need their memory
    candidates = Candidates(*map(np.concatenate, zip(*candidate_groups)))
    substacks = SubStacks(*map(np.concatenate, zip(*substack_groups)))

    distinct = select_distinct(candidates, exposures)
    candidates = candidates.take(distinct)
    stamps = stack_stamps(candidates.trajectories, candidates.kept, differences, exposures, circularise=True)
    return Detections(differences, np.concatenate(peaks), candidates, substacks.take(distinct), stamps)


def is_moving(trajectories: np.ndarray, *, fwhm: float) -> np.ndarray:
    """Return whether each of (n, 4) fitted trajectories goes far enough to be told from a star."""
    return displacements(trajectories) > _MIN_FITTED_DISPLACEMENT * fwhm


def _search_velocities(
    tile: Tile, velocities: np.ndarray, psi: np.ndarray, phi: np.ndarray, *, min_snr: float
) -> tuple[np.ndarray, Candidates, SubStacks]:
    exposures = tile.exposures
    shifts = np.rint(velocities[:, None] * exposures.times[:, None]).astype(int)
    retained = exposures.retained_fractions(np.hypot(*velocities.T))
    snr, velocity_index = shift_and_stack(psi, phi, shifts, retained, tile.window)
    rows, columns = tile.window
    peaks = find_peaks(snr, velocity_index, velocities, fwhm=exposures.fwhm, min_snr=min_snr)
    peaks += [columns.start, rows.start, 0, 0]

    likelihood = Likelihood(psi, phi, exposures)
    candidates = likelihood.score(likelihood.refine(peaks))
    in_range = is_moving(candidates.trajectories, fwhm=exposures.fwhm)
    in_range &= displacements(candidates.trajectories) < tile.max_displacement + exposures.fwhm
    candidates = candidates.take(in_range & (candidates.snr >= min_snr))
    return peaks, candidates, likelihood.measure_substacks(candidates)
