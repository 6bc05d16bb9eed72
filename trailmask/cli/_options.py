"""Options that several commands share."""

from __future__ import annotations

import argparse
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple


class SeriesFiles(NamedTuple):
    """The frames of a series, by their role."""

    lights: list[Path]
    bias: list[Path]
    darks: list[Path]
    flats: list[Path]


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--model``, ``--provider`` and ``--threads``."""
    parser.add_argument("--model", type=Path, help="an ONNX file, or a folder from 'trailmask train'")
    parser.add_argument("--provider", metavar="NAME", help="of onnxruntime, such as cuda (default: cpu)")
    add_threads(parser)


def add_series_inputs(parser: argparse.ArgumentParser) -> None:
    """Add the light frames, and ``--bias``, ``--dark`` and ``--flat``."""
    files: dict = {"nargs": "+", "type": Path, "default": [], "metavar": "FILE_OR_FOLDER"}
    parser.add_argument("inputs", help="the light frames", **files)
    for kind in ("bias", "dark", "flat"):
        parser.add_argument(f"--{kind}", help=f"{kind} frames, or a master", **files)


def series_files(arguments: argparse.Namespace) -> SeriesFiles:
    """List the frames that the arguments of `add_series_inputs` name. No calibration frame is a light."""
    from trailmask.io import expand_inputs

    inputs = expand_inputs(arguments.inputs)
    bias = expand_inputs(arguments.bias)
    darks = expand_inputs(arguments.dark)
    flats = expand_inputs(arguments.flat)
    calibration = {path.resolve() for path in bias + darks + flats}
    lights = [path for path in inputs if path.resolve() not in calibration]
    return SeriesFiles(lights, bias, darks, flats)


def add_threads(parser: argparse.ArgumentParser) -> None:
    """Add ``--threads``."""
    parser.add_argument("--threads", type=positive, metavar="N", help="default: one for each core")


def cluster_executor(address: str, stack: ExitStack) -> Executor:
    """Connect to the Dask scheduler at `address`, until `stack` closes."""
    from trailmask.utils import require

    client = stack.enter_context(require("distributed", "all").Client(address))
    return client.get_executor(pure=False)


def positive(text: str) -> int:
    """Parse a whole number from 1 up."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def parse_hdu_key(text: str) -> int | str | tuple[str, int]:
    """Parse an HDU as users name it: 1, SCI or SCI,2."""
    name, _, version = (part.strip() for part in text.strip("[] ").partition(","))
    if version:
        return name, int(version)
    return int(name) if name.isdecimal() else name


def parse_words(text: str) -> tuple[str, ...]:
    """Parse names with commas or spaces between them, and give each once."""
    return tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
