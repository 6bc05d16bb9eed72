"""Find faint moving objects in a series of frames, by shifting and stacking."""

from trailmask.movers._ades import write_ades
from trailmask.movers._efficiency import Efficiency
from trailmask.movers._link import link_movers
from trailmask.movers._result import MoverSearch
from trailmask.movers._search import find_movers, search_movers

__all__ = ["Efficiency", "MoverSearch", "find_movers", "link_movers", "search_movers", "write_ades"]
