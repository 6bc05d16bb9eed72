"""Find the trails in FITS files, and write each file again with its masks."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from trailmask.cli._options import add_detector_options, hdu_key

if TYPE_CHECKING:
    from trailmask._trails import Trails


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "-o", "--output", type=Path, default=Path("masked"), metavar="FOLDER", help="default: masked"
    )
    where.add_argument("--in-place", action="store_true", help="add the masks to the input files")
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    parser.add_argument("-r", "--recursive", action="store_true", help="look in subfolders too")
    parser.add_argument(
        "--hdu",
        type=hdu_key,
        action="append",
        help="as 1, SCI or SCI,2; may be repeated (default: all science images)",
    )
    parser.add_argument(
        "--kinds", default="satellite,meteor,aircraft", help="what to mask (default: %(default)s)"
    )
    parser.add_argument("--bit", type=int, help="the trail bit's value in a file's own MASK or FLAGS plane")
    parser.add_argument("--regions", action="store_true", help="also write the trails as DS9 regions")
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.io._batch import mask_files, plan_outputs
    from trailmask.io._mask_file import Options

    options = Options(
        hdus=arguments.hdu,
        kinds=tuple(kind.strip().lower() for kind in arguments.kinds.split(",")),
        bit=arguments.bit,
        model=arguments.model,
        threads=arguments.threads,
        overwrite=arguments.overwrite,
        regions=arguments.regions,
    )
    outputs = plan_outputs(
        arguments.inputs, None if arguments.in_place else arguments.output, arguments.recursive
    )
    failed = 0
    for source, outcome in mask_files(outputs, options):
        if isinstance(outcome, Exception):
            failed += 1
            print(
                printable(f"{source}: FAILED: {getattr(outcome, 'strerror', None) or outcome}"),
                file=sys.stderr,
            )
            continue
        for index, trails in outcome.trails.items():
            name = f"{source}[{index}]" if len(outcome.trails) > 1 else source
            print(printable(f"{name}: {summary(trails)}{' (kept)' * outcome.kept}"), flush=True)
    if failed:
        print(f"trailmask: {failed} of {len(outputs)} files failed", file=sys.stderr)
    return int(bool(failed))


def summary(trails: Trails) -> str:
    if not trails:
        return "no trails"
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(trail.kind for trail in trails).items())
    share = trails.to_mask().sum() / (trails.shape[0] * trails.shape[1])
    return f"{len(trails)} trail{'s' * (len(trails) > 1)} ({kinds}), {share:.2%} of pixels masked"


def printable(text: str) -> str:
    """Text with control characters escaped, so that a file's name can't drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
