"""Find faint moving objects in a series of frames, by shifting and stacking."""

from trailmask.movers._ades import ades_context, write_ades
from trailmask.movers._efficiency import Efficiency
from trailmask.movers._exposures import Exposures
from trailmask.movers._implants import SPACING, add_implants, random_implants
from trailmask.movers._inputs import Inputs
from trailmask.movers._link import link_movers
from trailmask.movers._networks import CLASSIFIER, REGRESSOR, mover_models
from trailmask.movers._outputs import OUTPUTS, write_outputs
from trailmask.movers._plan import SearchSetup, plan_search
from trailmask.movers._psf import stars_in
from trailmask.movers._rates import time_unit_of
from trailmask.movers._result import MoverSearch
from trailmask.movers._search import find_movers, run_search, search_movers
from trailmask.movers._series import Series, seeing_of
from trailmask.movers._stamps import SIZE, dimming
from trailmask.movers._tile import Tile, fluxes_of, search
from trailmask.movers._tiling import tile_around
from trailmask.movers._tracks import matches

__all__ = [
    "CLASSIFIER",
    "OUTPUTS",
    "REGRESSOR",
    "SIZE",
    "SPACING",
    "Efficiency",
    "Exposures",
    "Inputs",
    "MoverSearch",
    "SearchSetup",
    "Series",
    "Tile",
    "add_implants",
    "ades_context",
    "dimming",
    "find_movers",
    "fluxes_of",
    "link_movers",
    "matches",
    "mover_models",
    "plan_search",
    "random_implants",
    "run_search",
    "search",
    "search_movers",
    "seeing_of",
    "stars_in",
    "tile_around",
    "time_unit_of",
    "write_ades",
    "write_outputs",
]
