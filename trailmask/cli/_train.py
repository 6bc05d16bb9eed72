"""Train the networks, or fine-tune the bundled ones on a labelled folder."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trailmask.cli._options import add_threads, positive
from trailmask.cli._printing import log_progress

if TYPE_CHECKING:
    from trailmask.core import LabelledFrame
    from trailmask.training import TrainingConfig

_SETTINGS = ("start", "preset", "steps", "scenes", "verifier_steps", "rate", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, help="labelled frames, to mix with simulated ones")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the ONNX files"
    )
    parser.add_argument(
        "--fine-tune", action="store_true", help="start from the bundled networks, and be brief"
    )
    parser.add_argument(
        "--start", type=Path, metavar="FOLDER", help="start from the networks of an earlier run"
    )
    parser.add_argument(
        "--preset", choices=["slim", "wide", "paper"], help="the segmenter's size (default: slim)"
    )
    parser.add_argument("--steps", type=int, help="of the segmenter; 0 leaves it as it starts")
    parser.add_argument("--scenes", type=positive, help="in which to collect the verifier's candidates")
    parser.add_argument("--verifier-steps", type=int, help="0 leaves the verifier as it starts")
    parser.add_argument(
        "--rate", type=float, help="the segmenter's peak learning rate; the verifier's is half"
    )
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--movers",
        action="store_true",
        help="train the mover networks instead, on --scenes series for --steps",
    )
    parser.add_argument(
        "--hold-out",
        nargs="*",
        metavar="SETUP",
        help="setups to judge on (default: one in five, if there are three)",
    )
    add_threads(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.utils import require

    for module in ("torch", "onnx"):
        require(module, "train")
    log_progress()
    if arguments.movers:
        return _train_movers(arguments)
    return _train_trails(arguments)


def _train_trails(arguments: argparse.Namespace) -> int:
    from trailmask.evaluation import labelled_frames, list_setups
    from trailmask.training import check_output, choose_held_out, cut_windows, train

    config = _make_config(arguments)
    check_output(arguments.output, config.start)
    setups = list_setups(arguments.folder) if arguments.folder else []
    held_out = choose_held_out(setups, arguments.hold_out)
    windows: list[LabelledFrame] = []
    if arguments.folder:
        for frame in labelled_frames(arguments.folder, set(setups) - set(held_out)):
            windows += cut_windows(frame, config.start)
    names = {window.name for window in windows}
    names_with_trails = {window.name for window in windows if window.trails}
    print(f"{len(names)} real frames to train on, {len(names_with_trails)} with trails")

    train(windows, arguments.output, config, arguments.threads)
    if held_out:
        _print_scores(arguments, held_out)
    print(f"Use the new networks with --model {arguments.output}")
    return 0


def _make_config(arguments: argparse.Namespace) -> TrainingConfig:
    from trailmask.training import FINE_TUNING, FROM_NOTHING
    from trailmask.utils import MODELS

    if arguments.fine_tune and arguments.folder is None:
        raise ValueError("--fine-tune needs a labelled folder")
    defaults = replace(FINE_TUNING, start=MODELS) if arguments.fine_tune else FROM_NOTHING
    given = {
        name: value for name, value in vars(arguments).items() if name in _SETTINGS and value is not None
    }
    return replace(defaults, **given)


def _print_scores(arguments: argparse.Namespace, held_out: list[str]) -> None:
    from trailmask.evaluation import evaluate, format_scores, labelled_frames
    from trailmask.masking import TrailFinder

    for title, model in [("bundled", None), ("new", arguments.output)]:
        print(f"\nThe {title} networks, on the held-out setups:")
        finder = TrailFinder(model, threads=arguments.threads)
        print(format_scores(evaluate(labelled_frames(arguments.folder, held_out), finder)))


def _train_movers(arguments: argparse.Namespace) -> int:
    from trailmask.training import SERIES, STEPS, check_mover_output, train_movers

    if arguments.folder or arguments.fine_tune:
        raise ValueError(
            "--movers trains on simulated series; for your own, use 'trailmask movers --retrain'"
        )
    check_mover_output(arguments.output)
    train_movers(arguments.output, arguments.scenes or SERIES, arguments.steps or STEPS, arguments.threads)
    print(f"Use the new networks with trailmask movers --model {arguments.output}")
    return 0
