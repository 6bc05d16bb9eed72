"""Train the mover networks: from nothing on simulated series, or on implants in a user's own."""

from __future__ import annotations

import logging
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from trailmask.movers import CLASSIFIER, REGRESSOR, Networks, SearchSetup
from trailmask.training.movers._examples import Examples, join_examples, sample_examples, simulate_examples
from trailmask.training.movers._fit import fit_network
from trailmask.training.movers._networks import Classifier, Regressor
from trailmask.utils import available_cores

log = logging.getLogger("trailmask")

# The defaults, which trained the bundled networks.
SERIES = 1600
STEPS = 6000

_LEARNING_RATE = 2e-3  # the classifier's; the regressor's is twice as high
_RETRAINING_LEARNING_RATE = 3e-4
_RETRAINING_TILES = 200
_STEPS_PER_TILE = 3
_TILES_PER_SIMULATED_SERIES = 5


def check_mover_output(output: Path) -> None:
    """Raise a FileExistsError if a folder holds finished networks. An interrupted run may go on."""
    if (output / REGRESSOR).exists() and not any(output.glob("*.pt")):
        raise FileExistsError(f"{output} already holds trained networks; name another folder")


def train_movers(output: Path, series: int, steps: int, threads: int | None) -> None:
    """Train both networks from nothing.

    Parameters
    ----------
    output : `~pathlib.Path`
        The folder for the networks.
    series : int
        How many simulated series to search for examples.
    steps : int
        Of each network.
    threads : int or None
        None is one for each core.
    """
    threads = threads or available_cores()
    log.info("searching %d simulated series", series)
    seeds = [range(first, series, threads) for first in range(min(threads, series))]
    with ProcessPoolExecutor(threads, get_context("spawn")) as pool:
        examples = join_examples(pool.map(simulate_examples, seeds))
    _fit_both(examples, output, steps=steps, learning_rate=_LEARNING_RATE, start=None, threads=threads)


def retrain_movers(setup: SearchSetup, output: Path, start: Networks) -> Networks:
    """Adapt both networks to implants in a user's series.

    Parameters
    ----------
    setup : `~trailmask.movers.SearchSetup`
    output : `~pathlib.Path`
        The folder for the new networks.
    start : `~trailmask.movers.Networks`
        The networks to start from, and the number of threads.

    Returns
    -------
    `~trailmask.movers.Networks`
        ``start``, with the new classifier and regressor.
    """
    log.info("searching %d parts of the series for implants", _RETRAINING_TILES)
    batches = list(islice(sample_examples(setup), _RETRAINING_TILES))
    # Simulated series keep the networks from forgetting what this one night doesn't show.
    simulated = simulate_examples(range(_RETRAINING_TILES // _TILES_PER_SIMULATED_SERIES))
    # Series 1 is never held out.
    batches.append(simulated._replace(series=np.ones_like(simulated.series)))
    _fit_both(
        join_examples(batches),
        output,
        steps=_STEPS_PER_TILE * _RETRAINING_TILES,
        learning_rate=_RETRAINING_LEARNING_RATE,
        start=start,
        threads=start.finder.threads or available_cores(),
    )
    return replace(start, classifier=output.absolute() / CLASSIFIER, regressor=output.absolute() / REGRESSOR)


def _fit_both(
    examples: Examples,
    output: Path,
    *,
    steps: int,
    learning_rate: float,
    start: Networks | None,
    threads: int,
) -> None:
    is_false = np.isnan(examples.flux)
    log.info("training on %d implants and %d false candidates", (~is_false).sum(), is_false.sum())
    torch.set_num_threads(threads)
    output.mkdir(parents=True, exist_ok=True)
    classifier = start.classifier if start else None
    regressor = start.regressor if start else None
    fit_network(
        Classifier, examples, output / CLASSIFIER, steps=steps, learning_rate=learning_rate, start=classifier
    )
    fit_network(
        Regressor, examples, output / REGRESSOR, steps=steps, learning_rate=2 * learning_rate, start=regressor
    )
