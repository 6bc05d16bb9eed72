"""Run the segmentation network over a frame, in overlapping tiles."""

from __future__ import annotations

import os
from concurrent.futures import Executor
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from trailmask.utils import MODELS, load_session

SEGMENTER, VERIFIER = "segmenter.onnx", "verifier.onnx"
TILE = 512
OVERLAP = 32
STRIDE = 2  # input pixels to one pixel of the probability map
_SIZE_STEP = 32


def network_input(significance: np.ndarray) -> np.ndarray:
    return np.arcsinh(significance * np.float32(0.5))


def model_files(model: str | os.PathLike | None) -> tuple[Path, Path]:
    """The segmenter and the verifier for a user's `model`: a folder with both, or a segmenter alone."""
    path = MODELS if model is None else Path(model)
    return (path / SEGMENTER, path / VERIFIER) if path.is_dir() else (path, MODELS / VERIFIER)


class Network:
    """A segmentation model that keeps the contract in the docs."""

    def __init__(self, path: str | os.PathLike, provider: str | None = None) -> None:
        self._path = path
        self._session = load_session(path, provider)
        inputs = self._session.get_inputs()
        shape = [size if isinstance(size, int) else None for size in inputs[0].shape]
        if (
            len(inputs) != 1
            or inputs[0].type != "tensor(float)"
            or len(shape) != 4
            or {*shape[:2]} - {1, None}
        ):
            got = ", ".join(f"{one.type} {one.shape}" for one in inputs)
            raise ValueError(f"{self._path} takes {got}; expected one float32 input of shape (1, 1, H, W).")
        if any(size and (size % _SIZE_STEP or size <= OVERLAP) for size in shape[2:]):
            raise ValueError(
                f"{self._path} takes tiles of {shape[2:]}; expected multiples of 32, from 64 up."
            )
        self._name = inputs[0].name
        self._tile_shape = shape[2:]

    def probability(self, significance: np.ndarray, pool: Executor) -> np.ndarray:
        """The probability of "trail", with one pixel for `STRIDE` × `STRIDE` of the input."""
        (height, tops), (width, lefts) = map(_tiling, significance.shape, self._tile_shape)
        corners = list(product(tops, lefts))

        def run(corner: tuple[int, int]) -> np.ndarray:
            part = significance[corner[0] : corner[0] + height, corner[1] : corner[1] + width]
            tile = np.zeros((height, width), np.float32)
            tile[: part.shape[0], : part.shape[1]] = network_input(part)
            return self._run(tile)

        (row_weights, rows), (column_weights, columns) = _tapers(height, tops), _tapers(width, lefts)
        total = np.zeros((rows, columns), np.float32)
        for (top, left), tile in zip(corners, pool.map(run, corners)):
            view = total[top // STRIDE :, left // STRIDE :][: tile.shape[0], : tile.shape[1]]
            view += tile * row_weights[top][:, None] * column_weights[left]
        return total[: -(-significance.shape[0] // STRIDE), : -(-significance.shape[1] // STRIDE)]

    def _run(self, tile: np.ndarray) -> np.ndarray:
        output = self._session.run(None, {self._name: tile[None, None]})[0]
        if (
            output.ndim != 4
            or output.shape[:2] != (1, 1)
            or not -1e-3 <= output.min() <= output.max() <= 1.001
        ):
            raise ValueError(
                f"{self._path} gave shape {output.shape} with values from {output.min():.3g} to "
                f"{output.max():.3g}; expected probabilities from 0 to 1, of shape (1, 1, h, w)."
            )
        size = (tile.shape[1] // STRIDE, tile.shape[0] // STRIDE)
        return cv2.resize(output[0, 0].astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)


def _tiling(size: int, fixed: int | None) -> tuple[int, list[int]]:
    """The size and starts of the fewest equal tiles that cover one axis."""
    count = max(1, -(-(size - OVERLAP) // ((fixed or TILE) - OVERLAP)))
    tile = fixed or -(-(size + OVERLAP * (count - 1)) // (count * _SIZE_STEP)) * _SIZE_STEP
    return tile, [STRIDE * int(np.ceil(start)) for start in np.linspace(0, (size - tile) / STRIDE, count)]


def _tapers(tile: int, starts: list[int]) -> tuple[dict[int, np.ndarray], int]:
    """Each tile's weights along one axis, which fall towards its edges and sum to 1, and that axis' size."""
    steps = np.arange(tile // STRIDE, dtype=np.float32) + 0.5
    taper = np.minimum(np.minimum(steps, steps[::-1]), OVERLAP / STRIDE) ** 2
    total = np.zeros((starts[-1] + tile) // STRIDE, np.float32)
    for start in starts:
        total[start // STRIDE :][: len(taper)] += taper
    return {start: taper / total[start // STRIDE :][: len(taper)] for start in starts}, len(total)
