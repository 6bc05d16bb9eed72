"""Simulate a few frames, mask them, and save a before-and-after picture."""

from __future__ import annotations

import argparse
from pathlib import Path

from trailmask.cli._mask import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("trailmask-demo"),
        metavar="FOLDER",
        help="default: %(default)s",
    )


def run(arguments: argparse.Namespace) -> int:
    from trailmask._demo import run_demo

    picture, found = run_demo(arguments.output)
    for path, trails in found.items():
        print(f"{path}: {summary(trails)}")
    print(f"Open {picture} to see the result.")
    return 0
