"""Train the networks, or fine-tune the bundled ones on a labelled folder."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from trailmask.cli._options import add_threads, positive
from trailmask.cli._printing import log_progress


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
    from trailmask.evaluation import evaluate, format_scores, labelled_frames, list_setups
    from trailmask.masking import TrailFinder
    from trailmask.training import (
        FINE_TUNING,
        FROM_NOTHING,
        check_output,
        held_out_setups,
        train,
        windows_of,
    )
    from trailmask.utils import MODELS

    if arguments.fine_tune and arguments.folder is None:
        raise ValueError("--fine-tune needs a labelled folder")
    plan = replace(FINE_TUNING, start=MODELS) if arguments.fine_tune else FROM_NOTHING
    settings = ("start", "preset", "steps", "scenes", "verifier_steps", "rate", "seed")
    plan = replace(
        plan, **{name: value for name in settings if (value := getattr(arguments, name)) is not None}
    )
    check_output(arguments.output, plan.start)
    setups = list_setups(arguments.folder) if arguments.folder else []
    held_out = held_out_setups(setups, arguments.hold_out)
    whole = labelled_frames(arguments.folder, set(setups) - set(held_out)) if arguments.folder else []
    frames = [window for frame in whole for window in windows_of(frame, plan.start)]
    names, with_trails = (
        {frame.name for frame in frames if frame.trails or every} for every in (True, False)
    )
    print(f"{len(names)} real frames to train on, {len(with_trails)} with trails")

    train(frames, arguments.output, plan, arguments.threads)
    for title, model in [("bundled", None), ("new", arguments.output)] if held_out else []:
        print(f"\nThe {title} networks, on the held-out setups:")
        finder = TrailFinder(model, threads=arguments.threads)
        print(format_scores(evaluate(labelled_frames(arguments.folder, held_out), finder)))
    print(f"Use the new networks with --model {arguments.output}")
    return 0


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
