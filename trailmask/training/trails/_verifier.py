"""Train the verifier on the candidates that the detector really proposes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from trailmask.core import KINDS
from trailmask.detect import ACROSS, ALONG, CHANNELS, NUMBERS, VIEWS
from trailmask.training.loop import DEVICE, export, optimise, restore, steps_done
from trailmask.training.trails._candidates import FALSE, UNNAMED, VIEW_SCALE, Examples
from trailmask.training.trails._unet import convolution

BATCH = 64
MEMBERS = 2


class VerifierNet(nn.Module):
    """Gives the logit of "trail", then those of the kinds. The views share their first layers."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            convolution(CHANNELS, 16, 5, 2),
            convolution(16, 32, 3, 2),
            convolution(32, 32),
            convolution(32, 48, 3, 2),
            convolution(48, 48),
        )
        self.branches = nn.ModuleList(
            nn.Sequential(nn.Conv2d(48, 64, (3, ACROSS // 8), padding=(1, 0)), nn.BatchNorm2d(64), nn.ReLU())
            for _ in range(VIEWS)
        )
        self.numbers = nn.Sequential(nn.Linear(NUMBERS, 96), nn.ReLU())
        self.head = nn.Sequential(
            nn.Linear(VIEWS * 64 * 4 + 96, 192),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(192, 96),
            nn.ReLU(),
            nn.Linear(96, 1 + len(KINDS)),
        )

    def forward(self, views: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        maps = self.trunk(views.reshape(-1, ALONG, ACROSS, CHANNELS).permute(0, 3, 1, 2)).reshape(
            -1, VIEWS, 48, ALONG // 8, ACROSS // 8
        )
        features = [self.numbers(numbers)]
        for view, branch in enumerate(self.branches):
            track = branch(maps[:, view])[..., 0]
            features += [
                track[..., :3].mean(2),
                track[..., 3:-3].mean(2),
                track[..., -3:].mean(2),
                track.amax(2),
            ]
        return self.head(torch.cat(features, 1))


class Ensemble(nn.Module):
    """Probabilities from the mean logits of networks that start apart, and so make different mistakes."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(VerifierNet() for _ in range(MEMBERS))

    def forward(self, views: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        logits = torch.stack([member(views, numbers) for member in self.members]).mean(0)
        return torch.cat([logits[:, :1].sigmoid(), logits[:, 1:].softmax(1)], 1)

    def save(self, path: Path) -> None:
        inputs = {"views": torch.zeros(2, VIEWS, ALONG, ACROSS, CHANNELS), "numbers": torch.zeros(2, NUMBERS)}
        export(self, inputs, {0: "candidates"}, path)


def train_verifier(
    examples: Examples, output: Path, *, steps: int, rate: float, seed: int, start: Path | None = None
) -> None:
    torch.manual_seed(seed)
    checkpoint = output.with_suffix(".pt")
    rng = np.random.default_rng([seed, steps_done(checkpoint)])
    model = Ensemble()
    if start is not None:
        restore(model, start)

    # Most candidates are soon easy, so each is drawn the more often the worse it last went.
    difficulty = np.ones(len(examples.classes))

    def compute_loss(network: nn.Module) -> torch.Tensor:
        tried = rng.integers(len(difficulty), size=20 * BATCH)
        chosen = rng.choice(tried, BATCH, replace=False, p=difficulty[tried] / difficulty[tried].sum())
        # Flipping all four channels as one integer is four times as fast.
        views = examples.views[chosen].view(np.int32)[:, :, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        views, numbers, classes = (
            torch.from_numpy(values).to(DEVICE)
            for values in (views.copy().view(np.int8), examples.numbers[chosen], examples.classes[chosen])
        )
        numbers = numbers + 0.1 * torch.randn_like(numbers)  # real frames never match the simulator exactly
        logits = network(views.float().mul_(1 / VIEW_SCALE), numbers).float()
        truth = 0.003 + 0.994 * (classes != FALSE)
        losses = functional.binary_cross_entropy_with_logits(logits[:, 0], truth, reduction="none")
        kinds = torch.where((classes == FALSE) | (classes == UNNAMED), -100, classes)
        losses = losses + 0.5 * functional.cross_entropy(logits[:, 1:], kinds, reduction="none")
        # Dividing by the odds of being drawn keeps the probabilities honest.
        weights = torch.tensor(
            difficulty[tried].mean() / difficulty[chosen], dtype=torch.float32, device=DEVICE
        )
        difficulty[chosen] = np.clip(0.5 * difficulty[chosen] + 1.5 * losses.numpy(force=True), 0.15, 1)
        return (losses * weights).mean()

    def next_loss() -> torch.Tensor:
        return torch.stack([compute_loss(member) for member in model.members]).mean()

    optimise(model, next_loss, steps, rate, checkpoint, lambda: model.save(output))
