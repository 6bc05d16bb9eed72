"""Train the segmentation network."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Executor
from pathlib import Path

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

SCENE = 512
CROP = 192
BATCH = 12
IGNORED, SKY, TRAIL, SHORT_TRAIL = range(4)
# A short trail has few pixels but matters as much as a long one.
_WEIGHTS = torch.tensor([0.0, 1.0, 2.0, 8.0], device=DEVICE)
_SHORT = 60
_STEPS_PER_SCENE = 3
_LOCAL_SPAN = 120  # pixels of a trail that the network can sum
_WIDEST = 16  # wider trails are left to a coarser binning
_SCENES_KEPT = 3000

Example = tuple[np.ndarray, np.ndarray]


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
    with thread_pool(1) as pool:
        batches = _Batches(source, [seed, steps_done(checkpoint)], pool, first=min(200, steps))

        def next_loss() -> torch.Tensor:
            images, targets = batches.draw()
            return dice_and_cross_entropy(network(images).float(), targets)

        def save() -> None:
            export(model, {"image": torch.zeros(1, 1, CROP, CROP)}, {2: "height", 3: "width"}, output)

        optimise(model, next_loss, steps, rate, checkpoint, save)


def dice_and_cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    counted, truth = (targets != IGNORED).float(), (targets >= TRAIL).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, _WEIGHTS[targets.long()])
    probability = logits.sigmoid() * counted
    dice = 1 - (2 * (probability * truth).sum() + 50) / (probability.sum() + truth.sum() + 50)
    return 10 * entropy + 0.5 * dice


class _Batches:
    """Random crops of the latest scenes. A scene costs more than a step, so each serves many."""

    def __init__(self, source: SceneSource, seed: list[int], pool: Executor, first: int) -> None:
        self._source, self._pool = source, pool
        self._rng, self._scene_rng = np.random.default_rng(seed).spawn(2)
        self._examples: deque[Example] = deque(maxlen=2 * _SCENES_KEPT)
        for _ in range(first):
            self._examples += self._next_examples()
        self._pending = pool.submit(self._next_examples)
        self._step = 0

    def draw(self) -> tuple[torch.Tensor, torch.Tensor]:
        self._step += 1
        if self._step % _STEPS_PER_SCENE == 0:
            self._examples += self._pending.result()
            self._pending = self._pool.submit(self._next_examples)
        images, targets = zip(*(self._crop() for _ in range(BATCH)))
        return torch.tensor(np.stack(images)[:, None]).to(DEVICE).float(), torch.tensor(
            np.stack(targets)[:, None]
        ).to(DEVICE)

    def _next_examples(self) -> list[Example]:
        scene = self._source.draw(SCENE, self._scene_rng)
        pyramid = Pyramid(scene.data)
        return [make_example(scene, pyramid[factor]) for factor in (1, 2)]

    def _crop(self) -> Example:
        rng = self._rng
        image, target = self._examples[rng.integers(len(self._examples))]
        side = CROP // STRIDE
        # Overshooting gives the frame's edges as many crops as its middle.
        top, left = (int(np.clip(rng.integers(-16, n - side + 17), 0, n - side)) for n in target.shape)
        pair = image[top * STRIDE :, left * STRIDE :][:CROP, :CROP], target[top:, left:][:side, :side]
        turns, flip = int(rng.integers(4)), rng.choice([-1, 1])
        return np.rot90(pair[0], turns)[::flip], np.rot90(pair[1], turns)[::flip]


def make_example(scene: LabelledFrame, level: BinnedImage) -> Example:
    """The network's input at one binning, and the class of each of its output pixels."""
    image = scale_input(level.snr_image).astype(np.float16)
    image = np.pad(image, [(0, max(CROP - size, size % STRIDE)) for size in image.shape])
    target = np.full((image.shape[0] // STRIDE, image.shape[1] // STRIDE), SKY, np.uint8)
    scale = level.factor * STRIDE

    def paint(label: Label, value: int, margin: float) -> None:
        points = np.rint(((label.points + 0.5) / scale - 0.5) * 16).astype(np.int32)
        cv2.polylines(target, [points], False, value, max(2, round(label.width / scale + margin)), shift=4)

    for label in scene.ignore + scene.trails:
        paint(label, IGNORED, 2)
    for label in scene.trails:
        if _is_learnable(label, level):
            paint(label, SHORT_TRAIL if line_length(label.points) < _SHORT * level.factor else TRAIL, 0)
    if scene.hidden is not None:
        hidden = scene.hidden[scale // 2 :: scale, scale // 2 :: scale][: target.shape[0], : target.shape[1]]
        view = target[: hidden.shape[0], : hidden.shape[1]]
        view[hidden & (view >= TRAIL)] = IGNORED
    target[-(-level.pixels.shape[0] // STRIDE) :] = target[:, -(-level.pixels.shape[1] // STRIDE) :] = SKY
    return image, target


def _is_learnable(label: Label, level: BinnedImage) -> bool:
    """Whether a trail still shows after clouds, noise and compression. Others would teach guessing."""
    points, width = level.from_frame(label.points), label.width / level.factor
    local_snr_fraction = min(1, _LOCAL_SPAN / line_length(points)) ** 0.5
    narrow, wide = (measure_snr(level.snr_image, points, max(MIN_FWHM, scale * width)) for scale in (0.4, 1))
    return width < _WIDEST and max(narrow, wide) * local_snr_fraction > 5.5
