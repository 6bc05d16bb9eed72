"""Find faint moving objects in a series of frames, by shifting and stacking."""

# Each subpackage imports only from those before it: prepare, search, measure, output.
from trailmask.movers._find import find_movers, search_movers
from trailmask.movers._pipeline import run_search
from trailmask.movers.measure import (
    CLASSIFIER,
    IMPLANT_SPACING,
    REGRESSOR,
    Efficiency,
    Networks,
    draw_implants,
    fit_movers,
    stamp_scales,
)
from trailmask.movers.output import (
    OUTPUT_NAMES,
    AdesOptions,
    MoverSearch,
    link_movers,
    write_ades,
    write_outputs,
)
from trailmask.movers.prepare import (
    Exposures,
    Inputs,
    SearchSetup,
    get_time_unit,
    match_trajectories,
    measure_seeing,
    prepare_search,
)
from trailmask.movers.search import Tile, cut_tile, search_tile

__all__ = [  # noqa: RUF022
    # For users
    "Efficiency",
    "MoverSearch",
    "find_movers",
    "link_movers",
    "search_movers",
    "write_ades",
    # For the command, which runs the steps apart
    "OUTPUT_NAMES",
    "AdesOptions",
    "Inputs",
    "Networks",
    "SearchSetup",
    "get_time_unit",
    "prepare_search",
    "run_search",
    "write_outputs",
    # For training, which searches single tiles for implants
    "CLASSIFIER",
    "IMPLANT_SPACING",
    "REGRESSOR",
    "Exposures",
    "Tile",
    "cut_tile",
    "draw_implants",
    "fit_movers",
    "match_trajectories",
    "measure_seeing",
    "search_tile",
    "stamp_scales",
]
