"""Run the network that judges one candidate at a time."""

from __future__ import annotations

import os

import numpy as np
from scipy import special

from trailmask.core import KINDS
from trailmask.utils import load_session

_BEYOND_DOUBT = 0.02  # a probability this near to 0 or 1 needs no second look
_CLEAR_KIND = 0.85
_MIN_PROBABILITY = 1e-3  # training gives no meaning to smaller ones


class Verifier:
    """The verifier in an ONNX file, run by an execution provider of onnxruntime."""

    def __init__(self, path: str | os.PathLike, provider: str | None = None) -> None:
        self._session = load_session(path, provider)
        inputs = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}
        if set(inputs) != {"views", "numbers"}:
            raise ValueError(f"{path} takes {', '.join(inputs)}; expected a verifier from 'trailmask train'.")
        self._feature_count = inputs["numbers"][1]

    def judge(self, views: np.ndarray, features: dict[str, float]) -> dict[str, float]:
        """Judge a candidate by its `make_views` and `extract_features`.

        Returns
        -------
        dict
            ``trail_logit`` and, for each kind, its log probability if this is a trail, as in ``log_meteor``.
        """
        numbers = np.array([*features.values()], np.float32)[: self._feature_count]
        answers = self._run(views[None], numbers)
        trail, *kinds = answers[0]
        if trail > _BEYOND_DOUBT and (trail < 1 - _BEYOND_DOUBT or max(kinds) < _CLEAR_KIND):
            # Which end and which side come first is chance, so the other three orders are asked too.
            flipped = np.stack([views[:, ::-1], views[:, :, ::-1], views[:, ::-1, ::-1]])
            answers = np.concatenate([answers, self._run(flipped, numbers)])
        answers = answers.astype(float).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        log_kinds = np.log(answers[:, 1:]).mean(axis=0)
        return {
            "trail_logit": float(special.logit(answers[:, 0]).mean()),
            **{f"log_{kind}": float(value) for kind, value in zip(KINDS, log_kinds)},
        }

    def _run(self, views: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"views": views, "numbers": np.tile(numbers, (len(views), 1))})[0]
