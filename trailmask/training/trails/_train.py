"""The whole of ``trailmask train``: split by setup, train, calibrate and score."""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from astropy.table import Table

from trailmask.core import LabelledFrame, Trails
from trailmask.detect import ModelFiles
from trailmask.evaluation import (
    evaluate,
    format_scores,
    labelled_frames,
    list_setups,
    score_results,
    search_frame,
)
from trailmask.masking import TrailFinder
from trailmask.training.trails._calibration import Observation
from trailmask.training.trails._config import TrainingConfig
from trailmask.training.trails._scenes import SceneSource
from trailmask.training.trails._stages import calibrate, check_output, finish, observe, train_networks
from trailmask.training.trails._windows import cut_windows
from trailmask.utils import atomic_path, available_cores

log = logging.getLogger("trailmask")

SCORES = "scores.md"
_FOLDS = 5


def train(
    output: Path,
    config: TrainingConfig,
    *,
    folder: Path | None = None,
    calibration_folder: Path | None = None,
    held_out: list[str] | None = None,
    threads: int | None = None,
) -> dict[str, Table]:
    """Train a model, or go on with a stopped run, and score it.

    Parameters
    ----------
    output : `~pathlib.Path`
        The folder for the model and its scores.
    config : `TrainingConfig`
    folder : `~pathlib.Path`, optional
        Labelled frames, to mix with simulated ones.
    calibration_folder : `~pathlib.Path`, optional
        Labelled frames that fit the calibration and train no network. The default is `folder`.
    held_out : list of str, optional
        The setups that only judge. The default is one in five of those that would fit the calibration.
    threads : int, optional

    Returns
    -------
    dict
        Tables from `~trailmask.evaluation.evaluate`, by their titles.
    """
    check_output(output, config.start)
    threads = threads or available_cores()
    judged_folder = calibration_folder or folder
    setups = list_setups(judged_folder) if judged_folder else []
    held_out = choose_held_out(setups, held_out)
    fitted_setups = [setup for setup in setups if setup not in held_out]

    source = SceneSource(_read_windows(folder, held_out, config, threads), config.real_fraction)
    train_networks(source, output, config, threads)
    frames = labelled_frames(judged_folder, fitted_setups) if judged_folder else []
    observations = observe(source, frames, output, config, threads)
    finish(output, calibrate(observations, config))

    scores = {}
    if judged_folder and held_out:
        for name, model in [("Before", config.start), ("After", output)]:
            frames = labelled_frames(judged_folder, held_out)
            scores[f"{name} training, on the held-out setups"] = evaluate(
                frames, TrailFinder(model, threads=threads)
            )
    # Frames that trained the networks can't be cross-validated without training them again.
    if calibration_folder and len(fitted_setups) >= _FOLDS:
        results = _cross_validate(calibration_folder, fitted_setups, observations, output, config, threads)
        scores["After training, cross-validated on the other setups"] = score_results(results)
    if scores:
        _write_scores(scores, output / SCORES)
    return scores


def choose_held_out(setups: list[str], named: list[str] | None) -> list[str]:
    """Choose the setups to judge on. Frames of one setup are too alike to be on both sides."""
    held_out = setups[2::5] if named is None else named
    unknown = set(held_out) - set(setups)
    if unknown:
        raise ValueError(f"there is no setup {min(unknown)!r}; the folder has {', '.join(setups) or 'none'}")
    if setups and set(held_out) == set(setups):
        raise ValueError("every setup is held out, so none is left to train on")
    return held_out


def _read_windows(
    folder: Path | None, held_out: list[str], config: TrainingConfig, threads: int
) -> list[LabelledFrame]:
    if folder is None:
        return []
    finder = TrailFinder(config.start, threads=threads) if config.start else None
    windows: list[LabelledFrame] = []
    has_trails = []
    for frame in labelled_frames(folder, set(list_setups(folder)) - set(held_out)):
        windows += cut_windows(frame, finder)
        has_trails.append(bool(frame.trails))
    log.info("%d real frames to train on, %d with trails", len(has_trails), sum(has_trails))
    return windows


def _cross_validate(
    folder: Path,
    setups: list[str],
    observations: list[Observation],
    model: Path,
    config: TrainingConfig,
    threads: int,
) -> Iterator[tuple[LabelledFrame, Trails]]:
    """Search each frame with a calibration that was fitted without its setup."""
    # Runs of sorted names keep together the cameras of one station, which are named alike.
    for fold in np.array_split(setups, _FOLDS):
        left_out = set(fold.tolist())
        with tempfile.TemporaryDirectory() as scratch:
            files = ModelFiles.in_folder(Path(scratch))
            for original, copy in zip(ModelFiles.in_folder(model), files):
                shutil.copyfile(original, copy)
            others = [observation for observation in observations if observation.setup not in left_out]
            calibrate(others, config).write(files.calibration)
            for frame in labelled_frames(folder, left_out):
                yield frame, search_frame(frame, TrailFinder(scratch, threads=threads))


def _write_scores(scores: dict[str, Table], path: Path) -> None:
    """Write the tables as the model card has them."""
    sections = [f"{title}:\n\n```text\n{format_scores(table)}\n```\n" for title, table in scores.items()]
    with atomic_path(path) as temporary:
        temporary.write_text("\n".join(sections), "utf-8")
