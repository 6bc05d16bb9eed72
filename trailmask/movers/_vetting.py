"""Judge candidates by what only the whole search knows."""

from __future__ import annotations

import numpy as np
from astropy.table import Table
from scipy import optimize

from trailmask.movers._series import Series
from trailmask.movers._tracks import LEAST_SNR, Scored, distinct

_CHANCE_MOVERS = 0.02  # that noise may add to one search
_FIXED_WITHIN = 0.8  # pixels
_NEIGHBOURS = 30


def chance_snr(series: Series, reach: float) -> float:
    """The S/N that noise seldom reaches in this many tracks, by the peak density of a 4-D Gaussian field."""
    width = series.exposures.fwhm / 2.355 * np.sqrt(2)
    volume = np.prod(series.shape) * np.pi * reach**2 * series.exposures.times.var() / width**4

    def excess(snr: float) -> float:
        return np.log(volume / (2 * np.pi) ** 2.5 * (snr**3 - 3 * snr) / _CHANCE_MOVERS) - snr**2 / 2

    return LEAST_SNR if excess(LEAST_SNR) < 0 else optimize.brentq(excess, LEAST_SNR, 20)


def listed_once(candidates: Table, series: Series) -> Table:
    """Without the repeats and echoes of movers near the edges of tiles."""
    return candidates[
        distinct(Scored(*(np.array(candidates[name]) for name in Scored._fields)), series.exposures)
    ]


def is_detector_defect(candidates: Table, series: Series) -> np.ndarray:
    """A warm pixel drifts against the stars. So does an asteroid that is tracked, but it is wider."""
    positions = series.exposures.positions(np.array(candidates["tracks"]).reshape(-1, 4))
    on_detector = np.stack(
        [frame.alignment.to_frame(positions[:, i]) for i, frame in enumerate(series.frames)], 1
    )
    offsets = np.linalg.norm(on_detector - np.median(on_detector, axis=1, keepdims=True), axis=-1)
    fixed = np.mean(offsets < _FIXED_WITHIN, axis=1) > 0.6
    return fixed & np.array(candidates["width"] - 2 / candidates["snr"] < 0.75)


def is_contaminated(movers: Table, peers: Table) -> np.ndarray:
    """Whether the regressor is twice as unsure as for like `peers`, or the frames or methods disagree."""
    flags = np.array(movers["disagreement"] > 3.5)
    difference = np.abs(movers["flux_net"] - movers["flux"])
    flags |= difference > 3 * movers["flux_net_err"] + 0.05 * movers["flux"]
    own, usual = (np.array(one["flux_net_err"] / one["flux"]) for one in (movers, peers))
    for row, snr in enumerate(movers["snr"]) if len(peers) >= 5 else ():
        nearest = np.argsort(np.abs(np.log(np.minimum(peers["snr"], 15) / min(snr, 15))))[:_NEIGHBOURS]
        flags[row] |= own[row] > 2 * np.median(usual[nearest])
    return flags
