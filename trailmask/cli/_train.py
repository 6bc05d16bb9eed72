"""Train the networks, or fine-tune the bundled ones on a labelled folder."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from trailmask.cli._options import add_threads, positive
from trailmask.cli._printing import log_progress

# The options that replace a field of the `TrainingConfig`.
_SETTINGS = ("start", "preset", "steps", "scenes", "verifier_steps", "rate", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="labelled frames, to mix with simulated ones")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the model")
    add("--fine-tune", action="store_true", help="start from the bundled model, and be brief")
    add("--start", type=Path, metavar="FOLDER", help="start from the model of an earlier run")
    add(
        "--calibrate-on",
        type=Path,
        metavar="FOLDER",
        help="labelled frames that only fit the calibration and judge (default: the first folder)",
    )
    add(
        "--hold-out",
        nargs="*",
        metavar="SETUP",
        help="setups that only judge (default: one in five, if there are three)",
    )
    add("--preset", choices=["slim", "wide", "paper"], help="the segmenter's size (default: slim)")
    add("--steps", type=int, help="of the segmenter; 0 leaves it as it starts")
    add("--scenes", type=positive, help="in which to collect the verifier's candidates")
    add("--verifier-steps", type=int, help="0 leaves the verifier as it starts")
    add("--rate", type=float, help="the peak learning rate")
    add("--seed", type=int)
    add("--movers", action="store_true", help="train the mover networks, on --scenes series for --steps")
    add_threads(parser)


def run(arguments: argparse.Namespace) -> int:
    from trailmask.utils import require

    for module in ("torch", "onnx"):
        require(module, "train")
    log_progress()
    if arguments.movers:
        _train_movers(arguments)
    else:
        _train_trails(arguments)
    return 0


def _train_trails(arguments: argparse.Namespace) -> None:
    from trailmask.evaluation import format_scores
    from trailmask.training import FINE_TUNING, FROM_NOTHING, GOING_ON, train

    if arguments.fine_tune and arguments.folder is None:
        raise ValueError("--fine-tune needs a labelled folder")
    if arguments.fine_tune:
        defaults = FINE_TUNING
    elif arguments.start:
        defaults = GOING_ON
    else:
        defaults = FROM_NOTHING
    given = {name: getattr(arguments, name) for name in _SETTINGS}
    config = replace(defaults, **{name: value for name, value in given.items() if value is not None})

    scores = train(
        arguments.output,
        config,
        folder=arguments.folder,
        calibration_folder=arguments.calibrate_on,
        held_out=arguments.hold_out,
        threads=arguments.threads,
    )
    for title, table in scores.items():
        print(f"{title}:\n{format_scores(table)}\n")
    print(f"Use the new model with --model {arguments.output}")


def _train_movers(arguments: argparse.Namespace) -> None:
    from trailmask.training import SERIES, STEPS, check_mover_output, train_movers

    if arguments.folder or arguments.fine_tune:
        raise ValueError(
            "--movers trains on simulated series; for your own, use 'trailmask movers --retrain'"
        )
    check_mover_output(arguments.output)
    train_movers(arguments.output, arguments.scenes or SERIES, arguments.steps or STEPS, arguments.threads)
    print(f"Use the new networks with trailmask movers --model {arguments.output}")
