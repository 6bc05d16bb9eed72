"""Score the detector on a labelled folder."""

from __future__ import annotations

import argparse
from pathlib import Path

from trailmask.cli._options import add_detector_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, help="frames with DS9 region files, in a subfolder for each setup"
    )
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.evaluation import evaluate, format_scores, labelled_frames
    from trailmask.masking import TrailFinder

    finder = TrailFinder(arguments.model, arguments.provider, arguments.threads)
    print(format_scores(evaluate(labelled_frames(arguments.folder), finder)))
    return 0
