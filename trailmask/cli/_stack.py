"""Calibrate, mask, align, level and combine frames into one image."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

from trailmask.cli._options import add_threads
from trailmask.cli._printing import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files = {"nargs": "+", "type": Path, "default": [], "metavar": "FILE_OR_FOLDER"}
    parser.add_argument("inputs", help="the light frames", **files)  # type: ignore[arg-type]
    parser.add_argument("-o", "--output", type=Path, default=Path("stack.fits"), help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    for kind in ("bias", "dark", "flat"):
        parser.add_argument(f"--{kind}", help=f"{kind} frames, or a master", **files)  # type: ignore[arg-type]
    parser.add_argument("--method", choices=["average", "median", "sum"], default="average")
    parser.add_argument("--no-clip", action="store_true", help="keep cosmic rays and other outliers")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the frame whose grid the stack takes")
    add_threads(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from trailmask.hooks._calibrate import Calibration
    from trailmask.hooks._stack import STACK_CARD, Stacker
    from trailmask.io._atomic import write_ccd
    from trailmask.io._names import frames_named, is_fits
    from trailmask.io._read import read

    output = arguments.output
    if not is_fits(output) or output.suffix.lower() == ".fz":
        raise ValueError(f"the output must be a FITS file, such as stack.fits, not {output}")
    if output.exists() and not arguments.overwrite:
        raise FileExistsError(f"{output} exists; use --overwrite to replace it")
    lights, bias, darks, flats = (
        frames_named(paths) for paths in (arguments.inputs, arguments.bias, arguments.dark, arguments.flat)
    )
    calibration_files = {path.resolve() for path in bias + darks + flats}
    inputs = calibration_files | {path.resolve() for path in lights}
    if output.resolve() in inputs and STACK_CARD not in read(output).meta:
        raise ValueError(f"{output} is one of the inputs")
    lights = [path for path in lights if path.resolve() not in calibration_files]

    output.parent.mkdir(parents=True, exist_ok=True)
    stacker = Stacker(
        Calibration(bias, darks, flats, arguments.threads),
        method=arguments.method,
        clip=not arguments.no_clip,
        threads=arguments.threads,
        progress=partial(tqdm, unit="frame", disable=None),
    )
    report = stacker.report
    try:
        write_ccd(stacker.stack(lights, arguments.reference, output.parent), output)
    finally:
        for path, cause in report.left_out.items():
            print(printable(f"{path}: left out: {cause}"), file=sys.stderr)
    if report.skipped:
        print(f"Skipped {len(report.skipped)} files that are bias, dark or flat frames, or stacks.")
    if report.grey_mosaic:
        print("The frames have a colour mosaic but no BAYERPAT card, so the stack is grey.")
    print(
        printable(
            f"{output}: {len(report.trails)} frames stacked, {sum(report.trails.values())} trails rejected"
        )
    )
    return 0
