"""From candidates to measured movers: the networks, photometry, vetting, and the depth from implants."""

from trailmask.movers.measure._depth import (
    judge_implants,
    make_given_tiles,
    make_implant_table,
    make_random_tiles,
)
from trailmask.movers.measure._efficiency import Efficiency, fit_efficiency, flux_to_magnitude
from trailmask.movers.measure._flux import fit_movers
from trailmask.movers.measure._implants import IMPLANT_SPACING, draw_implants
from trailmask.movers.measure._networks import CLASSIFIER, REGRESSOR, ModelLike, Networks, stamp_scales
from trailmask.movers.measure._tables import make_motion_table, make_mover_table
from trailmask.movers.measure._vet_tile import ImplantedTile, vet_implanted_tile, vet_tile
from trailmask.movers.measure._vetting import chance_snr, is_contaminated, is_detector_defect, merge_tiles

__all__ = [
    "CLASSIFIER",
    "IMPLANT_SPACING",
    "REGRESSOR",
    "Efficiency",
    "ImplantedTile",
    "ModelLike",
    "Networks",
    "chance_snr",
    "draw_implants",
    "fit_efficiency",
    "fit_movers",
    "flux_to_magnitude",
    "is_contaminated",
    "is_detector_defect",
    "judge_implants",
    "make_given_tiles",
    "make_implant_table",
    "make_motion_table",
    "make_mover_table",
    "make_random_tiles",
    "merge_tiles",
    "stamp_scales",
    "vet_implanted_tile",
    "vet_tile",
]
