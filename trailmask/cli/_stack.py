"""Sort, calibrate, mask, align and combine a night's frames."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from trailmask.cli._options import add_detector_options, add_series_inputs
from trailmask.cli._printing import print_note, printable, progress_bar

if TYPE_CHECKING:
    from trailmask.night import StackResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_series_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("stack.fits"),
        help="a folder, for a stack of each target and filter, or a FITS or TIFF file (default: %(default)s)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and stop")
    parser.add_argument(
        "--without",
        action="append",
        choices=["bias", "dark", "flat"],
        default=[],
        help="don't use the night's frames of this kind; may be repeated",
    )
    parser.add_argument(
        "--no-check", action="store_true", help="keep lights that calibration makes negative or less flat"
    )
    parser.add_argument("--method", choices=["average", "median", "sum"], default="average")
    parser.add_argument("--no-clip", action="store_true", help="keep cosmic rays and other outliers")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the frame whose grid the stack takes")
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.masking import TrailFinder
    from trailmask.night import StackOptions, describe_plan, plan_night, stack_night

    plan = plan_night(
        arguments.inputs,
        arguments.output,
        bias=arguments.bias,
        darks=arguments.dark,
        flats=arguments.flat,
        without=arguments.without,
        reference=arguments.reference,
        threads=arguments.threads,
    )
    if not (arguments.overwrite or arguments.dry_run):
        plan.check_overwrite()
    for line in describe_plan(plan):
        print(printable(line), flush=True)
    _print_left_out(plan.inventory.unreadable)
    if arguments.dry_run:
        for stack in plan.stacks:
            _print_left_out(stack.left_out if stack.lights else {})
        return int(any(stack.refusal for stack in plan.stacks))

    finder = TrailFinder(arguments.model, arguments.provider, arguments.threads)
    finder.load()
    options = StackOptions(
        finder,
        arguments.method,
        clip=not arguments.no_clip,
        check=not arguments.no_check,
        progress=progress_bar,
    )
    has_failed = False
    for result in stack_night(plan, options):
        _print_result(result)
        has_failed |= bool(result.errors)
    return int(has_failed)


def _print_result(result: StackResult) -> None:
    _print_left_out(result.left_out)
    for error in result.errors:
        print_note(f"{result.path}: {error}")
    if result.lacks_bayer_card:
        print("The frames have a Bayer pattern but no BAYERPAT card, so the stack is grey.")
    if result.is_written:
        summary = f"{result.path}: {result.n_frames} frames stacked, {result.n_trails} trails rejected"
        print(printable(summary), flush=True)


def _print_left_out(causes: dict) -> None:
    for source, cause in causes.items():
        print(printable(f"{source}: left out: {cause}"), file=sys.stderr)
