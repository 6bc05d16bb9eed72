"""Simulate a few frames, mask them, and save a before-and-after picture."""

from __future__ import annotations

import argparse
from pathlib import Path

from trailmask.cli._printing import format_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("trailmask-demo"),
        metavar="FOLDER",
        help="default: %(default)s",
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    from trailmask.cli._demo_night import run_demo

    picture, results = run_demo(arguments.output)
    for result in results:
        print(*format_result(result))
    print(f"Open {picture} to see the result.")
    return 0
