"""What becomes of the results: the report, links between nights, ADES, and the command's files."""

from trailmask.movers.output._ades import AdesOptions, write_ades
from trailmask.movers.output._files import OUTPUT_NAMES, write_outputs
from trailmask.movers.output._link import link_movers
from trailmask.movers.output._result import MoverSearch

__all__ = ["OUTPUT_NAMES", "AdesOptions", "MoverSearch", "link_movers", "write_ades", "write_outputs"]
