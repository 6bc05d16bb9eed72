"""Train a model: the segmenter, then the verifier on what it proposes, then the calibration of both."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from trailmask.core import LabelledFrame
from trailmask.detect import Calibration, ModelFiles, model_files
from trailmask.training.trails._calibration import (
    UNCALIBRATED,
    Observation,
    fit_calibration,
    observe_frame,
    observe_scenes,
)
from trailmask.training.trails._candidates import Examples, collect_examples
from trailmask.training.trails._config import TrainingConfig
from trailmask.training.trails._scenes import SceneSource
from trailmask.training.trails._segmenter import train_segmenter
from trailmask.training.trails._verifier import train_verifier
from trailmask.training.trails._workers import map_jobs, split_into_jobs
from trailmask.utils import atomic_path, check_outputs

log = logging.getLogger("trailmask")

_UNFINISHED = "unfinished"  # a subfolder, which holds the candidates collected so far
# Each stage draws its own scenes.
_VERIFIER_STREAM = 1
_CALIBRATION_STREAM = 2
_FREE_PENALTY = 2.0  # on the calibration's weights; they are of order 1
_KEEPING_PENALTY = 20.0


def check_output(output: Path, start: Path | None) -> None:
    """Refuse a folder that holds a finished model, or the one that training starts from."""
    files = ModelFiles.in_folder(output)
    check_outputs(files, inputs=[*model_files(start), *model_files(None)])
    is_stopped = (output / _UNFINISHED).exists() or any(output.glob("*.pt"))
    if files.segmenter.exists() and files.verifier.exists() and not is_stopped:
        raise FileExistsError(f"{output} already holds trained networks; name another folder")


def train_networks(source: SceneSource, output: Path, config: TrainingConfig, threads: int) -> None:
    """Write both networks into the folder `output`, going on from a stopped run if there is one."""
    files = ModelFiles.in_folder(output)
    first = model_files(config.start)
    (output / _UNFINISHED).mkdir(parents=True, exist_ok=True)

    if not config.steps:
        shutil.copyfile(first.segmenter, files.segmenter)
    elif _needs_training(files.segmenter):
        log.info("training the segmenter")
        torch.set_num_threads(max(1, threads - 1))  # one thread draws the scenes
        train_segmenter(
            source,
            files.segmenter,
            preset=config.preset,
            steps=config.steps,
            rate=config.rate,
            seed=config.seed,
            start=first.segmenter if config.start else None,
        )

    if not config.verifier_steps:
        shutil.copyfile(first.verifier, files.verifier)
    elif _needs_training(files.verifier):
        examples = _collect(source, output, config, threads)
        log.info("training the verifier on %d candidates", len(examples.classes))
        torch.set_num_threads(threads)
        train_verifier(
            examples,
            files.verifier,
            steps=config.verifier_steps,
            rate=config.rate,
            seed=config.seed,
            start=first.verifier if config.start else None,
        )


def observe(
    source: SceneSource, frames: Iterable[LabelledFrame], output: Path, config: TrainingConfig, threads: int
) -> list[Observation]:
    """Search new scenes and whole real frames with the networks in `output`, for their calibration."""
    log.info("calibrating")
    jobs = split_into_jobs(config.scenes // 10, seed=[config.seed, _CALIBRATION_STREAM])
    observations = []
    for part in map_jobs(observe_scenes, source, output, jobs, threads):
        observations += part
    for frame in frames:
        observations += observe_frame(output, frame)
    return observations


def calibrate(observations: list[Observation], config: TrainingConfig) -> Calibration:
    """Fit a calibration afresh, or near to that of the model that training started from."""
    if config.keep_calibration:
        prior = Calibration.read(model_files(config.start).calibration)
        return fit_calibration(observations, prior, penalty=_KEEPING_PENALTY)
    return fit_calibration(observations, UNCALIBRATED, penalty=_FREE_PENALTY)


def finish(output: Path, calibration: Calibration) -> None:
    """Complete the model in `output`, and clear away what a stopped run would have needed."""
    calibration.write(ModelFiles.in_folder(output).calibration)
    for path in (output / _UNFINISHED).glob("*candidates_*"):
        path.unlink()
    (output / _UNFINISHED).rmdir()


def _needs_training(network: Path) -> bool:
    return not network.exists() or network.with_suffix(".pt").exists()


def _collect(source: SceneSource, output: Path, config: TrainingConfig, processes: int) -> Examples:
    """Collect the verifier's candidates. Each job's are saved, so that a stopped run loses little."""
    log.info("collecting candidates from %d scenes", config.scenes)
    jobs = split_into_jobs(config.scenes, seed=[config.seed, _VERIFIER_STREAM])
    paths = [output / _UNFINISHED / f"candidates_{config.seed}_{job[-1][-1]}.npz" for job in jobs]
    missing = {path: job for path, job in zip(paths, jobs) if not path.exists()}
    segmenter = ModelFiles.in_folder(output).segmenter
    results = map_jobs(collect_examples, source, segmenter, list(missing.values()), processes)
    for examples, path in zip(results, missing):
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **examples._asdict())

    parts = []
    for path in paths:
        with np.load(path) as arrays:
            parts.append(Examples(**arrays))
    examples = Examples(*map(np.concatenate, zip(*parts)))
    if not len(examples.classes):
        raise ValueError(f"{config.scenes} scenes gave no candidate to train the verifier on; use more")
    return examples
