"""The mover classifier and flux regressor of Fraser's *Detecting Moving Objects With Machine Learning*."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from trailmask.movers import SIZE
from trailmask.training.loop import DEVICE, export, optimise, restore, steps_done
from trailmask.training.movers._examples import Stamps

log = logging.getLogger("trailmask")

FILTERS = 16
BATCH = 65
_TRUE_IN_BATCH = 25  # 1.6 false candidates for each true one
_UNIT = 5.0  # of the regressor's input and output
_HELD_OUT = 5  # one series in this many, for at most `_MOST_HELD_OUT` series
_MOST_HELD_OUT = 150


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU(), nn.Conv2d(outputs, outputs, 3, 1, 1)
        )
        self.skip = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.layers(x) + self.skip(x))


class Classifier(nn.Module):
    """Three ResNets, whose logits are averaged. Unlike the chapter's, they also see the static sky."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(2, FILTERS, 3, padding=1),
                nn.MaxPool2d(3, 2, 1),
                nn.ReLU(),
                _Block(FILTERS, FILTERS),
                _Block(FILTERS, FILTERS),
                _Block(FILTERS, 2 * FILTERS),
                _Block(2 * FILTERS, 2 * FILTERS),
                nn.MaxPool2d(2, ceil_mode=True),
                nn.Flatten(),
                nn.Dropout(0.2),
                nn.Linear(2 * FILTERS * 36, 64),
                nn.ReLU(),
                nn.Linear(64, 1),
            )
            for _ in range(3)
        )

    @staticmethod
    def answer(member: nn.Module, stamps: torch.Tensor) -> torch.Tensor:
        # An asinh, which the exporter lacks: linear for the noise and a faint source, gentle on a cosmic ray.
        x = stamps / 6
        return member(1.5 * x.sign() * (x.abs() + (x * x + 1).sqrt()).log())

    def forward(self, stamps: torch.Tensor) -> torch.Tensor:
        return torch.stack([self.answer(member, stamps) for member in self.members]).mean(0).sigmoid()

    def loss(self, member: nn.Module, stamps: torch.Tensor, flux: torch.Tensor) -> torch.Tensor:
        logits = self.answer(member, stamps).float()[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, 0.002 + 0.996 * flux.isfinite())


class Regressor(nn.Module):
    """Five small networks. The error of their mean flux includes their disagreement."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            nn.Sequential(
                *(
                    layer
                    for inputs, outputs in [(1, 8), (8, 8), (8, 4)]
                    for layer in (nn.Conv2d(inputs, outputs, 3), nn.MaxPool2d(2), nn.LeakyReLU(0.1))
                ),
                nn.Flatten(),
                nn.Linear(36, 16),
                nn.LeakyReLU(0.1),
                nn.Linear(16, 16),
                nn.LeakyReLU(0.1),
                nn.Linear(16, 2),
            )
            for _ in range(5)
        )

    @staticmethod
    def answer(member: nn.Module, stamps: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # bfloat16 can't hold a flux to 1%. The pools drop the last rows, so the source is moved up.
        with torch.autocast(stamps.device.type, enabled=False):
            answers = member(stamps[:, :1].roll((-2, -2), (2, 3)).clamp(-30, 30) / _UNIT)
        return _UNIT * (2 + answers[:, 0]), functional.elu(answers[:, 1]) + 1.02

    def forward(self, stamps: torch.Tensor) -> torch.Tensor:
        means, errors = map(torch.stack, zip(*(self.answer(member, stamps) for member in self.members)))
        mean = means.mean(0)
        return torch.stack([mean, (errors**2 + (means - mean) ** 2).mean(0).sqrt()], 1)

    def loss(self, member: nn.Module, stamps: torch.Tensor, flux: torch.Tensor) -> torch.Tensor:
        mean, error = self.answer(member, stamps)
        return functional.gaussian_nll_loss(mean, flux, error**2)


def train_classifier(examples: Stamps, output: Path, steps: int, rate: float, start: Path | None) -> None:
    def batch(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        true = np.isfinite(examples.flux[rows])
        return np.append(
            rng.choice(rows[true], _TRUE_IN_BATCH), rng.choice(rows[~true], BATCH - _TRUE_IN_BATCH)
        )

    _train(Classifier, examples, np.arange(len(examples.flux)), batch, output, steps, rate, start)


def train_regressor(examples: Stamps, output: Path, steps: int, rate: float, start: Path | None) -> None:
    rows = np.flatnonzero(examples.flux > 0)
    _train(Regressor, examples, rows, lambda rows, rng: rng.choice(rows, BATCH), output, steps, rate, start)


def _train(
    kind: type[Classifier | Regressor],
    examples: Stamps,
    rows: np.ndarray,
    batch: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    output: Path,
    steps: int,
    rate: float,
    start: Path | None,
) -> None:
    torch.manual_seed(0)
    model, checkpoint = kind(), output.with_suffix(".pt")
    if start is not None:
        restore(model, start)
    rng = np.random.default_rng(steps_done(checkpoint))
    # The split is by series, and comes before any stamp is turned or flipped.
    held_out = (examples.series[rows] % _HELD_OUT == 0) & (examples.series[rows] < _HELD_OUT * _MOST_HELD_OUT)

    def loss_on(rows: np.ndarray) -> torch.Tensor:
        losses = []
        for member in model.members:
            chosen = batch(rows, rng)
            stamps = np.rot90(examples.stamps[chosen], int(rng.integers(4)), (2, 3))[
                :, :, :: rng.choice([-1, 1])
            ]
            tensors = (
                torch.from_numpy(values.astype(np.float32)).to(DEVICE)
                for values in (stamps, examples.flux[chosen])
            )
            losses.append(model.loss(member, *tensors))
        return torch.stack(losses).mean()

    def save() -> None:
        export(model, {"stamps": torch.zeros(3, 2, SIZE, SIZE)}, {0: "candidates"}, output)

    learned = rows[~held_out]
    optimise(model, lambda: loss_on(learned), steps, rate, checkpoint, save)
    model.eval()
    if len({*np.isfinite(examples.flux[rows[held_out]])}) == len({*np.isfinite(examples.flux[rows])}):
        with torch.no_grad():
            losses = [
                np.mean([loss_on(part).item() for _ in range(40)]) for part in (learned, rows[held_out])
            ]
        log.info("%s: loss %.3f on the training stamps, and %.3f on those held out", output.name, *losses)
