"""The mover classifier and flux regressor of Fraser's *Detecting Moving Objects With Machine Learning*.

The attributes' names and the layers' order name the weights in the ONNX files that retraining starts from.
"""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional

_CLASSIFIER_MEMBERS = 3
_FILTERS = 16
_ASINH_SOFTENING = 6  # S/N
_LABEL_SMOOTHING = 0.002  # some labels are wrong, so no answer is asked to be certain

_REGRESSOR_MEMBERS = 5
_FLUX_UNIT = 5.0  # S/N, of the regressor's input and output
_MAX_PIXEL = 30  # S/N; a cosmic ray is clipped to it


class _ResidualBlock(nn.Module):
    """Two convolutions and a skip. Doubling the channels halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, outputs, kernel_size=3, stride=stride, padding=1),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, kernel_size=3, padding=1),
        )
        self.skip = nn.Conv2d(inputs, outputs, kernel_size=1, stride=stride) if stride > 1 else nn.Identity()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.layers(features) + self.skip(features))


class Classifier(nn.Module):
    """ResNets whose logits are averaged. Unlike Fraser's, they also see the static sky.

    It maps stamps of shape (n, 2, 43, 43) to probabilities of shape (n, 1).
    """

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(self._build_member() for _ in range(_CLASSIFIER_MEMBERS))

    def forward(self, stamps: torch.Tensor) -> torch.Tensor:
        logits = torch.stack([self._predict(member, stamps) for member in self.members])
        return logits.mean(dim=0).sigmoid()

    def loss(self, member: nn.Module, stamps: torch.Tensor, flux: torch.Tensor) -> torch.Tensor:
        """Return one member's cross-entropy. A finite ``flux`` marks a true source."""
        logits = self._predict(member, stamps).float()[:, 0]
        targets = _LABEL_SMOOTHING + (1 - 2 * _LABEL_SMOOTHING) * flux.isfinite()
        return functional.binary_cross_entropy_with_logits(logits, targets)

    @staticmethod
    def _build_member() -> nn.Module:
        # The side of the stamp goes from 43 to 22, 11 and 6.
        return nn.Sequential(
            nn.Conv2d(in_channels=2, out_channels=_FILTERS, kernel_size=3, padding=1),
            nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            _ResidualBlock(_FILTERS, _FILTERS),
            _ResidualBlock(_FILTERS, _FILTERS),
            _ResidualBlock(_FILTERS, 2 * _FILTERS),
            _ResidualBlock(2 * _FILTERS, 2 * _FILTERS),
            nn.MaxPool2d(kernel_size=2, ceil_mode=True),
            nn.Flatten(),
            nn.Dropout(p=0.2),
            nn.Linear(in_features=2 * _FILTERS * 6 * 6, out_features=64),
            nn.ReLU(),
            nn.Linear(in_features=64, out_features=1),
        )

    @staticmethod
    def _predict(member: nn.Module, stamps: torch.Tensor) -> torch.Tensor:
        # An asinh, which the exporter lacks: linear for the noise and a faint source, gentle on a cosmic ray.
        x = stamps / _ASINH_SOFTENING
        asinh = x.sign() * (x.abs() + (x * x + 1).sqrt()).log()
        return member(1.5 * asinh)


class Regressor(nn.Module):
    """Small networks that each give a flux and its error. The error of their mean includes their scatter.

    It maps stamps of shape (n, 2, 43, 43) to fluxes and errors of shape (n, 2), in the stamps' unit.
    """

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(self._build_member() for _ in range(_REGRESSOR_MEMBERS))

    def forward(self, stamps: torch.Tensor) -> torch.Tensor:
        predictions = [self._predict(member, stamps) for member in self.members]
        fluxes, errors = map(torch.stack, zip(*predictions))
        mean = fluxes.mean(dim=0)
        variance = (errors**2 + (fluxes - mean) ** 2).mean(dim=0)
        return torch.stack([mean, variance.sqrt()], dim=1)

    def loss(self, member: nn.Module, stamps: torch.Tensor, flux: torch.Tensor) -> torch.Tensor:
        """Return one member's negative log-likelihood of the true ``flux``."""
        predicted, error = self._predict(member, stamps)
        return functional.gaussian_nll_loss(predicted, flux, error**2)

    @staticmethod
    def _build_member() -> nn.Module:
        layers: list[nn.Module] = []
        for inputs, outputs in [(1, 8), (8, 8), (8, 4)]:
            layers.append(nn.Conv2d(inputs, outputs, kernel_size=3))
            layers.append(nn.MaxPool2d(kernel_size=2))
            layers.append(nn.LeakyReLU(negative_slope=0.1))
        return nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(in_features=4 * 3 * 3, out_features=16),
            nn.LeakyReLU(negative_slope=0.1),
            nn.Linear(in_features=16, out_features=16),
            nn.LeakyReLU(negative_slope=0.1),
            nn.Linear(in_features=16, out_features=2),
        )

    @staticmethod
    def _predict(member: nn.Module, stamps: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # The pools drop the last rows and columns, so the source is moved to the centre of the rest.
        centred = stamps[:, :1].roll(shifts=(-2, -2), dims=(2, 3))
        # bfloat16 can't hold a flux to 1%.
        with torch.autocast(stamps.device.type, enabled=False):
            outputs = member(centred.clamp(-_MAX_PIXEL, _MAX_PIXEL) / _FLUX_UNIT)
        # An untrained member starts at a typical flux, and no error can be zero.
        flux = _FLUX_UNIT * (2 + outputs[:, 0])
        error = functional.elu(outputs[:, 1]) + 1.02
        return flux, error
