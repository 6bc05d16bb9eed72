"""Train the verifier on the candidates that the detector really proposes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from trailmask.core import KINDS
from trailmask.detect import FEATURE_COUNT, FIRST_FEATURES, VIEWS_SHAPE
from trailmask.training.loop import DEVICE, export, optimise, restore, steps_done
from trailmask.training.trails._candidates import FALSE, UNNAMED, VIEW_SCALE, Examples
from trailmask.training.trails._unet import convolution

_VIEWS, _ALONG, _ACROSS, _CHANNELS = VIEWS_SHAPE
_BATCH_SIZE = 64
_MEMBERS = 2
_FEATURE_NOISE = 0.1  # real frames never match the simulator exactly
_LABEL_SMOOTHING = 0.003
_KIND_WEIGHT = 0.5
_NO_KIND = -100  # PyTorch leaves this class out of the loss
_MIN_DIFFICULTY = 0.15


class VerifierNet(nn.Module):
    """Gives the logit of "trail", then those of the kinds. The views have their first layers in common."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            convolution(_CHANNELS, 16, size=5, stride=2),
            convolution(16, 32, stride=2),
            convolution(32, 32),
            convolution(32, 48, stride=2),
            convolution(48, 48),
        )
        self.branches = nn.ModuleList(
            nn.Sequential(nn.Conv2d(48, 64, (3, _ACROSS // 8), padding=(1, 0)), nn.BatchNorm2d(64), nn.ReLU())
            for _ in range(_VIEWS)
        )
        self.numbers = nn.Sequential(nn.Linear(FIRST_FEATURES, 96), nn.ReLU())
        self.head = nn.Sequential(
            nn.Linear(_VIEWS * 64 * 4 + 96, 192),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(192, 96),
            nn.ReLU(),
            nn.Linear(96, 1 + len(KINDS)),
        )
        # The networks of release 0.1 lack this branch. It starts silent, so training can go on from them.
        silent = nn.Linear(128, 192, bias=False)
        nn.init.zeros_(silent.weight)
        self.features = nn.Sequential(nn.Linear(FEATURE_COUNT, 128), nn.ReLU(), silent)

    def forward(self, views: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        maps = self.trunk(views.reshape(-1, _ALONG, _ACROSS, _CHANNELS).permute(0, 3, 1, 2))
        maps = maps.reshape(-1, _VIEWS, 48, _ALONG // 8, _ACROSS // 8)
        summaries = [self.numbers(numbers[:, :FIRST_FEATURES])]
        for view, branch in enumerate(self.branches):
            along = branch(maps[:, view])[..., 0]
            start, middle, end = along.split([3, _ALONG // 8 - 6, 3], dim=2)
            summaries += [start.mean(dim=2), middle.mean(dim=2), end.mean(dim=2), along.amax(dim=2)]
        first_layer, *other_layers = self.head
        hidden = first_layer(torch.cat(summaries, dim=1)) + self.features(numbers)
        for layer in other_layers:
            hidden = layer(hidden)
        return hidden


class Ensemble(nn.Module):
    """Probabilities from the mean logits of networks that start apart, and so make different mistakes."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(VerifierNet() for _ in range(_MEMBERS))

    def forward(self, views: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        logits = torch.stack([member(views, numbers) for member in self.members]).mean(dim=0)
        return torch.cat([logits[:, :1].sigmoid(), logits[:, 1:].softmax(dim=1)], dim=1)

    def save(self, path: Path) -> None:
        inputs = {"views": torch.zeros(2, *VIEWS_SHAPE), "numbers": torch.zeros(2, FEATURE_COUNT)}
        export(self, inputs, free_axes={0: "candidates"}, path=path)


def train_verifier(
    examples: Examples, output: Path, *, steps: int, rate: float, seed: int, start: Path | None = None
) -> None:
    """Train a verifier, or go on from the ONNX file `start`, and write it to `output`."""
    torch.manual_seed(seed)
    checkpoint = output.with_suffix(".pt")
    model = Ensemble()
    if start is not None:
        restore(model, start, optional=[name for name in model.state_dict() if ".features." in name])
    sampler = _HardExampleSampler(examples, np.random.default_rng([seed, steps_done(checkpoint)]))

    def next_loss() -> torch.Tensor:
        return torch.stack([sampler.compute_loss(member) for member in model.members]).mean()

    optimise(model, next_loss, steps, rate, checkpoint, save=lambda: model.save(output))


class _HardExampleSampler:
    """Most candidates are soon easy, so each is drawn the more often the worse it last went."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        self._examples = examples
        self._rng = rng
        self._difficulty = np.ones(len(examples.classes))

    def compute_loss(self, network: nn.Module) -> torch.Tensor:
        pool = self._rng.integers(len(self._difficulty), size=20 * _BATCH_SIZE)
        odds = self._difficulty[pool]
        chosen = self._rng.choice(pool, _BATCH_SIZE, replace=False, p=odds / odds.sum())
        views, features, classes = self._load_batch(chosen)

        logits = network(views, features).float()
        truth = _LABEL_SMOOTHING + (1 - 2 * _LABEL_SMOOTHING) * (classes != FALSE)
        losses = functional.binary_cross_entropy_with_logits(logits[:, 0], truth, reduction="none")
        kinds = torch.where((classes == FALSE) | (classes == UNNAMED), _NO_KIND, classes)
        losses = losses + _KIND_WEIGHT * functional.cross_entropy(logits[:, 1:], kinds, reduction="none")

        # Dividing by the odds of being drawn keeps the probabilities honest.
        weights = torch.tensor(odds.mean() / self._difficulty[chosen], dtype=torch.float32, device=DEVICE)
        difficulty = 0.5 * self._difficulty[chosen] + 1.5 * losses.numpy(force=True)
        self._difficulty[chosen] = difficulty.clip(_MIN_DIFFICULTY, 1)
        return (losses * weights).mean()

    def _load_batch(self, chosen: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        along, across = self._rng.choice([-1, 1], size=2)
        # Flipping all four channels as one integer is four times as fast.
        flipped = self._examples.views[chosen].view(np.int32)[:, :, ::along, ::across].copy().view(np.int8)
        views = torch.from_numpy(flipped).to(DEVICE).float().mul_(1 / VIEW_SCALE)
        features = torch.from_numpy(self._examples.features[chosen]).to(DEVICE)
        classes = torch.from_numpy(self._examples.classes[chosen]).to(DEVICE)
        return views, features + _FEATURE_NOISE * torch.randn_like(features), classes
