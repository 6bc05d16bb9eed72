"""Options that several commands share."""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import Any


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="an ONNX file, or a folder from 'trailmask train'")
    parser.add_argument("--provider", metavar="NAME", help="of onnxruntime, such as cuda (default: cpu)")
    add_threads(parser)


def add_series_inputs(parser: argparse.ArgumentParser) -> None:
    files: dict = {"nargs": "+", "type": Path, "default": [], "metavar": "FILE_OR_FOLDER"}
    parser.add_argument("inputs", help="the light frames", **files)
    for kind in ("bias", "dark", "flat"):
        parser.add_argument(f"--{kind}", help=f"{kind} frames, or a master", **files)


def series_files(arguments: argparse.Namespace) -> tuple[list[Path], list[Path], list[Path], list[Path]]:
    """The light, bias, dark and flat frames."""
    from trailmask.io import expand_inputs

    lights, bias, darks, flats = (
        expand_inputs(paths) for paths in (arguments.inputs, arguments.bias, arguments.dark, arguments.flat)
    )
    others = {path.resolve() for path in bias + darks + flats}
    return [path for path in lights if path.resolve() not in others], bias, darks, flats


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, metavar="N", help="default: one for each core")


def cluster_executor(address: str, stack: ExitStack) -> Any:
    from trailmask.utils import require

    return stack.enter_context(require("distributed", "all").Client(address)).get_executor(pure=False)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def hdu_key(text: str) -> int | str | tuple[str, int]:
    """An HDU as users name it: 1, SCI or SCI,2."""
    name, _, version = (part.strip() for part in text.strip("[] ").partition(","))
    return (name, int(version)) if version else int(name) if name.isdecimal() else name


def words(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())
