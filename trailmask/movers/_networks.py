"""The two ensembles that read a candidate's stamp."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from trailmask.movers._stamps import dimming
from trailmask.utils import MODELS, load_session

CLASSIFIER, REGRESSOR = "mover_classifier.onnx", "mover_regressor.onnx"
_AT_ONCE = 16


def mover_models(model: str | os.PathLike | None) -> tuple[Path, Path]:
    folder = MODELS if model is None else Path(model)
    if not all((folder / name).is_file() for name in (CLASSIFIER, REGRESSOR)):
        raise ValueError(f"{folder} is not a folder with {CLASSIFIER} and {REGRESSOR}.")
    return folder.absolute() / CLASSIFIER, folder.absolute() / REGRESSOR


def scores_of(stamps: np.ndarray, snr: np.ndarray, classifier: Path) -> np.ndarray:
    """The probability that each stamp shows a point source and not a residual."""
    return _run(classifier, stamps, snr, 1)[:, 0]


def regressed_flux(stamps: np.ndarray, snr: np.ndarray, flux: np.ndarray, regressor: Path) -> np.ndarray:
    """The flux and its error, as (stamp, 2). The ratio of `flux` to `snr` is the stamps' unit."""
    return _run(regressor, stamps, snr, 2) * (dimming(snr) * flux / snr)[:, None]


def _run(path: Path, stamps: np.ndarray, snr: np.ndarray, outputs: int) -> np.ndarray:
    session, stamps = load_session(path), stamps / dimming(snr)[:, None, None, None]
    answers = [
        session.run(None, {"stamps": stamps[first : first + _AT_ONCE]})[0]
        for first in range(0, len(stamps), _AT_ONCE)
    ]
    return np.concatenate([np.empty((0, outputs)), *answers])
