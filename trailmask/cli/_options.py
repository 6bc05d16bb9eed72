"""Options that several commands share."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="an ONNX file, or a folder from 'trailmask train'")
    add_threads(parser)


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, metavar="N", help="default: one for each core")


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
