"""Judge candidates by what only the whole search knows. The tables are those of `vet_tile`."""

from __future__ import annotations

import numpy as np
from astropy.stats import gaussian_fwhm_to_sigma
from astropy.table import Table, vstack
from scipy import optimize

from trailmask.movers.prepare import SearchSetup, Series
from trailmask.movers.search import MIN_SNR, Candidates, select_distinct

_FALSE_MOVERS_PER_SEARCH = 0.02  # from Gaussian noise

_MAX_DEFECT_OFFSET = 0.8  # pixels from one place on the detector
_MIN_DEFECT_FRAMES = 0.6  # the fraction of frames in which it stays there
_MAX_DEFECT_WIDTH = 0.75  # stellar FWHM
_WIDTH_ERROR = 2  # stellar FWHM, over the S/N

_MAX_DISAGREEMENT = 3.5  # sigma, among the frames
_MAX_METHOD_DIFFERENCE = 3  # sigma, between the matched filter and the regressor
_REGRESSOR_BIAS = 0.05  # the fraction of the flux by which they may differ besides
_MAX_ERROR_RATIO = 2
_MIN_COMPARISONS = 5
_MAX_COMPARISONS = 30
_BRIGHT_SNR = 15  # the regressor sees all brighter stamps scaled to this


def chance_snr(setup: SearchSetup) -> float:
    """Return the S/N that noise seldom reaches on any of the trajectories that are searched.

    The S/N is a smooth Gaussian field in four dimensions. The number of its peaks above a high threshold is
    its expected Euler characteristic (Adler 1981, The Geometry of Random Fields).
    """
    series, max_displacement = setup
    correlation_length = series.exposures.fwhm * gaussian_fwhm_to_sigma * np.sqrt(2)
    velocity_area = np.pi * max_displacement**2 * series.exposures.times.var()
    volume = np.prod(series.shape) * velocity_area / correlation_length**4

    def log_excess(snr: float) -> float:
        amplitude = volume / (2 * np.pi) ** 2.5 * (snr**3 - 3 * snr)
        return np.log(amplitude / _FALSE_MOVERS_PER_SEARCH) - snr**2 / 2

    if log_excess(MIN_SNR) < 0:
        return MIN_SNR
    return optimize.brentq(log_excess, a=MIN_SNR, b=20)


def merge_tiles(tables: list[Table], series: Series) -> Table:
    """Join the tiles' candidates, without the repeats and echoes of movers near their edges."""
    table = vstack(tables)
    candidates = Candidates(*(np.array(table[name]) for name in Candidates._fields))
    return table[select_distinct(candidates, series.exposures)]


def is_detector_defect(candidates: Table, series: Series) -> np.ndarray:
    """Flag warm pixels, which drift against the stars. So does a tracked asteroid, but it is wider."""
    positions = series.exposures.positions(np.array(candidates["trajectories"]).reshape(-1, 4))
    by_frame = [frame.alignment.to_frame(positions[:, index]) for index, frame in enumerate(series.frames)]
    on_detector = np.stack(by_frame, axis=1)
    offsets = np.linalg.norm(on_detector - np.median(on_detector, axis=1, keepdims=True), axis=-1)
    is_fixed = np.mean(offsets < _MAX_DEFECT_OFFSET, axis=1) > _MIN_DEFECT_FRAMES
    is_sharp = np.array(candidates["width"] - _WIDTH_ERROR / candidates["snr"] < _MAX_DEFECT_WIDTH)
    return is_fixed & is_sharp


def is_contaminated(movers: Table, comparisons: Table) -> np.ndarray:
    """Flag doubtful fluxes: the frames or the two methods disagree, or the regressor is unusually unsure.

    The last test is Fraser's: an error twice the median of the ``comparisons`` nearest in brightness.
    """
    flags = np.array(movers["disagreement"] > _MAX_DISAGREEMENT)
    tolerance = _MAX_METHOD_DIFFERENCE * movers["flux_net_err"] + _REGRESSOR_BIAS * movers["flux"]
    flags |= np.abs(movers["flux_net"] - movers["flux"]) > tolerance
    if len(comparisons) < _MIN_COMPARISONS:
        return flags
    relative_errors = np.array(movers["flux_net_err"] / movers["flux"])
    comparison_errors = np.array(comparisons["flux_net_err"] / comparisons["flux"])
    comparison_snrs = np.minimum(comparisons["snr"], _BRIGHT_SNR)
    for row, snr in enumerate(np.minimum(movers["snr"], _BRIGHT_SNR)):
        nearest = np.argsort(np.abs(np.log(comparison_snrs / snr)))[:_MAX_COMPARISONS]
        flags[row] |= relative_errors[row] > _MAX_ERROR_RATIO * np.median(comparison_errors[nearest])
    return flags
