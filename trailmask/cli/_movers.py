"""Find asteroids and other faint moving objects in a series of frames."""

from __future__ import annotations

import argparse
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trailmask.cli._options import add_series_inputs, add_threads, cluster_executor, series_files
from trailmask.cli._printing import log_progress, printable, progress_bar

_ADES = ("station", "submitter", "aperture", "design", "detector", "catalogue", "zero_point", "band")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_series_inputs(parser)
    parser.add_argument(
        "--max-rate",
        required=True,
        type=_rate,
        metavar="RATE",
        help="in arcsec/h, or as '2 arcsec/min' or '30 pix/h'",
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("movers"), metavar="FOLDER", help="default: movers"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    parser.add_argument(
        "--implants", type=int, default=200, metavar="N", help="to measure the depth (default: 200)"
    )
    parser.add_argument("--fwhm", type=float, metavar="PIXELS", help="the seeing, for frames with no stars")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="networks from an earlier --retrain")
    parser.add_argument(
        "--retrain",
        type=Path,
        metavar="FOLDER",
        help="first adapt the networks to these frames, and keep them here",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="search the tiles on a Dask cluster")
    add_threads(parser)

    ades = parser.add_argument_group("for movers.xml, in the Minor Planet Center's ADES format")
    ades.add_argument("--station", metavar="CODE", help="the observatory's MPC code")
    ades.add_argument("--submitter", metavar="NAME")
    ades.add_argument("--aperture", type=float, metavar="METRES")
    ades.add_argument("--design", default="reflector", help="default: %(default)s")
    ades.add_argument("--detector", choices=["CCD", "CMO"], default="CCD", help="CMO is CMOS (default: CCD)")
    ades.add_argument("--catalogue", default="UNK", help="the star catalogue behind the WCS, such as Gaia3")
    ades.add_argument("--zero-point", type=float, metavar="MAG", help="the magnitude of a flux of 1")
    ades.add_argument("--band")


def _rate(text: str) -> str:
    return f"{text} arcsec/h" if text.replace(".", "", 1).strip().isdecimal() else text


def run(arguments: argparse.Namespace) -> int:
    from trailmask.movers import Inputs, write_outputs
    from trailmask.stacking import Calibration

    ades = _checked_options(arguments)
    lights, *calibration_files = series_files(arguments)
    load = Calibration(*calibration_files, threads=arguments.threads).load
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            printable(f"trailmask: {message}"), file=sys.stderr
        )
        executor = cluster_executor(arguments.scheduler, stack) if arguments.scheduler else None
        nights = Inputs(lights).nights()
        for night in (night for night in nights if len(night) < 3 and len(nights) > 1):
            warnings.warn(f"{night[0]} is left out: its night has fewer than three frames", stacklevel=1)
        nights = [night for night in nights if len(night) >= 3] or nights
        searches = [_search(Inputs(night, load), arguments, executor) for night in nights]
        table, written = write_outputs(searches, arguments.output, ades)

    shown = ("name", "night", "x", "y", "vx", "vy", "ra", "dec", "snr", "flux", "flux_err")
    if len(table):
        columns = [name for name in shown if name in table.colnames]
        formats = {
            name: ".5f" if name in ("ra", "dec") else ".1f"
            for name in columns
            if table[name].dtype.kind == "f"
        }
        for name, style in formats.items():
            table[name].format = style
        table[columns].pprint_all()
    for search in searches:
        meta = search.movers.meta
        depth = (
            f", down to a flux of {meta['flux_limit']:.4g} {table['flux'].unit}"
            if "flux_limit" in meta
            else ""
        )
        print(
            f"{len(search.movers)} mover{'s' * (len(search.movers) != 1)} in {meta['frames']} frames{depth}"
        )
    print(printable(f"Wrote {', '.join(path.name for path in written)} in {arguments.output}"))
    return 0


def _checked_options(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """Refuse now what would fail after the search, and give the options of any ADES file."""
    from trailmask.movers import OUTPUTS, ades_context, mover_models, time_unit_of
    from trailmask.utils import require

    time_unit_of(arguments.max_rate)
    mover_models(arguments.model)
    for path in (arguments.output / name for name in OUTPUTS):
        if path.exists() and not arguments.overwrite:
            raise FileExistsError(f"{path} exists; use --overwrite to replace it")
    if arguments.retrain:
        for module in ("torch", "onnx"):
            require(module, "train")
        require("trailmask.training", "train").check_mover_output(arguments.retrain)
    ades = {name: getattr(arguments, name) for name in _ADES}
    if not (needed := [ades[name] is not None for name in _ADES[:3]]).count(True):
        return None
    if not all(needed) or (arguments.zero_point is None) != (arguments.band is None):
        raise ValueError(
            "ADES needs --station, --submitter and --aperture; --zero-point and --band go together"
        )
    ades_context(*(ades[name] for name in _ADES[:5]))
    return ades


def _search(inputs: Any, arguments: argparse.Namespace, executor: Any) -> Any:
    from trailmask.movers import plan_search, run_search
    from trailmask.series import Aligner, Spool

    aligner = Aligner(inputs.load, arguments.threads, grey=True, progress=progress_bar)
    with Spool() as spool:
        plan = plan_search(inputs, arguments.max_rate, None, arguments.fwhm, aligner, spool)
        if arguments.retrain and arguments.model != arguments.retrain:
            from trailmask.training import retrain_movers

            log_progress()
            retrain_movers(plan, arguments.retrain, arguments.model, arguments.threads)
            arguments.model = arguments.retrain
        return run_search(
            plan, arguments.implants, arguments.model, executor, arguments.threads, progress_bar
        )
