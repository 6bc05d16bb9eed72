"""Masking a night's files: planning, running, exporting and reporting."""

from trailmask.batch._journal import Journal, make_records
from trailmask.batch._one_file import mask_file
from trailmask.batch._options import FileResult, Options
from trailmask.batch._plan import OutputPlan, check_plan, plan_outputs
from trailmask.batch._run import mask_files, run_batch, run_on_all_cores
from trailmask.batch._summaries import Summaries
from trailmask.batch._watch import watch

__all__ = [
    "FileResult",
    "Journal",
    "Options",
    "OutputPlan",
    "Summaries",
    "check_plan",
    "make_records",
    "mask_file",
    "mask_files",
    "plan_outputs",
    "run_batch",
    "run_on_all_cores",
    "watch",
]
