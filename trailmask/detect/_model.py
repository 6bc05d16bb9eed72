"""The files of a model."""

from __future__ import annotations

import os
from pathlib import Path

from trailmask.utils import MODELS

SEGMENTER = "segmenter.onnx"
VERIFIER = "verifier.onnx"


def model_files(model: str | os.PathLike | None) -> tuple[Path, Path]:
    """Return the segmenter and the verifier of a user's `model`: a folder with both, or a segmenter alone."""
    path = MODELS if model is None else Path(model)
    if path.is_dir():
        return path / SEGMENTER, path / VERIFIER
    return path, MODELS / VERIFIER
