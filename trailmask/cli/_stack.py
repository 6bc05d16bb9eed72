"""Calibrate, mask, align, level and combine frames into one image."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from trailmask.cli._options import add_series_inputs, add_threads, series_files
from trailmask.cli._printing import printable, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_series_inputs(parser)
    parser.add_argument("-o", "--output", type=Path, default=Path("stack.fits"), help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--method", choices=["average", "median", "sum"], default="average")
    parser.add_argument("--no-clip", action="store_true", help="keep cosmic rays and other outliers")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the frame whose grid the stack takes")
    add_threads(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.io import STACK_CARD, is_fits, read, write_ccd
    from trailmask.series import Aligner
    from trailmask.stacking import Calibration, stack_files

    output = arguments.output
    if not is_fits(output) or output.suffix.lower() == ".fz":
        raise ValueError(f"the output must be a FITS file, such as stack.fits, not {output}")
    if output.exists() and not arguments.overwrite:
        raise FileExistsError(f"{output} exists; use --overwrite to replace it")
    lights, *calibration_files = series_files(arguments)
    inputs = {path.resolve() for paths in (lights, *calibration_files) for path in paths}
    if output.resolve() in inputs and STACK_CARD not in read(output).meta:
        raise ValueError(f"{output} is one of the inputs")

    output.parent.mkdir(parents=True, exist_ok=True)
    calibration = Calibration(*calibration_files, threads=arguments.threads)
    aligner = Aligner(calibration.load, arguments.threads, progress=progress_bar)
    report, reference = (
        aligner.report,
        aligner.reference([arguments.reference] if arguments.reference else lights),
    )
    try:
        options = {"method": arguments.method, "clip": not arguments.no_clip}
        write_ccd(stack := stack_files(aligner, lights, reference, output.parent, **options), output)
    finally:
        for path, cause in report.left_out.items():
            print(printable(f"{path}: left out: {cause}"), file=sys.stderr)
    if report.skipped:
        print(f"Skipped {len(report.skipped)} files that are bias, dark or flat frames, or stacks.")
    if reference.is_bayer and stack.data.ndim == 2:
        print("The frames have a colour mosaic but no BAYERPAT card, so the stack is grey.")
    print(
        printable(
            f"{output}: {len(report.trails)} frames stacked, {sum(report.trails.values())} trails rejected"
        )
    )
    return 0
