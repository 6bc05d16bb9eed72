"""Train both networks, from nothing or from the bundled ones."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from trailmask.core import LabelledFrame
from trailmask.detect import model_files
from trailmask.evaluation import lies_on
from trailmask.imaging import is_inside, resample_line
from trailmask.masking import find_trails
from trailmask.training.trails._candidates import Examples, collect_examples
from trailmask.training.trails._scenes import SceneSource
from trailmask.training.trails._segmenter import train_segmenter
from trailmask.training.trails._verifier import train_verifier
from trailmask.utils import available_cores, check_outputs

log = logging.getLogger("trailmask")
_WINDOW = 1024


@dataclass(frozen=True)
class TrainingConfig:
    """How long and how hard to train. A step count of 0 leaves that network as it starts."""

    steps: int
    scenes: int
    verifier_steps: int
    rate: float
    real_fraction: float
    start: Path | None = None
    preset: str = "slim"
    seed: int = 0


FROM_NOTHING = TrainingConfig(
    steps=64_000, scenes=28_500, verifier_steps=26_000, rate=4e-3, real_fraction=0.45
)
FINE_TUNING = TrainingConfig(steps=1500, scenes=1000, verifier_steps=500, rate=3e-4, real_fraction=0.6)


def choose_held_out(setups: list[str], named: list[str] | None) -> list[str]:
    """The setups to judge on. Frames of one setup are too alike to be on both sides."""
    held_out = setups[2::5] if named is None else named
    if unknown := set(held_out) - set(setups):
        raise ValueError(f"there is no setup {min(unknown)!r}; the folder has {', '.join(setups) or 'none'}")
    if setups and set(held_out) == set(setups):
        raise ValueError("every setup is held out, so none is left to train on")
    return held_out


def cut_windows(frame: LabelledFrame, start: Path | None) -> Iterator[LabelledFrame]:
    """A small frame, or a few parts of a large one, so that a night fits in memory.

    Each false report of the networks at `start` gets a close-up, or training would seldom meet it.
    """
    size = np.array(frame.data.shape[::-1])
    if size.prod() <= 3 * _WINDOW**2:
        yield frame
    else:
        places = [*(label.points.mean(axis=0) for label in frame.trails), size / 4, size / 2, size * 0.75]
        yield from (_window(frame, place, _WINDOW) for place in places)
    for trail in find_trails(frame.data, model=start) if start else ():
        if not lies_on(trail, frame.trails + frame.ignore):
            yield _window(frame, trail.points.mean(axis=0), int(np.clip(2 * trail.length, 320, _WINDOW)))


def _window(frame: LabelledFrame, centre: np.ndarray, side: int) -> LabelledFrame:
    x, y = np.clip(centre - side / 2, 0, np.maximum(np.array(frame.data.shape[::-1]) - side, 0)).astype(int)
    data = frame.data[y : y + side, x : x + side].copy()
    trails, ignore = (
        [replace(label, points=label.points - (x, y)) for label in labels]
        for labels in (frame.trails, frame.ignore)
    )
    seen = [label for label in trails if is_inside(resample_line(label.points, 8), data.shape).any()]
    return replace(frame, data=data, trails=seen, ignore=ignore)


def check_output(output: Path, start: Path | None) -> None:
    """Refuse a folder that holds a finished model, or the one that training starts from."""
    check_outputs(
        [output / path.name for path in model_files(None)], inputs=[*model_files(start), *model_files(None)]
    )
    if (
        output.is_dir()
        and all(path.exists() for path in model_files(output))
        and not any(output.glob("*.pt"))
    ):
        raise FileExistsError(f"{output} already holds trained networks; name another folder")


def train(frames: list[LabelledFrame], output: Path, config: TrainingConfig, threads: int | None) -> None:
    """Write both networks into the folder `output`, going on from a stopped run if there is one."""
    threads = threads or available_cores()
    torch.set_num_threads(max(1, threads - 1))  # one thread draws the scenes
    output.mkdir(parents=True, exist_ok=True)
    segmenter, verifier = model_files(output)
    first_segmenter, first_verifier = model_files(config.start) if config.start else (None, None)
    source = SceneSource(frames, config.real_fraction)

    if not config.steps:
        shutil.copyfile(model_files(config.start)[0], segmenter)
    elif not segmenter.exists() or segmenter.with_suffix(".pt").exists():
        log.info("training the segmenter")
        train_segmenter(
            source,
            segmenter,
            preset=config.preset,
            steps=config.steps,
            rate=config.rate,
            seed=config.seed,
            start=first_segmenter,
        )
    if not config.verifier_steps:
        shutil.copyfile(model_files(config.start)[1], verifier)
        return
    log.info("collecting candidates from %d scenes", config.scenes)
    collect = partial(collect_examples, source, segmenter, -(-config.scenes // threads))
    with ProcessPoolExecutor(threads, get_context("spawn")) as pool:
        parts = list(pool.map(collect, [[config.seed, part] for part in range(threads)]))
    examples = Examples(*map(np.concatenate, zip(*parts)))
    log.info("training the verifier on %d candidates", len(examples.classes))
    torch.set_num_threads(threads)
    train_verifier(
        examples,
        verifier,
        steps=config.verifier_steps,
        rate=config.rate / 2,
        seed=config.seed,
        start=first_verifier,
    )
