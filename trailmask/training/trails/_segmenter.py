"""Train the segmentation network."""

from __future__ import annotations

import math
from collections import deque
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from trailmask.core import Label, LabelledFrame
from trailmask.detect import MIN_FWHM, STRIDE, measure_snr, scale_input
from trailmask.imaging import BinnedImage, Pyramid, line_length
from trailmask.training.loop import DEVICE, export, optimise, restore, steps_done
from trailmask.training.trails._scenes import SceneSource
from trailmask.training.trails._unet import PRESETS, UNet
from trailmask.utils import thread_pool

_SCENE_SIZE = 512  # pixels
_CROP_SIZE = 192  # pixels
_BATCH_SIZE = 12
_STEPS_PER_SCENE = 3  # a scene costs more than a step, so each serves many
_FIRST_SCENES = 200
_SCENES_KEPT = 3000
_IGNORED, _SKY, _TRAIL, _SHORT_TRAIL = range(4)
# A short trail has few pixels but matters as much as a long one.
_CLASS_WEIGHTS = torch.tensor([0.0, 1.0, 2.0, 8.0], device=DEVICE)
_MAX_SHORT_LENGTH = 60  # binned pixels
_RECEPTIVE_FIELD = 120  # binned pixels of a trail that the network can sum
_MIN_LOCAL_SNR = 5.5  # within that length
_MAX_WIDTH = 16  # binned pixels; wider trails are left to a coarser binning


class _Example(NamedTuple):
    """The network's input, and the class of each of its output pixels."""

    image: np.ndarray
    target: np.ndarray


def train_segmenter(
    source: SceneSource, output: Path, *, preset: str, steps: int, rate: float, seed: int, start: Path | None
) -> None:
    """Train a network of the given preset, or go on from the ONNX file `start`, and write it to `output`."""
    torch.manual_seed(seed)
    network = UNet(PRESETS[preset])
    model = nn.Sequential(network, nn.Sigmoid())
    if start is not None:
        restore(model, start)

    checkpoint = output.with_suffix(".pt")
    rng = np.random.default_rng([seed, steps_done(checkpoint)])
    with thread_pool(1) as pool:
        batches = _Batches(source, rng, pool, first_scenes=min(_FIRST_SCENES, steps))

        def next_loss() -> torch.Tensor:
            images, targets = batches.draw()
            return _compute_loss(network(images).float(), targets)

        def save() -> None:
            example = {"image": torch.zeros(1, 1, _CROP_SIZE, _CROP_SIZE)}
            export(model, example, free_axes={2: "height", 3: "width"}, path=output)

        optimise(model, next_loss, steps, rate, checkpoint, save)


def _compute_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Add the cross-entropy and the Dice loss (Milletari et al. 2016)."""
    truth = (targets >= _TRAIL).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, _CLASS_WEIGHTS[targets.long()])
    probability = logits.sigmoid() * (targets != _IGNORED)
    smoothing = 50  # pixels, for batches with no trail
    dice = (2 * (probability * truth).sum() + smoothing) / (probability.sum() + truth.sum() + smoothing)
    return 10 * entropy + 0.5 * (1 - dice)


class _Batches:
    """Random crops of the latest scenes. The next scene is drawn in `pool` meanwhile."""

    def __init__(
        self, source: SceneSource, rng: np.random.Generator, pool: Executor, first_scenes: int
    ) -> None:
        self._source = source
        self._pool = pool
        self._crop_rng, self._scene_rng = rng.spawn(2)
        self._examples: deque[_Example] = deque(maxlen=2 * _SCENES_KEPT)
        for _ in range(first_scenes):
            self._examples += self._draw_examples()
        self._pending = pool.submit(self._draw_examples)
        self._step = 0

    def draw(self) -> tuple[torch.Tensor, torch.Tensor]:
        self._step += 1
        if self._step % _STEPS_PER_SCENE == 0:
            self._examples += self._pending.result()
            self._pending = self._pool.submit(self._draw_examples)
        crops = [self._draw_crop() for _ in range(_BATCH_SIZE)]
        images = torch.tensor(np.stack([crop.image for crop in crops])[:, None])
        targets = torch.tensor(np.stack([crop.target for crop in crops])[:, None])
        return images.to(DEVICE).float(), targets.to(DEVICE)

    def _draw_examples(self) -> list[_Example]:
        scene = self._source.draw(_SCENE_SIZE, self._scene_rng)
        pyramid = Pyramid(scene.data)
        return [_make_example(scene, pyramid[factor]) for factor in (1, 2)]

    def _draw_crop(self) -> _Example:
        rng = self._crop_rng
        image, target = self._examples[rng.integers(len(self._examples))]
        side = _CROP_SIZE // STRIDE
        # Overshooting makes crops at the frame's edges as common as any.
        top, left = (np.clip(rng.integers(-16, size - side + 17), 0, size - side) for size in target.shape)
        image = image[top * STRIDE :, left * STRIDE :][:_CROP_SIZE, :_CROP_SIZE]
        target = target[top:, left:][:side, :side]
        turns = int(rng.integers(4))
        direction = rng.choice([-1, 1])
        return _Example(np.rot90(image, turns)[::direction], np.rot90(target, turns)[::direction])


def _make_example(scene: LabelledFrame, level: BinnedImage) -> _Example:
    image = scale_input(level.snr_image).astype(np.float16)
    image = np.pad(image, [(0, max(_CROP_SIZE - size, size % STRIDE)) for size in image.shape])
    target = np.full((image.shape[0] // STRIDE, image.shape[1] // STRIDE), _SKY, np.uint8)
    scale = level.factor * STRIDE

    def paint(label: Label, value: int, margin: float) -> None:
        sixteenths = np.rint(((label.points + 0.5) / scale - 0.5) * 16).astype(np.int32)
        thickness = max(2, round(label.width / scale + margin))
        cv2.polylines(target, [sixteenths], isClosed=False, color=value, thickness=thickness, shift=4)

    for label in scene.ignore + scene.trails:
        paint(label, _IGNORED, margin=2)
    for label in scene.trails:
        if _is_learnable(label, level):
            is_short = line_length(label.points) < _MAX_SHORT_LENGTH * level.factor
            paint(label, _SHORT_TRAIL if is_short else _TRAIL, margin=0)
    if scene.hidden is not None:
        hidden = scene.hidden[scale // 2 :: scale, scale // 2 :: scale][: target.shape[0], : target.shape[1]]
        view = target[: hidden.shape[0], : hidden.shape[1]]
        view[hidden & (view >= _TRAIL)] = _IGNORED

    # Labels may run on into the padding.
    rows, columns = (math.ceil(size / STRIDE) for size in level.pixels.shape)
    target[rows:] = _SKY
    target[:, columns:] = _SKY
    return _Example(image, target)


def _is_learnable(label: Label, level: BinnedImage) -> bool:
    """Tell whether a trail still shows after clouds, noise and compression. Others would teach guessing."""
    points = level.from_frame(label.points)
    width = label.width / level.factor
    if width >= _MAX_WIDTH:
        return False
    snr = max(measure_snr(level.snr_image, points, max(MIN_FWHM, fwhm)) for fwhm in (0.4 * width, width))
    return snr * np.sqrt(min(1, _RECEPTIVE_FIELD / line_length(points))) > _MIN_LOCAL_SNR
