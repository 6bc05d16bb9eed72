"""From a user's frames to an aligned series with its times and PSFs, and to difference images."""

from trailmask.movers.prepare._difference import Differences, mesh_means, subtract_static_sky
from trailmask.movers.prepare._exposures import Exposures, overlap_slices
from trailmask.movers.prepare._inputs import Inputs, SeriesLike, TimesLike
from trailmask.movers.prepare._rates import RateLike, get_time_unit
from trailmask.movers.prepare._seeing import measure_seeing
from trailmask.movers.prepare._series import Series
from trailmask.movers.prepare._setup import SearchSetup, prepare_search
from trailmask.movers.prepare._trajectories import (
    MIN_DISPLACEMENT,
    MOTION,
    POSITION,
    directions,
    displacements,
    match_trajectories,
)

__all__ = [
    "MIN_DISPLACEMENT",
    "MOTION",
    "POSITION",
    "Differences",
    "Exposures",
    "Inputs",
    "RateLike",
    "SearchSetup",
    "Series",
    "SeriesLike",
    "TimesLike",
    "directions",
    "displacements",
    "get_time_unit",
    "match_trajectories",
    "measure_seeing",
    "mesh_means",
    "overlap_slices",
    "prepare_search",
    "subtract_static_sky",
]
