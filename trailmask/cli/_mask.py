"""Find the trails in files, and write their masks."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trailmask.cli._options import add_detector_options, cluster_executor, parse_hdu_key, parse_words
from trailmask.cli._printing import format_result, print_note

if TYPE_CHECKING:
    from tqdm import tqdm

    from trailmask.batch import FileResult, Options, OutputPlan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument("-r", "--recursive", action="store_true", help="look in subfolders too")
    parser.add_argument(
        "--hdu", type=parse_hdu_key, action="append", help="as 1, SCI or SCI,2 (default: all science images)"
    )
    parser.add_argument(
        "--kinds", type=parse_words, default="satellite,meteor,aircraft", help="default: %(default)s"
    )
    parser.add_argument(
        "--corrections",
        choices=["seed", "replace", "withdraw"],
        help="apply each frame's edited DS9 region file, or withdraw the correction that was applied",
    )
    add_detector_options(parser)

    output = parser.add_argument_group("output")
    where = output.add_mutually_exclusive_group()
    where.add_argument(
        "-o", "--output", type=Path, default=Path("masked"), metavar="FOLDER", help="default: masked"
    )
    where.add_argument(
        "--in-place", action="store_true", help="put the masks into the inputs, or beside them"
    )
    output.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    output.add_argument(
        "--masks-only", action="store_true", help="write NAME.mask.fits, and no copy of the frame"
    )
    output.add_argument("--bit", type=int, help="the trail bit's value in a file's own MASK or FLAGS plane")
    output.add_argument(
        "--dq-bit", type=int, metavar="BIT", help="also set this value in the file's DQ plane"
    )
    output.add_argument(
        "--export",
        type=parse_words,
        default=(),
        metavar="KINDS",
        help="any of regions,png,weight,flag,zero,fill,subtract",
    )
    output.add_argument(
        "--table", type=Path, metavar="FILE", help="all trails in one .ecsv, .csv or .fits file"
    )
    output.add_argument("--report", action="store_true", help="write report.html into the output folder")
    output.add_argument("--json", action="store_true", help="print a JSON object for each image")

    running = parser.add_argument_group("running").add_mutually_exclusive_group()
    running.add_argument("--watch", action="store_true", help="keep masking new frames, until Ctrl-C")
    running.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on a Dask cluster that sees the same files"
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    from tqdm import tqdm

    from trailmask.batch import Journal, Summaries

    report_folder = Path() if arguments.in_place else arguments.output
    summaries = Summaries(arguments.table, report_folder / "report.html" if arguments.report else None)
    statuses: Counter = Counter()
    with ExitStack() as stack:
        plan, results = _start_batch(arguments, summaries.paths, stack)
        stack.enter_context(closing(results))
        journal = Journal(stack.enter_context(tempfile.TemporaryFile()))
        total = None if arguments.watch else len(plan.outputs)
        bar = stack.enter_context(tqdm(total=total, unit="file", disable=None, leave=False))
        try:
            for result in results:
                statuses[result.status] += 1
                _print_result(result, bar, as_json=arguments.json)
                if summaries.paths:
                    journal.add(result)
                if arguments.watch:
                    summaries.write_if_due(journal)
        except KeyboardInterrupt:
            if not arguments.watch:  # for which it is the usual end
                raise
        summaries.write(journal)

    _print_counts(statuses, plan.strays)
    for path in summaries.paths:
        print_note(f"wrote {path}")
    return 1 if statuses["failed"] else 0


def _make_options(arguments: argparse.Namespace) -> Options:
    from trailmask.batch import Options

    return Options(
        hdus=arguments.hdu,
        kinds=arguments.kinds,
        bit=arguments.bit,
        dq_bit=arguments.dq_bit,
        masks_only=arguments.masks_only,
        exports=arguments.export,
        corrections=arguments.corrections,
        overwrite=arguments.overwrite,
        model=arguments.model,
        provider=arguments.provider,
        threads=arguments.threads,
        cutouts=arguments.report,
    )


def _start_batch(
    arguments: argparse.Namespace, summaries: list[Path], stack: ExitStack
) -> tuple[OutputPlan, Generator[FileResult, None, None]]:
    """Check all that can be checked before any file is written, and choose where to run."""
    from trailmask.batch import check_plan, plan_outputs, run_batch, run_on_all_cores, watch
    from trailmask.utils import expand_wildcards

    options = _make_options(arguments)
    options.check()
    inputs = expand_wildcards(arguments.inputs)
    folder = None if arguments.in_place else arguments.output
    make_plan = partial(
        plan_outputs, inputs, folder, recursive=arguments.recursive, masks_only=options.masks_only
    )
    plan = make_plan()
    options = check_plan(plan, options, summaries)
    if arguments.watch:
        for path in inputs:
            if not path.is_dir():
                raise NotADirectoryError(f"--watch takes folders, and {path} is none")
        if arguments.in_place and not options.masks_only:
            print_note("the camera may still be writing, so the masks go beside the frames, not into them")
        return plan, watch(make_plan, options, summaries)
    if not plan.outputs:
        advice = "" if arguments.recursive else "; --recursive looks in subfolders"
        raise ValueError(f"found no frames{advice}")
    if arguments.scheduler:
        return plan, run_batch(plan.outputs, options, cluster_executor(arguments.scheduler, stack))
    return plan, run_on_all_cores(plan.outputs, options)


def _print_result(result: FileResult, bar: tqdm, *, as_json: bool) -> None:
    from trailmask.batch import make_records

    if as_json:
        for record in make_records(result):
            bar.write(json.dumps(record), sys.stdout)
    has_failed = result.status == "failed"
    if has_failed or not as_json:
        for line in format_result(result):
            bar.write(line, sys.stderr if has_failed else sys.stdout)
    sys.stdout.flush()
    bar.update()


def _print_counts(statuses: Counter, strays: int) -> None:
    if statuses["skipped"]:
        print_note(f"calibration frames skipped: {statuses['skipped']}")
    if strays:
        print_note(f"other files skipped: {strays}")
    if statuses["failed"]:
        print_note(f"{statuses['failed']} of {statuses.total()} files failed")
