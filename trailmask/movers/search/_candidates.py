"""From the peaks of a search to candidates: refine each trajectory, and clip its outlying frames."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from astropy.stats import gaussian_fwhm_to_sigma

from trailmask.imaging import weighted_median
from trailmask.movers.prepare import MOTION, POSITION, Exposures, directions, displacements
from trailmask.series import MIN_FRAMES

MIN_SNR = 5.0
MAX_SUBSTACKS = 3
_THREE_SUBSTACK_SNR = 12  # a fainter candidate has only two

_CLIP_SIGMA = 3.2
_VARIABILITY = 0.25  # the fraction by which an asteroid's flux may change as it rotates
_MEDIAN_VARIANCE = 0.7  # what the median's own error adds, over the variance of the weighted mean
_MAX_FAINT_WEIGHT = 0.25  # the fraction of ΣΦ in frames that lack the source
_MIN_KEPT_WEIGHT = 0.55  # the fraction of ΣΦ that must survive clipping
_MIN_SNR_WITHOUT_BEST = 0.62  # the fraction of the S/N that must remain without the strongest frame
_MIN_COVERAGE = 0.01  # of a frame's highest Φ; below it the frame doesn't show the position

_ITERATIONS = 6
_MAX_STEP = np.array([0.3, 0.3, 0.7, 0.7])  # FWHM, for x, y, dx and dy in one iteration
_CENTRE = np.array([[0, 0]])
_CROSS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
_TINY = 1e-30


class Candidates(NamedTuple):
    """Scored trajectories."""

    trajectories: np.ndarray  # (n, 4)
    snr: np.ndarray  # (n,)
    psi: np.ndarray  # (n, frame)
    phi: np.ndarray  # (n, frame)
    kept: np.ndarray  # (n, frame): whether the frame shows the position, and survived clipping

    def take(self, rows: np.ndarray) -> Candidates:
        return Candidates(*(field[rows] for field in self))


class SubStacks(NamedTuple):
    """Independent positions of each candidate, from parts of the series. Unused parts are NaN."""

    times: np.ndarray  # (n, part)
    positions: np.ndarray  # (n, part, xy), in pixels
    errors: np.ndarray  # (n, part), in pixels

    def take(self, rows: np.ndarray) -> SubStacks:
        return SubStacks(*(field[rows] for field in self))


class Likelihood:
    """The likelihood images of a tile, as (frame, row, column), read along (n, 4) trajectories."""

    def __init__(self, psi: np.ndarray, phi: np.ndarray, exposures: Exposures) -> None:
        self._psi = psi
        self._phi = phi
        self._exposures = exposures
        self._min_phi = _MIN_COVERAGE * phi[:, ::5, ::5].max(axis=(1, 2))
        self._sigma = exposures.fwhm * gaussian_fwhm_to_sigma * np.sqrt(2)  # of a point source in Ψ

    def refine(self, trajectories: np.ndarray) -> np.ndarray:
        """Take Gauss-Newton steps towards the likeliest trajectories, for thousands of them at once."""
        design = np.column_stack([np.ones(len(self._psi)), self._exposures.times])
        max_step = _MAX_STEP * self._exposures.fwhm
        for _ in range(_ITERATIONS):
            gradients, curvatures = self._differentiate(trajectories)
            normal = np.einsum("kn,ni,nj->kij", curvatures, design, design)
            # Damping keeps a trajectory that is seen in one frame solvable.
            normal += np.eye(2) * (1e-3 * normal[:, :1, :1] + 1e-9)
            steps = np.linalg.solve(normal, np.einsum("ni,knc->kic", design, gradients))
            trajectories = trajectories + steps.reshape(-1, 4).clip(-max_step, max_step)
        return trajectories

    def score(self, trajectories: np.ndarray) -> Candidates:
        """Clip outlying frames and measure the S/N. It is 0 if few frames carry it, or several deny it."""
        psi, phi = (values[..., 0] for values in self._sample(trajectories, _CENTRE))
        too_bright, too_faint = _find_outliers(psi, phi)
        kept = (phi > 0) & ~too_bright & ~too_faint
        snr = stacked_snr(psi, phi, kept)

        strongest_frame = (psi * kept).argmax(axis=1)
        other_frames = kept & (np.arange(psi.shape[1]) != strongest_frame[:, None])
        total_weight = phi.sum(axis=1)
        is_steady = (
            (kept.sum(axis=1) >= MIN_FRAMES)
            & ((phi * too_faint).sum(axis=1) <= _MAX_FAINT_WEIGHT * total_weight)
            & ((phi * kept).sum(axis=1) > _MIN_KEPT_WEIGHT * total_weight)
            & (stacked_snr(psi, phi, other_frames) > _MIN_SNR_WITHOUT_BEST * snr)
        )
        snr /= np.sqrt(self._exposures.retained_fractions(displacements(trajectories)))
        return Candidates(trajectories, np.where(is_steady, snr, 0), psi, phi, kept)

    def measure_substacks(self, candidates: Candidates) -> SubStacks:
        """Measure each candidate's position in each of its sub-stacks."""
        frame_times = self._exposures.times
        gradients, curvatures = self._differentiate(candidates.trajectories)
        members = assign_substacks(candidates, frame_times).astype(float)
        information = np.einsum("kpn,kn->kp", members, curvatures)
        information[information <= 0] = np.nan
        times = np.einsum("kpn,kn,n->kp", members, curvatures, frame_times) / information
        trajectories = candidates.trajectories[:, None]
        positions = trajectories[POSITION] + times[..., None] * trajectories[MOTION]
        positions += members @ gradients / information[..., None]
        # The mean of the variances along the smear and across it.
        elongations = self._exposures.elongations(candidates.trajectories)[:, None]
        errors = np.sqrt((1 + elongations**2) / 2 / information)
        return SubStacks(times, positions, errors)

    def _differentiate(self, trajectories: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient (n, frame, xy) and curvature (n, frame) of the log-likelihood against position."""
        step = max(1, round(self._sigma / 2))
        psi, phi = self._sample(trajectories, _CROSS * step)
        central_psi = psi[..., 0]
        central_phi = phi[..., 0]
        too_bright, _ = _find_outliers(central_psi, central_phi)
        used = (central_phi > 0) & ~too_bright
        flux = (central_psi * used).sum(axis=1) / ((central_phi * used).sum(axis=1) + _TINY)
        flux = flux.clip(min=0)[:, None]

        per_unit_flux = psi - flux[..., None] * phi / 2
        ahead = per_unit_flux[..., 1:3]
        behind = per_unit_flux[..., 3:]
        # A difference over whole pixels falls short of the slope of a narrow peak.
        slopes = (ahead - behind) / (2 * step) * np.exp((step / self._sigma) ** 2 / 2)
        # The peak is flatter along a smear, so the same slope calls for a longer step.
        along = directions(trajectories)[:, None]
        slopes_along = (slopes * along).sum(axis=-1, keepdims=True) * along
        slopes += (self._exposures.elongations(trajectories) - 1)[:, None, None] * slopes_along
        return slopes * (flux * used)[..., None], flux**2 * central_phi * used / self._sigma**2

    def _sample(self, trajectories: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ψ and Φ as (n, frame, offset). Both are 0 in a frame that doesn't show the trajectory."""
        centres = self._exposures.positions(trajectories).swapaxes(0, 1)
        positions = (centres[:, :, None] + offsets).astype(np.float32)
        psi, phi = np.zeros((2, *positions.shape[:3]))
        if len(trajectories):  # OpenCV refuses an empty map
            for index, coordinates in enumerate(positions):
                psi[index] = cv2.remap(self._psi[index], coordinates, None, cv2.INTER_LANCZOS4)
                phi[index] = cv2.remap(self._phi[index], coordinates, None, cv2.INTER_LINEAR)
        covered = phi[..., :1] > self._min_phi[:, None, None]
        return (psi * covered).swapaxes(0, 1), (phi * covered).swapaxes(0, 1)


def stacked_snr(psi: np.ndarray, phi: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return ΣΨ / √ΣΦ over the kept frames, which are the last axis."""
    return (psi * kept).sum(axis=-1) / np.sqrt((phi * kept).sum(axis=-1) + _TINY)


def assign_substacks(candidates: Candidates, times: np.ndarray) -> np.ndarray:
    """Split each candidate's frames into successive parts of equal weight, as (n, part, frame) booleans."""
    order = np.argsort(times, kind="stable")
    weights = (candidates.phi * candidates.kept)[:, order]
    quantiles = (weights.cumsum(axis=1) - weights / 2) / (weights.sum(axis=1, keepdims=True) + _TINY)
    counts = np.where(candidates.snr > _THREE_SUBSTACK_SNR, MAX_SUBSTACKS, 2)
    parts = np.empty(weights.shape, int)
    parts[:, order] = quantiles * counts[:, None]
    return (parts[:, None] == np.arange(MAX_SUBSTACKS)[:, None]) & candidates.kept[:, None]


def _find_outliers(psi: np.ndarray, phi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames that are much brighter, and much fainter, than the trajectory's weighted median."""
    fluxes = psi / (phi + _TINY)
    median = weighted_median(fluxes, phi)[:, None]
    median_variance = _MEDIAN_VARIANCE / (phi.sum(axis=1, keepdims=True) + _TINY)
    errors = np.sqrt(1 / (phi + _TINY) + median_variance + (_VARIABILITY * median) ** 2)
    deviations = fluxes - median
    return deviations > _CLIP_SIGMA * errors, deviations < -_CLIP_SIGMA * errors
