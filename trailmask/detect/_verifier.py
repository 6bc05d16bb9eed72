"""Decide which candidates are trails, and what made each."""

from __future__ import annotations

import os

import numpy as np

from trailmask.detect._network import load_session

ACCEPTED = 0.5


class Verifier:
    def __init__(self, path: str | os.PathLike) -> None:
        self._session = load_session(path)

    def judge(self, views: np.ndarray, numbers: np.ndarray) -> tuple[float, np.ndarray]:
        """The probability that a candidate is a trail, and that of each kind if it is one."""
        # Which end comes first is chance, so both orders are asked.
        both = np.stack([views, views[:, ::-1, ::-1]])
        answers = self._session.run(None, {"views": both, "numbers": np.stack([numbers, numbers])})[0].mean(
            axis=0
        )
        return float(answers[0]), answers[1:]
