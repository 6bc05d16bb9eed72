"""From the peaks of a search to candidates: refine each track, clip its frames, and list it once."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import weighted_median
from trailmask.movers._exposures import Exposures
from trailmask.series import MIN_FRAMES

LEAST_SNR = 5.0
PARTS = 3  # the most sub-stacks of one track
_ROUNDING = 0.88  # what whole pixels, the grid and the cap on each frame may leave of a peak
_PIXELS_PER_PEAK = 500  # a field with more is full of residuals, and keeps its best
_CLIP = 3.2
_VARIABILITY = 0.25  # an asteroid's light may change by this share, as it turns
_CROSS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])


class Scored(NamedTuple):
    """Tracks with their S/N, and with Ψ, Φ and whether it counts for each frame."""

    tracks: np.ndarray
    snr: np.ndarray
    psi: np.ndarray
    phi: np.ndarray
    kept: np.ndarray

    def take(self, rows: np.ndarray) -> Scored:
        return Scored(*(values[rows] for values in self))


def peaks(
    snr: np.ndarray, indices: np.ndarray, grid: np.ndarray, fwhm: float, least_snr: float
) -> np.ndarray:
    """The tracks at the local maxima of a search's result."""
    size = int(fwhm) // 2 * 2 + 3
    y, x = np.nonzero(
        (snr > _ROUNDING * least_snr) & (snr == cv2.dilate(snr, np.ones((size, size), np.uint8)))
    )
    best = np.argsort(-snr[y, x])[: min(200 + snr.size // _PIXELS_PER_PEAK, 30_000)]
    return np.column_stack([x[best], y[best], grid[indices[y[best], x[best]]]])


class Likelihood:
    """Ψ and Φ of a tile, read along tracks."""

    def __init__(self, psi: np.ndarray, phi: np.ndarray, exposures: Exposures) -> None:
        self._psi, self._phi, self._exposures = psi, phi, exposures
        self._least_phi = 0.01 * phi[:, ::5, ::5].max(axis=(1, 2))
        self._width = exposures.fwhm / 2.355 * np.sqrt(2)  # of a point source in Ψ

    def refine(self, tracks: np.ndarray) -> np.ndarray:
        """Gauss-Newton steps to the likeliest straight track."""
        design = np.column_stack([np.ones(len(self._psi)), self._exposures.times])
        for _ in range(6):
            pulls, stiffness = self._pulls(tracks)
            normal = np.einsum("kn,ni,nj->kij", stiffness, design, design)
            normal += np.eye(2) * (1e-3 * normal[:, :1, :1] + 1e-9)
            steps = np.linalg.solve(normal, np.einsum("ni,knc->kic", design, pulls)).reshape(-1, 4)
            tracks = tracks + steps.clip(*np.outer([-1, 1], [0.3, 0.3, 0.7, 0.7]) * self._exposures.fwhm)
        return tracks

    def score(self, tracks: np.ndarray) -> Scored:
        """A track that a few frames carry, or that several contradict, gets an S/N of 0."""
        psi, phi = (values[..., 0] for values in self._read(tracks, _CROSS[:1]))
        too_bright, too_faint = _outliers(psi, phi)
        kept = (phi > 0) & ~too_bright & ~too_faint
        shares = self._exposures.shares_left(tracks)
        snr = _snr(psi, phi, kept) / np.sqrt(shares)
        others = kept & (np.arange(psi.shape[1]) != (psi * kept).argmax(axis=1)[:, None])
        steady = (
            (kept.sum(axis=1) >= MIN_FRAMES)
            & ((phi * too_faint).sum(axis=1) <= 0.25 * phi.sum(axis=1))
            & ((phi * kept).sum(axis=1) > 0.55 * phi.sum(axis=1))
            & (_snr(psi, phi, others) > 0.62 * _snr(psi, phi, kept))
        )
        return Scored(tracks, snr * steady, psi, phi, kept)

    def sub_stacks(self, found: Scored) -> np.ndarray:
        """The time, x, y and position error of each track's parts, as (track, part, 4), padded with NaN."""
        pulls, stiffness = self._pulls(found.tracks)
        parts = parts_of(found, self._exposures.times) * 1.0
        with np.errstate(invalid="ignore", divide="ignore"):
            total = np.einsum("kpn,kn->kp", parts, stiffness)
            times = np.einsum("kpn,kn,n->kp", parts, stiffness, self._exposures.times) / total
            places = found.tracks[:, None, :2] + times[..., None] * found.tracks[:, None, 2:]
            places += parts @ pulls / total[..., None]
            errors = np.sqrt((1 + self._exposures.stretches(found.tracks)[:, None] ** 2) / 2 / total)
            return np.dstack([times, places, np.where(total > 0, errors, np.nan)])

    def _pulls(self, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature of each frame's log-likelihood, against the position."""
        step = max(1, round(self._width / 2))
        psi, phi = self._read(tracks, _CROSS * step)
        used = (phi[..., 0] > 0) & ~_outliers(psi[..., 0], phi[..., 0])[0]
        flux = ((psi[..., 0] * used).sum(axis=1) / ((phi[..., 0] * used).sum(axis=1) + 1e-30)).clip(0)[
            :, None
        ]
        values = psi - flux[..., None] * phi / 2
        # A difference over whole pixels falls short of the slope of a narrow peak.
        slopes = (values[..., 1:3] - values[..., 3:]) / (2 * step) * np.exp((step / self._width) ** 2 / 2)
        # The peak is flatter along a smear, so the same slope calls for a longer step.
        directions = tracks[:, None, 2:] / (np.hypot(*tracks[:, 2:].T)[:, None, None] + 1e-9)
        along = (slopes * directions).sum(axis=-1, keepdims=True) * directions
        slopes += (self._exposures.stretches(tracks) - 1)[:, None, None] * along
        return slopes * (flux * used)[..., None], flux**2 * phi[..., 0] * used / self._width**2

    def _read(self, tracks: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As (track, frame, offset). Both are 0 in a frame that doesn't show the track."""
        places = (self._exposures.positions(tracks).swapaxes(0, 1)[:, :, None] + offsets).astype(np.float32)
        psi, phi = np.zeros((2, *places.shape[:3]))
        for i, grid in enumerate(places) if len(tracks) else ():
            psi[i] = cv2.remap(self._psi[i], grid, None, cv2.INTER_LANCZOS4)
            phi[i] = cv2.remap(self._phi[i], grid, None, cv2.INTER_LINEAR)
        shown = phi[..., :1] > self._least_phi[:, None, None]
        return (psi * shown).swapaxes(0, 1), (phi * shown).swapaxes(0, 1)


def _snr(psi: np.ndarray, phi: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return (psi * kept).sum(axis=-1) / np.sqrt((phi * kept).sum(axis=-1) + 1e-30)


def _outliers(psi: np.ndarray, phi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames that are much brighter, and much fainter, than the track's weighted median."""
    fluxes = psi / (phi + 1e-30)
    typical, total = weighted_median(fluxes, phi)[:, None], phi.sum(axis=1, keepdims=True)
    errors = np.sqrt(1 / (phi + 1e-30) + 0.7 / (total + 1e-30) + (_VARIABILITY * typical) ** 2)
    return fluxes - typical > _CLIP * errors, typical - fluxes > _CLIP * errors


def parts_of(found: Scored, times: np.ndarray) -> np.ndarray:
    """Which frames make each sub-stack, as (track, part, frame). A faint track has only two."""
    order = np.argsort(times, kind="stable")
    weights = (found.phi * found.kept)[:, order]
    passed = (weights.cumsum(axis=1) - weights / 2) / (weights.sum(axis=1, keepdims=True) + 1e-30)
    numbers = np.empty(weights.shape, int)
    numbers[:, order] = passed * np.where(found.snr > 12, PARTS, 2)[:, None]
    return (numbers[:, None] == np.arange(PARTS)[:, None]) & found.kept[:, None]


def distinct(found: Scored, exposures: Exposures) -> np.ndarray:
    """The rows, strongest first, that keep enough light where no stronger track passes."""
    positions = exposures.positions(found.tracks)
    shares = np.sqrt(exposures.shares_left(found.tracks))
    claimed = np.zeros(found.kept.shape, bool)
    by_x = np.argsort(found.tracks[:, 0])
    radii = (
        exposures.fwhm * (1 + 1.3 * np.log10(np.maximum(found.snr / 7, 1)))
        + exposures.smears(found.tracks) / 2
    )
    sorted_x, reach = found.tracks[by_x, 0], (np.abs(found.tracks[:, 2]) + radii).max(initial=0)
    rows = []
    for row in np.argsort(-found.snr):
        if claimed[row].any():
            own = found.kept[row] & ~claimed[row]
            if own.sum() < max(MIN_FRAMES, found.kept[row].sum() / 2):
                continue
            if _snr(found.psi[row], found.phi[row], own) < 0.9 * LEAST_SNR * shares[row]:
                continue
        rows.append(row)
        near = by_x[slice(*np.searchsorted(sorted_x, found.tracks[row, 0] + np.array([-reach, reach])))]
        near = near[
            np.abs(found.tracks[near, 1] - found.tracks[row, 1]) < reach + np.abs(found.tracks[near, 3])
        ]
        claimed[near] |= ((positions[near] - positions[row]) ** 2).sum(axis=-1) < radii[row] ** 2
    return np.array(rows, int)


def matches(tracks: np.ndarray, others: np.ndarray, reach: float | np.ndarray) -> np.ndarray:
    """For each track, the first of `others` that is within `reach` at both ends, or -1."""
    result = np.full(len(tracks), -1)
    for i, (track, most) in enumerate(zip(tracks, np.broadcast_to(reach, len(tracks)))):
        offsets = others - track
        ends = offsets[:, None, :2] + np.array([[-0.5], [0.5]]) * offsets[:, None, 2:]
        result[i] = next(iter(np.flatnonzero(np.linalg.norm(ends, axis=-1).max(axis=1) < most)), -1)
    return result
