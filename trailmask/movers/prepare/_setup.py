"""Prepare a series for a search, and say first if that search is impossible or will be long."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from trailmask.masking import TrailFinder
from trailmask.movers.prepare._inputs import Inputs, TimesLike
from trailmask.movers.prepare._rates import RateLike, get_time_unit, rate_to_pixels
from trailmask.movers.prepare._series import Series, align_series
from trailmask.movers.prepare._trajectories import MIN_DISPLACEMENT
from trailmask.series import Aligner, Spool
from trailmask.utils import available_cores

_MAX_VELOCITIES = 1_000_000
_ADDITIONS_PER_SECOND = 1e10  # of the shift-and-stack, on one core
_LONG_SEARCH = 600  # seconds


class SearchSetup(NamedTuple):
    """A series that is ready to be searched."""

    series: Series
    max_displacement: float  # pixels, from the earliest frame to the latest


def prepare_search(
    inputs: Inputs,
    max_rate: RateLike,
    *,
    finder: TrailFinder,
    spool: Spool,
    times: TimesLike | None = None,
    fwhm: float | None = None,
    progress: Callable[..., Iterable] = lambda items, **_: items,
) -> SearchSetup:
    """Read the times, align the frames, mask their trails and measure their PSFs.

    Parameters
    ----------
    inputs : `Inputs`
        The frames of one night.
    max_rate, times, fwhm
        As for `search_movers`.
    finder : `~trailmask.masking.TrailFinder`
        Finds the trails, and sets the number of threads.
    spool : `~trailmask.series.Spool`
        Holds the aligned frames. It must stay open until the search is over.
    progress : callable, optional
        Wraps long loops, as `tqdm.tqdm` does.

    Returns
    -------
    `SearchSetup`
    """
    if fwhm is not None and not 1 <= fwhm <= 20:
        raise ValueError(f"Got fwhm={fwhm}; expected 1 to 20 pixels.")
    time_axis = inputs.read_time_axis(times, get_time_unit(max_rate))
    input_span = time_axis.measure_span()
    aligner = Aligner(inputs.load, grey=True, progress=progress, finder=finder)
    reference = aligner.reference(inputs.sources)
    rate = rate_to_pixels(max_rate, reference.ccd)
    if rate * input_span > 2 * np.hypot(*reference.stars.shape):
        raise ValueError(
            f"At max_rate a mover would go {rate * input_span:,.0f} pixels, far out of the frame; "
            "give a lower rate, or search one night at a time."
        )
    series = align_series(inputs.sources, reference, time_axis, aligner, spool, fwhm=fwhm)
    setup = SearchSetup(series, max_displacement=rate * series.span)
    _check_search_size(setup, threads=finder.threads or available_cores())
    return setup


def _check_search_size(setup: SearchSetup, *, threads: int) -> None:
    series, max_displacement = setup
    fwhm = series.exposures.fwhm
    if max_displacement < MIN_DISPLACEMENT * fwhm:
        raise ValueError(
            f"At max_rate a mover would go only {max_displacement:.2g} pixels, and could not be told from "
            f"a star of {fwhm:.1f}; give a higher rate, or a longer series."
        )
    velocities = np.pi * (max_displacement / fwhm) ** 2
    if velocities > _MAX_VELOCITIES:
        raise ValueError(
            f"max_rate needs {velocities:,.0f} velocities, and the limit is {_MAX_VELOCITIES:,}."
        )
    additions = velocities * len(series.frames) * np.prod(series.shape, dtype=float)
    seconds = additions / _ADDITIONS_PER_SECOND / threads
    if seconds > _LONG_SEARCH:
        duration = f"{seconds / 3600:.1f} hours" if seconds > 3600 else f"{seconds / 60:.0f} minutes"
        warnings.warn(
            f"Searching {velocities:,.0f} velocities will take about {duration}. "
            "Halving max_rate, or the time span, makes it at least four times as fast.",
            stacklevel=4,
        )
