"""Fast movers: short trails that move on from frame to frame."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from astropy.table import Table

from trailmask.core import Trail
from trailmask.imaging import distances_to_edge, nan_to_zero, nanmedian, robust_std
from trailmask.movers.prepare import Exposures, Series
from trailmask.movers.search._candidates import MAX_SUBSTACKS
from trailmask.movers.search._stamps import STAMP_SIZE
from trailmask.series import MIN_FRAMES

_MAX_TRAILS = 600  # the strongest; linking takes up to the cube of their number
_EDGE_MARGIN = 3  # pixels; a trail that ends nearer the edge may go on beyond it
_MIN_COSINE = 0.97  # between parallel directions: 14 degrees
_LENGTH_TOLERANCE = 0.3  # of a trail's length, since faint ends are uncertain
_MIN_POSITION_ERROR = 0.2  # pixels
_STAMP_SPAN = 1.5  # trail lengths


class _Streaks(NamedTuple):
    """Trails that have both ends inside the frame."""

    trails: list[Trail]
    frames: np.ndarray  # (n,) indices into the series
    centres: np.ndarray  # (n, xy)
    chords: np.ndarray  # (n, xy), from one end to the other

    def take(self, rows: np.ndarray) -> _Streaks:
        trails = [self.trails[row] for row in rows]
        return _Streaks(trails, self.frames[rows], self.centres[rows], self.chords[rows])


def find_fast_movers(series: Series) -> list[Table]:
    """Link the series' short trails, and return a one-row table of candidate columns for each object."""
    streaks = _collect_streaks(series)
    unlinked = np.ones(len(streaks.trails), bool)
    movers = []
    for seed in range(len(streaks.trails)):
        if not unlinked[seed]:
            continue
        members = _find_longest_chain(streaks, seed, unlinked, series.exposures)
        if len(members) >= MIN_FRAMES:
            unlinked[members] = False
            movers.append(_measure_chain(streaks.take(members), series))
    return movers


def _collect_streaks(series: Series) -> _Streaks:
    found = []
    for index, frame in enumerate(series.frames):
        for trail in frame.pixels.trails or ():
            if distances_to_edge(trail.points[[0, -1]], series.shape).min() > _EDGE_MARGIN:
                found.append((index, trail))
    found = sorted(found, key=lambda pair: -pair[1].snr)[:_MAX_TRAILS]
    trails = [trail for _, trail in found]
    frames = np.array([index for index, _ in found], int)
    ends = np.array([trail.points[[0, -1]] for trail in trails]).reshape(-1, 2, 2)
    return _Streaks(trails, frames, centres=ends.mean(axis=1), chords=ends[:, 1] - ends[:, 0])


def _find_longest_chain(
    streaks: _Streaks, seed: int, unlinked: np.ndarray, exposures: Exposures
) -> np.ndarray:
    """The most streaks, one in a frame, that one steady motion through the seed would have drawn."""
    elapsed = exposures.times[streaks.frames] - exposures.times[streaks.frames[seed]]
    duration = exposures.durations[streaks.frames[seed]]
    offsets = streaks.centres - streaks.centres[seed]
    lengths = np.hypot(*streaks.chords.T)
    chord = streaks.chords[seed]
    length = lengths[seed]
    tolerance = _LENGTH_TOLERANCE * length + 2 * exposures.fwhm
    parallel = np.flatnonzero(unlinked & (np.abs(streaks.chords @ chord) > _MIN_COSINE * lengths * length))

    longest = np.array([seed])
    for other in parallel[elapsed[parallel] != 0]:
        motion = offsets[other] / elapsed[other]
        speed = np.hypot(*motion)
        if abs(motion @ chord) < _MIN_COSINE * speed * length:
            continue
        # An exposure of unknown length lasted at most until the other frame.
        expected_length = speed * duration if duration else min(speed * abs(elapsed[other]), length)
        if abs(expected_length - length) > tolerance:
            continue
        residuals = np.hypot(*(offsets[parallel] - elapsed[parallel, None] * motion).T)
        order = np.argsort(residuals)
        close = parallel[order[residuals[order] < tolerance]]
        _, closest_in_frame = np.unique(streaks.frames[close], return_index=True)
        if len(closest_in_frame) > len(longest):
            longest = close[closest_in_frame]
    return longest


def _measure_chain(chain: _Streaks, series: Series) -> Table:
    trails, frames, centres, _ = chain
    count = len(trails)
    times = series.exposures.times[frames]
    trajectory = np.polynomial.polynomial.polyfit(times, centres, deg=1).ravel()
    residuals = centres - series.exposures.positions(trajectory)[frames]
    scatter = float(np.sqrt((residuals**2).sum() / (residuals.size - trajectory.size)))
    position_error = max(scatter, _MIN_POSITION_ERROR)

    fluxes = np.array([trail.flux for trail in trails]) * series.flux_scales[frames]
    flux_errors = np.array([trail.flux_err for trail in trails]) * series.flux_scales[frames]
    flux_error = max(np.linalg.norm(flux_errors) / count, fluxes.std(ddof=1) / np.sqrt(count))

    substacks = np.array_split(np.argsort(times), MAX_SUBSTACKS)
    median_length = float(np.median([trail.length for trail in trails]))
    pixel_scale = max(1.0, _STAMP_SPAN * median_length / STAMP_SIZE)
    cutouts = np.array([_cut_stamp(series, *streak, pixel_scale) for streak in zip(frames, centres)])
    stamps = [
        cutouts[members].sum(axis=0) / len(members) ** 0.5 for members in [np.arange(count), *substacks]
    ]

    values = {
        "trajectories": trajectory,
        "snr": np.linalg.norm([trail.snr for trail in trails]),
        "kept": np.isin(np.arange(len(series.frames)), frames),
        "score": np.mean([trail.score for trail in trails]),
        "flux": fluxes.mean(),
        "flux_err": flux_error,
        "fast": True,
        "substack_times": [times[members].mean() for members in substacks],
        "substack_positions": [centres[members].mean(axis=0) for members in substacks],
        "substack_errors": [position_error / len(members) ** 0.5 for members in substacks],
    }
    table = Table({name: [value] for name, value in values.items()})
    table["stamps"] = np.full(1, None)
    table["stamps"][0] = np.array(stamps)
    return table


def _cut_stamp(series: Series, index: int, centre: np.ndarray, pixel_scale: float) -> np.ndarray:
    """A stamp around a trail in one frame, with about the noise of those from `stack_stamps`."""
    height, width = series.shape
    x, y = centre
    side = int(STAMP_SIZE * pixel_scale)
    top = int(np.clip(y - side / 2 - 1, 0, height - 1))
    bottom = min(top + side + 3, height)
    band = np.empty((1, bottom - top, width), np.float32)
    series.frames[index].pixels.read(slice(top, bottom), band, mask_trails=False)
    cutout = cv2.getRectSubPix(band[0], (side, side), (x, y - top))
    cutout = nan_to_zero(cutout - nanmedian(cutout.ravel()))
    stamp = cv2.resize(cutout, (STAMP_SIZE, STAMP_SIZE), interpolation=cv2.INTER_AREA)
    return 2 * stamp / (robust_std(stamp.ravel()) or 1)
