"""Calibrate, mask, align, level and combine frames into one image."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from trailmask.cli._options import add_detector_options, add_series_inputs, series_files
from trailmask.cli._printing import printable, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_series_inputs(parser)
    parser.add_argument("-o", "--output", type=Path, default=Path("stack.fits"), help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--method", choices=["average", "median", "sum"], default="average")
    parser.add_argument("--no-clip", action="store_true", help="keep cosmic rays and other outliers")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the frame whose grid the stack takes")
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.io import write_ccd
    from trailmask.masking import TrailFinder
    from trailmask.series import Aligner
    from trailmask.stacking import Calibration, stack_files
    from trailmask.utils import clear_leftovers

    output = arguments.output
    lights, bias, darks, flats = series_files(arguments)
    references = [arguments.reference] if arguments.reference else []
    _check_output(output, lights, [*bias, *darks, *flats, *references], overwrite=arguments.overwrite)
    finder = TrailFinder(arguments.model, arguments.provider, arguments.threads)
    finder.load()
    output.parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers([output])

    calibration = Calibration(bias, darks, flats, threads=arguments.threads)
    aligner = Aligner(calibration.load, finder=finder, progress=progress_bar)
    report = aligner.report
    reference = aligner.reference(references or lights)
    try:
        stack = stack_files(
            aligner, lights, reference, output.parent, method=arguments.method, clip=not arguments.no_clip
        )
        write_ccd(stack, output)
    finally:
        for path, cause in report.left_out.items():
            print(printable(f"{path}: left out: {cause}"), file=sys.stderr)

    if report.skipped:
        print(f"Skipped {len(report.skipped)} files that are bias, dark or flat frames, or stacks.")
    if reference.is_bayer and stack.data.ndim == 2:
        print("The frames have a Bayer pattern but no BAYERPAT card, so the stack is grey.")
    n_trails = sum(report.trails.values())
    print(printable(f"{output}: {len(report.trails)} frames stacked, {n_trails} trails rejected"))
    return 0


def _check_output(output: Path, lights: list[Path], others: list[Path], *, overwrite: bool) -> None:
    from trailmask.io import STACK_CARD, is_fits, read
    from trailmask.utils import check_outputs

    if not is_fits(output) or output.suffix.lower() == ".fz":
        raise ValueError(f"the output must be a FITS file, such as stack.fits, not {output}")
    if output.exists():
        if not overwrite:
            raise FileExistsError(f"{output} exists; use --overwrite to replace it")
        # An earlier stack in the lights' folder is skipped, so it is no input.
        same = [path for path in lights if path.exists() and path.samefile(output)]
        if same and STACK_CARD in read(output).meta:
            lights = [path for path in lights if path not in same]
    check_outputs([output], inputs=[*lights, *others])
