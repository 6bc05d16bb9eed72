"""How a moving point source appears in each exposure of a series."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trailmask.imaging import gaussian
from trailmask.movers.prepare._psf import render_psf
from trailmask.movers.prepare._trajectories import MOTION, POSITION, displacements

_MAX_FRAME_PAIRS = 200  # enough for a mean over all pairs
_MIN_RETAINED = 0.1  # keeps the S/N of a nearly static source finite
_SMEAR_BROADENING = 0.6  # what a smear's squared length adds to the squared FWHM along it


@dataclass(frozen=True, eq=False)
class Exposures:
    """The times and PSFs of a series. Methods take trajectories as (n, 4) arrays.

    Parameters
    ----------
    times, durations : (frame,) `~numpy.ndarray`
        The middle and the length of each exposure, as fractions of the series' span.
    psfs : (frame, side, side) `~numpy.ndarray`
        Each of unit sum.
    fwhm : float
        The median seeing, in pixels.
    """

    times: np.ndarray
    durations: np.ndarray
    psfs: np.ndarray
    fwhm: float

    def positions(self, trajectories: np.ndarray) -> np.ndarray:
        """Return the position in each frame, as (..., frame, xy)."""
        trajectories = trajectories[..., None, :]
        return trajectories[POSITION] + self.times[:, None] * trajectories[MOTION]

    def retained_fractions(self, displacement: np.ndarray) -> np.ndarray:
        """Return the fraction of ΣΦ that survives self-subtraction, for (n,) displacements in pixels.

        A slow mover overlaps itself in other frames, so part of it is taken for static sky.
        """
        pairs = np.triu_indices(len(self.times), k=1)
        gaps = np.sort(np.abs(np.subtract.outer(self.times, self.times))[pairs])
        gaps = gaps[:: 1 + len(gaps) // _MAX_FRAME_PAIRS]
        # The overlap of two PSFs is their autocorrelation, which is √2 times as wide.
        overlaps = gaussian(displacement[:, None] * gaps, fwhm=np.sqrt(2) * self.fwhm)
        return np.maximum(1 - overlaps.mean(axis=1), _MIN_RETAINED)

    def smear_lengths(self, trajectories: np.ndarray) -> np.ndarray:
        """Return how far each source moves during a typical exposure, in pixels."""
        return displacements(trajectories) * self.durations.mean()

    def elongations(self, trajectories: np.ndarray) -> np.ndarray:
        """Return the ratio of length to width that smearing gives each source."""
        return np.sqrt(1 + _SMEAR_BROADENING * (self.smear_lengths(trajectories) / self.fwhm) ** 2)

    def match_radii(self, trajectories: np.ndarray) -> np.ndarray:
        """Return how many pixels from each trajectory a candidate may be, and still be that source."""
        return self.fwhm * np.sqrt(self.elongations(trajectories)) + 1

    def render(self, trajectory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Render one source of unit flux in each frame, as `render_psf` does."""
        smears = self.durations[:, None] * trajectory[MOTION]
        return render_psf(self.psfs, self.positions(trajectory), smears)

    def add_sources(self, cube: np.ndarray, trajectories: np.ndarray, fluxes: np.ndarray) -> None:
        """Add moving sources to a (frame, row, column) cube. ``fluxes`` is (n,) or (n, frame)."""
        for trajectory, flux in zip(trajectories, fluxes):
            stamps, corners = self.render(trajectory)
            stamps = stamps * np.reshape(flux, (-1, 1, 1))
            for frame, stamp, corner in zip(cube, stamps, corners):
                in_frame, in_stamp = overlap_slices(corner, stamp.shape, frame.shape)
                frame[in_frame] += stamp[in_stamp]


def overlap_slices(
    corner: np.ndarray, stamp_shape: tuple[int, ...], image_shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Find where a stamp meets an image. Astropy's function of this name is too slow for the inner loops.

    Parameters
    ----------
    corner : (2,) `~numpy.ndarray`
        The (x, y) pixel of the image on which the stamp starts.
    stamp_shape, image_shape : tuple of int
        Only the last two axes count.

    Returns
    -------
    in_image, in_stamp : tuple of slice
        Both are empty if the stamp is off the image.
    """
    x, y = corner.tolist()
    top = max(y, 0)
    left = max(x, 0)
    bottom = min(y + stamp_shape[-2], image_shape[-2])
    right = min(x + stamp_shape[-1], image_shape[-1])
    if bottom <= top or right <= left:
        return np.s_[0:0, 0:0], np.s_[0:0, 0:0]
    return np.s_[top:bottom, left:right], np.s_[top - y : bottom - y, left - x : right - x]
