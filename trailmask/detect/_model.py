"""A model: the two networks and their calibration."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from trailmask.detect.classify import Calibration, Verifier
from trailmask.detect.propose import Network
from trailmask.utils import MODELS


class ModelFiles(NamedTuple):
    segmenter: Path
    verifier: Path
    calibration: Path

    @classmethod
    def in_folder(cls, folder: Path) -> ModelFiles:
        return cls(folder / "segmenter.onnx", folder / "verifier.onnx", folder / "calibration.json")


class Model(NamedTuple):
    segmenter: Network
    verifier: Verifier
    calibration: Calibration


def model_files(model: str | os.PathLike | None) -> ModelFiles:
    """Find the files of a user's `model`: a folder from training, a segmenter alone, or None."""
    path = MODELS if model is None else Path(model)
    if not path.is_dir():
        return ModelFiles.in_folder(MODELS)._replace(segmenter=path)
    files = ModelFiles.in_folder(path)
    if files.calibration.exists():
        return files
    # Release 0.1 wrote none. This one was fitted to its bundled networks, which users' went on from.
    return files._replace(calibration=MODELS / "calibration_0.1.json")


def load_model(model: str | os.PathLike | None, provider: str | None = None) -> Model:
    """Load a user's `model`, to run on an execution provider of onnxruntime."""
    files = model_files(model)
    return Model(
        Network(files.segmenter, provider),
        Verifier(files.verifier, provider),
        Calibration.read(files.calibration),
    )
