"""Find asteroids and other faint moving objects in a series of frames."""

from __future__ import annotations

import argparse
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from trailmask.cli._options import add_series_inputs, add_threads, cluster_executor, series_files
from trailmask.cli._printing import log_progress, printable, progress_bar

if TYPE_CHECKING:
    from astropy.table import Table

    from trailmask.movers import AdesOptions, MoverSearch

_PRINTED_COLUMNS = {
    "name": None,
    "night": None,
    **dict.fromkeys(["x", "y", "vx", "vy"], ".1f"),
    **dict.fromkeys(["ra", "dec"], ".5f"),
    **dict.fromkeys(["snr", "flux", "flux_err"], ".1f"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_series_inputs(parser)
    parser.add_argument(
        "--max-rate",
        required=True,
        type=_parse_rate,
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
    parser.add_argument(
        "--model",
        type=Path,
        action="append",
        help="a folder from --retrain or 'trailmask train', or a segmenter's ONNX file; may be repeated",
    )
    parser.add_argument("--provider", metavar="NAME", help="of onnxruntime, such as cuda (default: cpu)")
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


def run(arguments: argparse.Namespace) -> int:
    from trailmask.movers import Inputs, Networks, get_time_unit, prepare_search, run_search, write_outputs
    from trailmask.night import Calibration
    from trailmask.series import Spool

    # Refuse now what would otherwise fail after the search.
    get_time_unit(arguments.max_rate)
    ades = _make_ades_options(arguments)
    networks = Networks.from_model(arguments.model, provider=arguments.provider, threads=arguments.threads)
    lights, bias, darks, flats = series_files(arguments)
    _check_outputs(
        arguments, inputs=[*lights, *bias, *darks, *flats, networks.classifier, networks.regressor]
    )

    calibration = Calibration(bias, darks, flats, threads=arguments.threads)
    with ExitStack() as stack:
        stack.callback(setattr, warnings, "showwarning", warnings.showwarning)
        warnings.showwarning = _print_warning
        executor = cluster_executor(arguments.scheduler, stack) if arguments.scheduler else None
        searches: list[MoverSearch] = []
        for night in _split_nights(lights):
            with Spool() as spool:
                setup = prepare_search(
                    Inputs(night, calibration.load),
                    arguments.max_rate,
                    finder=networks.finder,
                    spool=spool,
                    fwhm=arguments.fwhm,
                    progress=progress_bar,
                )
                if arguments.retrain and not searches:
                    from trailmask.training import retrain_movers

                    log_progress()
                    networks = retrain_movers(setup, arguments.retrain, networks)
                search = run_search(
                    setup, networks, implants=arguments.implants, executor=executor, progress=progress_bar
                )
            searches.append(search)
        movers, written = write_outputs(searches, arguments.output, ades)

    _print_movers(movers)
    for search in searches:
        print(_summarise_night(search.movers))
    print(printable(f"Wrote {', '.join(path.name for path in written)} in {arguments.output}"))
    return 0


def _parse_rate(text: str) -> str:
    """A bare number is in arcseconds an hour."""
    is_number = text.replace(".", "", 1).strip().isdecimal()
    return f"{text} arcsec/h" if is_number else text


def _make_ades_options(arguments: argparse.Namespace) -> AdesOptions | None:
    from trailmask.movers import AdesOptions

    required = [arguments.station, arguments.submitter, arguments.aperture]
    if all(value is None for value in required):
        return None
    if None in required or (arguments.zero_point is None) != (arguments.band is None):
        raise ValueError(
            "ADES needs --station, --submitter and --aperture; --zero-point and --band go together"
        )
    return AdesOptions(
        station=arguments.station,
        submitter=arguments.submitter,
        aperture=arguments.aperture,
        design=arguments.design,
        detector=arguments.detector,
        catalogue=arguments.catalogue,
        zero_point=arguments.zero_point,
        band=arguments.band,
    )


def _check_outputs(arguments: argparse.Namespace, *, inputs: list[Path]) -> None:
    from trailmask.movers import CLASSIFIER, OUTPUT_NAMES, REGRESSOR
    from trailmask.utils import check_outputs, require

    results = [arguments.output / name for name in OUTPUT_NAMES]
    new_networks = []
    if arguments.retrain:
        new_networks = [arguments.retrain / CLASSIFIER, arguments.retrain / REGRESSOR]
    check_outputs(results + new_networks, inputs=inputs)
    for path in results:
        if path.exists() and not arguments.overwrite:
            raise FileExistsError(f"{path} exists; use --overwrite to replace it")
    if arguments.retrain:
        for module in ("torch", "onnx"):
            require(module, "train")
        require("trailmask.training", "train").check_mover_output(arguments.retrain)


def _split_nights(lights: list[Path]) -> list[list]:
    """The nights that have enough frames or, if none has, all of them, for the search to refuse."""
    from trailmask.movers import Inputs
    from trailmask.series import MIN_FRAMES

    nights = Inputs(lights).split_nights()
    for night in nights:
        if len(night) < MIN_FRAMES:
            warnings.warn(f"{night[0]} is left out: its night has fewer than three frames", stacklevel=1)
    return [night for night in nights if len(night) >= MIN_FRAMES] or nights


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(printable(f"trailmask: {message}"), file=sys.stderr)


def _print_movers(movers: Table) -> None:
    if not len(movers):
        return
    table = movers[[name for name in _PRINTED_COLUMNS if name in movers.colnames]]
    for name in table.colnames:
        table[name].format = _PRINTED_COLUMNS[name]
    table.pprint_all()


def _summarise_night(movers: Table) -> str:
    noun = "mover" if len(movers) == 1 else "movers"
    summary = f"{len(movers)} {noun} in {movers.meta['frames']} frames"
    if "flux_limit" in movers.meta:
        summary += f", down to a flux of {movers.meta['flux_limit']:.4g} {movers['flux'].unit}"
    return summary
