"""Decide which candidates are trails, and what made each."""

from __future__ import annotations

import os

import numpy as np

from trailmask.utils import load_session

_BEYOND_DOUBT = 0.02
_KIND_ODDS = np.array([2, 1, 1])  # satellites are commoner in the sky than in the simulator


class Verifier:
    def __init__(self, path: str | os.PathLike, provider: str | None = None) -> None:
        self._session = load_session(path, provider)

    def judge(self, views: np.ndarray, numbers: np.ndarray) -> tuple[float, np.ndarray]:
        """The probability that a candidate is a trail, and that of each kind if it is one."""
        answers = self._ask(views[None], numbers)[0]
        if answers[0] > _BEYOND_DOUBT and (answers[0] < 1 - _BEYOND_DOUBT or answers[1:].max() < 0.85):
            # Which end and which side come first is chance, so the other three orders are asked too.
            flipped = np.stack([views[:, ::-1], views[:, :, ::-1], views[:, ::-1, ::-1]])
            answers = (answers + self._ask(flipped, numbers).sum(axis=0)) / 4
        kinds = answers[1:] * _KIND_ODDS
        return float(answers[0]), kinds / kinds.sum()

    def _ask(self, views: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"views": views, "numbers": np.tile(numbers, (len(views), 1))})[0]
