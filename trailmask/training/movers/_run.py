"""Train the mover networks: from nothing on simulated series, or on implants in a user's own."""

from __future__ import annotations

import logging
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from trailmask.movers import CLASSIFIER, REGRESSOR, SearchSetup, mover_models
from trailmask.training.movers._examples import Stamps, simulated_stamps, users_stamps
from trailmask.training.movers._networks import train_classifier, train_regressor
from trailmask.utils import available_cores

log = logging.getLogger("trailmask")

SERIES, STEPS = 1600, 6000
SEARCHES = 200
_STEPS_PER_SEARCH = 3


def check_mover_output(output: Path) -> None:
    if (output / REGRESSOR).exists() and not any(output.glob("*.pt")):
        raise FileExistsError(f"{output} already holds trained networks; name another folder")


def train_movers(output: Path, series: int, steps: int, threads: int | None) -> None:
    threads = threads or available_cores()
    log.info("searching %d simulated series", series)
    with ProcessPoolExecutor(threads, get_context("spawn")) as pool:
        parts = list(
            pool.map(
                simulated_stamps, [range(first, series, threads) for first in range(min(threads, series))]
            )
        )
    _train_both(parts, output, steps, 2e-3, (None, None), threads)


def retrain_movers(plan: SearchSetup, output: Path, start: Path | None, threads: int | None) -> None:
    log.info("searching %d parts of the series for implants", SEARCHES)
    parts = list(islice(users_stamps(*plan), SEARCHES))
    # Simulated series keep the networks from forgetting what this one night doesn't show.
    general = simulated_stamps(range(SEARCHES // 5))
    parts.append(general._replace(series=np.ones_like(general.series)))
    _train_both(
        parts, output, _STEPS_PER_SEARCH * SEARCHES, 3e-4, mover_models(start), threads or available_cores()
    )


def _train_both(
    parts: list[Stamps],
    output: Path,
    steps: int,
    rate: float,
    starts: tuple[Path | None, Path | None],
    threads: int,
) -> None:
    examples = Stamps(*map(np.concatenate, zip(*parts)))
    log.info(
        "training on %d implants and %d false candidates", *np.bincount(np.isnan(examples.flux), minlength=2)
    )
    torch.set_num_threads(threads)
    output.mkdir(parents=True, exist_ok=True)
    train_classifier(examples, output / CLASSIFIER, steps, rate, starts[0])
    train_regressor(examples, output / REGRESSOR, steps, 2 * rate, starts[1])
