"""From a prepared series to candidates: shift and stack in tiles, refine, cluster, and cut stamps."""

from trailmask.movers.search._candidates import MAX_SUBSTACKS, MIN_SNR, Candidates, assign_substacks
from trailmask.movers.search._cluster import select_distinct
from trailmask.movers.search._fast import find_fast_movers
from trailmask.movers.search._search_tile import Detections, is_moving, search_tile
from trailmask.movers.search._shift_stack import velocity_grid
from trailmask.movers.search._stamps import STAMP_SIZE, measure_relative_widths, stack_stamps
from trailmask.movers.search._tiles import Tile, Window, cut_tile, split_into_windows

__all__ = [
    "MAX_SUBSTACKS",
    "MIN_SNR",
    "STAMP_SIZE",
    "Candidates",
    "Detections",
    "Tile",
    "Window",
    "assign_substacks",
    "cut_tile",
    "find_fast_movers",
    "is_moving",
    "measure_relative_widths",
    "search_tile",
    "select_distinct",
    "split_into_windows",
    "stack_stamps",
    "velocity_grid",
]
