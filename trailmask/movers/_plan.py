"""Prepare a series for a search, and say first if that search is out of reach or will be long."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from trailmask.movers._inputs import Inputs
from trailmask.movers._rates import in_pixels, time_unit_of
from trailmask.movers._series import Series, aligned_series
from trailmask.movers._shift_stack import SLOWEST
from trailmask.series import Aligner, Spool
from trailmask.utils import available_cores

MOST_VELOCITIES = 1_000_000
_SUMS_A_SECOND = 1e10  # on one core
_LONG = 600  # seconds


class SearchSetup(NamedTuple):
    series: Series
    reach: float  # the most that a mover may move from the earliest frame to the latest, in pixels


def plan_search(
    inputs: Inputs, max_rate: Any, times: Any, fwhm: float | None, aligner: Aligner, spool: Spool
) -> SearchSetup:
    if fwhm is not None and not 1 <= fwhm <= 20:
        raise ValueError(f"Got fwhm={fwhm}; expected 1 to 20 pixels.")
    clock = inputs.clock(times, time_unit_of(max_rate))
    if not np.ptp(clock.times):
        raise ValueError(f"Every frame has the same time in {clock.card}.")
    reference = aligner.reference(inputs.sources)
    rate, diagonal = in_pixels(max_rate, reference.ccd), np.hypot(*reference.stars.shape)
    if (reach := rate * np.ptp(clock.times)) > 2 * diagonal:
        raise ValueError(
            f"At max_rate a mover would go {reach:,.0f} pixels, far out of the frame; "
            "give a lower rate, or search one night at a time."
        )
    series = aligned_series(inputs.sources, reference, clock, aligner, spool, fwhm)
    reach, fwhm = rate * series.span, series.exposures.fwhm
    if reach < SLOWEST * fwhm:
        raise ValueError(
            f"At max_rate a mover would go only {reach:.2g} pixels, and could not be told from a star "
            f"of {fwhm:.1f}; give a higher rate, or a longer series."
        )
    if (velocities := np.pi * (reach / fwhm) ** 2) > MOST_VELOCITIES:
        raise ValueError(
            f"max_rate needs {velocities:,.0f} velocities, and the limit is {MOST_VELOCITIES:,}."
        )
    sums = velocities * len(series.frames) * np.prod(series.shape, dtype=float)
    if (seconds := sums / _SUMS_A_SECOND / (aligner.threads or available_cores())) > _LONG:
        duration = f"{seconds / 3600:.1f} hours" if seconds > 3600 else f"{seconds / 60:.0f} minutes"
        advice = "Halving max_rate, or the time span, makes it at least four times as fast."
        warnings.warn(
            f"Searching {velocities:,.0f} velocities will take about {duration}. {advice}", stacklevel=3
        )
    return SearchSetup(series, reach)
