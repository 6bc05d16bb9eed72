"""The segmentation network: a U-Net with a MobileNetV3-style encoder."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional


class Preset(NamedTuple):
    channels: tuple[int, int, int, int, int]  # at strides 2, 4, 8, 16 and 32
    blocks: int  # inverted residuals at each of the last two strides
    expansion: int


PRESETS = {
    "slim": Preset((16, 16, 32, 48, 96), 2, 4),
    "wide": Preset((16, 32, 48, 96, 192), 3, 4),
    "paper": Preset((16, 32, 64, 112, 232), 4, 4),
}


class _Convolution(nn.Conv2d):
    """Avoids two of PyTorch's slow CPU paths, which together halve the speed of training."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training and self.groups > 1:
            with torch.autocast(x.device.type, enabled=False):
                return super().forward(x.float()).to(x.dtype)
        x = super().forward(x)
        return x.contiguous(memory_format=torch.channels_last) if self.training else x


def convolution(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1, act: type[nn.Module] = nn.ReLU
) -> nn.Sequential:
    return nn.Sequential(
        _Convolution(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        act(),
    )


class InvertedResidual(nn.Module):
    """MobileNetV3's block. It has no squeeze-and-excite, which would tie the output to the tile's size."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.has_skip = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            convolution(inputs, wide, 1),
            convolution(wide, wide, 3, stride, groups=wide, act=nn.Hardswish),
            convolution(wide, outputs, 1, act=nn.Identity),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.layers(x) if self.has_skip else self.layers(x)


class UNet(nn.Module):
    """Gives the logit of "trail" at half the input's resolution.

    Large maps get plain convolutions, which a CPU runs faster than depthwise ones.
    """

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        c2, c4, c8, c16, c32 = preset.channels

        def mobile(inputs: int, outputs: int) -> nn.Sequential:
            rest = [InvertedResidual(outputs, outputs, 1, preset.expansion) for _ in range(preset.blocks - 1)]
            return nn.Sequential(InvertedResidual(inputs, outputs, 2, preset.expansion), *rest)

        self.encoder = nn.ModuleList(
            [
                nn.Sequential(convolution(1, c2, 5, 2), convolution(c2, c4, 3, 2), convolution(c4, c4)),
                nn.Sequential(convolution(c4, c8, 3, 2), convolution(c8, c8)),
                mobile(c8, c16),
                mobile(c16, c32),
            ]
        )
        steps = [(c32, c16), (c16, c8), (c8, c4)]
        self.narrow = nn.ModuleList(convolution(deep, shallow, 1, act=nn.Identity) for deep, shallow in steps)
        self.decoder = nn.ModuleList(convolution(shallow, shallow) for _, shallow in steps)
        self.head = nn.Conv2d(c4, 4, 3, padding=1)
        nn.init.constant_(self.head.bias, -4)  # type: ignore[arg-type]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for stage in self.encoder:
            skips.append(x := stage(x))
        for narrow, mix, skip in zip(self.narrow, self.decoder, skips[-2::-1]):
            x = mix(functional.interpolate(narrow(x), scale_factor=2.0) + skip)
        return functional.pixel_shuffle(self.head(x), 2)
