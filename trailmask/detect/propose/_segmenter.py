"""Run the segmentation network over a frame, in overlapping tiles."""

from __future__ import annotations

import math
import os
from concurrent.futures import Executor
from itertools import product

import cv2
import numpy as np

from trailmask.utils import load_session

STRIDE = 2  # input pixels to one pixel of the probability map
_MAX_TILE = 512  # pixels; larger tiles leave the cache
_OVERLAP = 32  # pixels
_SIZE_STEP = 32  # pixels; the network halves its input five times


def scale_input(snr_image: np.ndarray) -> np.ndarray:
    """Compress an image in units of its noise to the range that the segmenter takes."""
    return np.arcsinh(snr_image * np.float32(0.5))


class Network:
    """A segmentation network that keeps the contract in the docs.

    Parameters
    ----------
    path : path-like
        An ONNX file.
    provider : str, optional
        An execution provider of onnxruntime.
    """

    def __init__(self, path: str | os.PathLike, provider: str | None = None) -> None:
        self._path = path
        self._session = load_session(path, provider)
        inputs = self._session.get_inputs()
        shape = [size if isinstance(size, int) else None for size in inputs[0].shape]
        is_one_image = len(inputs) == 1 and len(shape) == 4 and set(shape[:2]) <= {1, None}
        if not is_one_image or inputs[0].type != "tensor(float)":
            got = ", ".join(f"{tensor.type} {tensor.shape}" for tensor in inputs)
            raise ValueError(f"{path} takes {got}; expected one float32 input of shape (1, 1, H, W).")
        if any(size and (size % _SIZE_STEP or size <= _OVERLAP) for size in shape[2:]):
            raise ValueError(f"{path} takes tiles of {shape[2:]}; expected multiples of 32, from 64 up.")
        self._input_name = inputs[0].name
        self._fixed_height, self._fixed_width = shape[2:]

    def segment(self, snr_image: np.ndarray, pool: Executor) -> np.ndarray:
        """Map the probability that each pixel is on a trail.

        Parameters
        ----------
        snr_image : `~numpy.ndarray`
            A 2-D float32 image in units of its noise, with the sky at 0.
        pool : `concurrent.futures.Executor`
            Runs the tiles.

        Returns
        -------
        `~numpy.ndarray`
            One float32 pixel for each `STRIDE` × `STRIDE` of the input.
        """
        rows, columns = snr_image.shape
        height, tops = _plan_tiles(rows, self._fixed_height)
        width, lefts = _plan_tiles(columns, self._fixed_width)
        corners = list(product(tops, lefts))

        def run_tile(corner: tuple[int, int]) -> np.ndarray:
            top, left = corner
            part = snr_image[top : top + height, left : left + width]
            tile = np.zeros((height, width), np.float32)
            tile[: part.shape[0], : part.shape[1]] = scale_input(part)
            return self._run(tile)

        row_weights = _make_tapers(height, tops)
        column_weights = _make_tapers(width, lefts)
        total = np.zeros(((tops[-1] + height) // STRIDE, (lefts[-1] + width) // STRIDE), np.float32)
        for (top, left), tile in zip(corners, pool.map(run_tile, corners)):
            view = total[top // STRIDE :, left // STRIDE :][: tile.shape[0], : tile.shape[1]]
            view += tile * row_weights[top][:, None] * column_weights[left]
        return total[: math.ceil(rows / STRIDE), : math.ceil(columns / STRIDE)]

    def _run(self, tile: np.ndarray) -> np.ndarray:
        output = self._session.run(None, {self._input_name: tile[None, None]})[0]
        is_one_map = output.ndim == 4 and output.shape[:2] == (1, 1)
        if not is_one_map or not -1e-3 <= output.min() <= output.max() <= 1.001:
            raise ValueError(
                f"{self._path} gave shape {output.shape} with values from {output.min():.3g} to "
                f"{output.max():.3g}; expected probabilities from 0 to 1, of shape (1, 1, h, w)."
            )
        size = (tile.shape[1] // STRIDE, tile.shape[0] // STRIDE)
        return cv2.resize(output[0, 0].astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)


def _plan_tiles(size: int, fixed_tile: int | None) -> tuple[int, list[int]]:
    """Find the size and the starts of the fewest equal tiles that cover one axis."""
    count = max(1, math.ceil((size - _OVERLAP) / ((fixed_tile or _MAX_TILE) - _OVERLAP)))
    covered = size + _OVERLAP * (count - 1)
    tile = fixed_tile or math.ceil(covered / count / _SIZE_STEP) * _SIZE_STEP
    starts = np.linspace(0, (size - tile) / STRIDE, count)
    return tile, [STRIDE * math.ceil(start) for start in starts]


def _make_tapers(tile: int, starts: list[int]) -> dict[int, np.ndarray]:
    """Make each tile's weights along one axis, which fall towards its edges and sum to 1."""
    steps = np.arange(tile // STRIDE, dtype=np.float32) + 0.5
    to_edge = np.minimum(steps, steps[::-1])
    taper = np.minimum(to_edge, _OVERLAP / STRIDE) ** 2
    total = np.zeros((starts[-1] + tile) // STRIDE, np.float32)
    for start in starts:
        total[start // STRIDE :][: len(taper)] += taper
    return {start: taper / total[start // STRIDE :][: len(taper)] for start in starts}
