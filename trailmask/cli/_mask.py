"""Find the trails in files, and write their masks."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from trailmask.cli._options import add_detector_options, cluster_executor, hdu_key, words
from trailmask.cli._printing import format_result, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument("-r", "--recursive", action="store_true", help="look in subfolders too")
    parser.add_argument(
        "--hdu", type=hdu_key, action="append", help="as 1, SCI or SCI,2 (default: all science images)"
    )
    parser.add_argument(
        "--kinds", type=words, default="satellite,meteor,aircraft", help="default: %(default)s"
    )
    parser.add_argument("--corrections", choices=["seed", "replace"], help="use each frame's DS9 region file")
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
        type=words,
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
    from tqdm import tqdm

    from trailmask.batch import Journal, Summaries, make_records

    report = (
        (Path() if arguments.in_place else arguments.output) / "report.html" if arguments.report else None
    )
    summaries = Summaries(arguments.table, report)
    statuses: Counter = Counter()
    with ExitStack() as stack:
        plan, results = _start(arguments, stack)
        journal = Journal(stack.enter_context(tempfile.TemporaryFile()))
        total = None if arguments.watch else len(plan.outputs)
        bar = stack.enter_context(tqdm(total=total, unit="file", disable=None, leave=False))
        with suppress(KeyboardInterrupt) if arguments.watch else ExitStack():
            for result in results:
                statuses[result.status] += 1
                if arguments.json:
                    for record in make_records(result):
                        bar.write(json.dumps(record))
                if result.status == "failed" or not arguments.json:
                    for line in format_result(result):
                        bar.write(line, sys.stderr if result.status == "failed" else sys.stdout)
                sys.stdout.flush()
                bar.update()
                if summaries:
                    journal.add(result)
                if arguments.watch:
                    summaries.write_if_due(journal)
        summaries.write(journal)

    counts = {"calibration frames skipped": statuses["skipped"], "other files skipped": plan.strays}
    notes = [f"{name}: {count}" for name, count in counts.items() if count]
    notes += [f"{statuses['failed']} of {statuses.total()} files failed"] if statuses["failed"] else []
    for note in notes + [f"wrote {path}" for path in (arguments.table, report) if path]:
        print(printable(f"trailmask: {note}"), file=sys.stderr)
    return int(bool(statuses["failed"]))


def _start(arguments: argparse.Namespace, stack: ExitStack) -> tuple[Any, Iterator]:
    from trailmask.batch import Options, plan_outputs, run_batch, run_on_all_cores, watch

    shared = (
        "kinds",
        "bit",
        "dq_bit",
        "masks_only",
        "corrections",
        "overwrite",
        "model",
        "provider",
        "threads",
    )
    options = Options(
        hdus=arguments.hdu,
        exports=arguments.export,
        cutouts=arguments.report,
        **{name: getattr(arguments, name) for name in shared},
    )
    options.check()
    folder = None if arguments.in_place else arguments.output
    make_plan = partial(
        plan_outputs, arguments.inputs, folder, recursive=arguments.recursive, masks_only=options.masks_only
    )
    plan = make_plan()
    results: Any
    if arguments.watch:
        if missing := [path for path in arguments.inputs if not path.is_dir()]:
            raise NotADirectoryError(f"--watch takes folders, and {missing[0]} is none")
        results = watch(make_plan, options)
    elif not plan.outputs:
        raise ValueError(
            "found no frames" + ("" if arguments.recursive else "; --recursive looks in subfolders")
        )
    elif arguments.scheduler:
        results = run_batch(plan.outputs, options, cluster_executor(arguments.scheduler, stack))
    else:
        results = run_on_all_cores(plan.outputs, options)
    return plan, stack.enter_context(closing(results))
