"""Fit one of the mover networks to examples."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
import torch

from trailmask.training.loop import DEVICE, export, optimise, restore, steps_done
from trailmask.training.movers._examples import Examples
from trailmask.training.movers._networks import Classifier, Regressor

log = logging.getLogger("trailmask")

_BATCH_SIZE = 65
_TRUE_PER_BATCH = 25  # 1.6 false candidates for each true one; Fraser lost real objects with more
_HOLD_OUT_EVERY = 5  # series
_MAX_HELD_OUT = 150  # series
_VALIDATION_BATCHES = 40


def fit_network(
    network_type: type[Classifier | Regressor],
    examples: Examples,
    output: Path,
    *,
    steps: int,
    learning_rate: float,
    start: Path | None,
) -> None:
    """Train a network and write it as ONNX, going on from any checkpoint beside ``output``.

    Parameters
    ----------
    network_type : type
        A `Regressor` learns only from the examples whose flux is known.
    examples : `Examples`
    output : `~pathlib.Path`
    steps : int
    learning_rate : float
        At its peak.
    start : `~pathlib.Path` or None
        An ONNX file with the first weights. None starts from random ones.
    """
    torch.manual_seed(0)
    network = network_type()
    if start is not None:
        restore(network, start)
    checkpoint = output.with_suffix(".pt")
    rng = np.random.default_rng(steps_done(checkpoint))

    # The split is by series, and comes before any stamp is turned or flipped.
    usable = examples.flux > 0 if isinstance(network, Regressor) else np.ones(len(examples.flux), bool)
    held_out = (examples.series % _HOLD_OUT_EVERY == 0) & (examples.series < _HOLD_OUT_EVERY * _MAX_HELD_OUT)
    training = np.flatnonzero(usable & ~held_out)
    validation = np.flatnonzero(usable & held_out)

    def save() -> None:
        stamps = torch.zeros(3, *examples.stamps.shape[1:])
        export(network, {"stamps": stamps}, {0: "candidates"}, output)

    def mean_loss(rows: np.ndarray) -> float:
        losses = [_compute_loss(network, examples, rows, rng).item() for _ in range(_VALIDATION_BATCHES)]
        return float(np.mean(losses))

    optimise(
        network,
        lambda: _compute_loss(network, examples, training, rng),
        steps,
        learning_rate,
        checkpoint,
        save,
    )
    network.eval()
    is_true = np.isfinite(examples.flux)
    if set(is_true[validation]) == set(is_true[usable]):  # a batch needs every class
        with torch.no_grad():
            message = "%s: loss %.3f on the training stamps, and %.3f on those held out"
            log.info(message, output.name, mean_loss(training), mean_loss(validation))


def _compute_loss(
    network: Classifier | Regressor, examples: Examples, rows: np.ndarray, rng: np.random.Generator
) -> torch.Tensor:
    """Each member gets a batch of its own, so that the members stay independent."""
    losses = []
    for member in network.members:
        if isinstance(network, Classifier):
            batch = _draw_balanced_batch(examples, rows, rng)
        else:
            batch = rng.choice(rows, size=_BATCH_SIZE)
        stamps = np.rot90(examples.stamps[batch], k=int(rng.integers(4)), axes=(2, 3))
        stamps = stamps[:, :, :: rng.choice([-1, 1])]
        losses.append(network.loss(member, _to_tensor(stamps), _to_tensor(examples.flux[batch])))
    return torch.stack(losses).mean()


def _draw_balanced_batch(examples: Examples, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_true = np.isfinite(examples.flux[rows])
    true = rng.choice(rows[is_true], size=_TRUE_PER_BATCH)
    false = rng.choice(rows[~is_true], size=_BATCH_SIZE - _TRUE_PER_BATCH)
    return np.append(true, false)


def _to_tensor(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(DEVICE)
