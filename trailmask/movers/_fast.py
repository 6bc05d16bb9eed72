"""Fast movers: short trails that move on from frame to frame."""

from __future__ import annotations

import cv2
import numpy as np
from astropy.table import Table

from trailmask.imaging import distances_to_edge, nan_to_zero, nanmedian, robust_std
from trailmask.movers._series import Series
from trailmask.movers._stamps import SIZE
from trailmask.movers._tracks import PARTS
from trailmask.series import MIN_FRAMES

_MOST_TRAILS = 600


def fast_movers(series: Series) -> list[Table]:
    """A row for each, with the columns of a tile's candidates."""
    short = [
        (index, trail)
        for index, frame in enumerate(series.frames)
        for trail in frame.layer.trails or ()
        if distances_to_edge(trail.points[[0, -1]], series.shape).min() > 3
    ]
    short = sorted(short, key=lambda pair: -pair[1].snr)[:_MOST_TRAILS]
    frames = np.array([index for index, _ in short], int)
    ends = np.array([trail.points[[0, -1]] for _, trail in short]).reshape(-1, 2, 2)
    free, rows = np.ones(len(short), bool), []
    for first in range(len(short)):
        if free[first] and len(members := _longest_chain(first, frames, ends, free, series)) >= MIN_FRAMES:
            free[members] = False
            rows.append(_row([short[i][1] for i in members], frames[members], ends[members], series))
    return rows


def _longest_chain(
    first: int, frames: np.ndarray, ends: np.ndarray, free: np.ndarray, series: Series
) -> np.ndarray:
    """The most trails, one in a frame, that one steady motion through trail `first` would have drawn."""
    times, durations = series.exposures.times[frames], series.exposures.durations[frames]
    centres, chords = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    lengths, elapsed = np.hypot(*chords.T), times - times[first]
    alike = np.flatnonzero(free & (np.abs(chords @ chords[first]) > 0.97 * lengths * lengths[first]))
    best = np.array([first])
    for other in alike[elapsed[alike] != 0]:
        motion = (centres[other] - centres[first]) / elapsed[other]
        speed, leeway = np.hypot(*motion), 0.3 * lengths[first] + 2 * series.exposures.fwhm
        drawn = (
            speed * durations[first] if durations[first] else min(speed * abs(elapsed[other]), lengths[first])
        )
        if (
            abs(motion @ chords[first]) < 0.97 * speed * lengths[first]
            or abs(drawn - lengths[first]) > leeway
        ):
            continue
        misses = np.hypot(*(centres[alike] - centres[first] - elapsed[alike, None] * motion).T)
        near = alike[np.argsort(misses)][np.sort(misses) < leeway]
        chain = near[np.unique(frames[near], return_index=True)[1]]
        best = chain if len(chain) > len(best) else best
    return best


def _row(trails: list, frames: np.ndarray, ends: np.ndarray, series: Series) -> Table:
    times, centres = series.exposures.times[frames], ends.mean(axis=1)
    track = np.polynomial.polynomial.polyfit(times, centres, 1).ravel()
    misses = centres - series.exposures.positions(track)[frames]
    error = max(float(np.sqrt((misses**2).sum() / (2 * len(frames) - 4))), 0.2)
    fluxes, errors = np.array([(trail.flux, trail.flux_err) for trail in trails]).T * series.scales[frames]
    parts = np.array_split(np.argsort(times), PARTS)
    step = max(1.0, 1.5 * float(np.median([trail.length for trail in trails])) / SIZE)
    pictures = np.array([_picture(series, frame, centre, step) for frame, centre in zip(frames, centres)])
    kept = np.isin(np.arange(len(series.frames)), frames)
    row = Table(
        {
            "tracks": [track],
            "snr": [np.linalg.norm([trail.snr for trail in trails])],
            "kept": [kept],
            "score": [np.mean([trail.score for trail in trails])],
            "flux": [fluxes.mean()],
            "flux_err": [
                max(np.linalg.norm(errors) / len(frames), fluxes.std(ddof=1) / np.sqrt(len(frames)))
            ],
            "parts": [
                [
                    (times[part].mean(), *centres[part].mean(axis=0), error / len(part) ** 0.5)
                    for part in parts
                ]
            ],
            "pictures": np.full(1, None),
        }
    )
    row["pictures"][0] = np.array(
        [pictures[part].sum(axis=0) / len(part) ** 0.5 for part in [np.arange(len(frames)), *parts]]
    )
    return row


def _picture(series: Series, frame: int, centre: np.ndarray, step: float) -> np.ndarray:
    """Around a trail, in about the units of a stamp."""
    side = int(SIZE * step)
    top = int(np.clip(centre[1] - side / 2 - 1, 0, series.shape[0] - 1))
    rows = slice(top, min(top + side + 3, series.shape[0]))
    band = np.empty((1, rows.stop - top, series.shape[1]), np.float32)
    series.frames[frame].layer.read(rows, band, mask_trails=False)
    picture = cv2.getRectSubPix(band[0], (side, side), (centre[0], centre[1] - top))
    picture = cv2.resize(
        nan_to_zero(picture - nanmedian(picture.ravel())), (SIZE, SIZE), interpolation=cv2.INTER_AREA
    )
    return 2 * picture / (robust_std(picture.ravel()) or 1)
