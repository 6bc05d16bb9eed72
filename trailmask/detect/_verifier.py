"""Decide which candidates are trails, and what made each."""

from __future__ import annotations

import os

import numpy as np

from trailmask.detect._network import load_session

_KIND_ODDS = np.array([2, 1, 1])  # satellites are commoner in the sky than in the simulator


class Verifier:
    def __init__(self, path: str | os.PathLike) -> None:
        self._session = load_session(path)

    def judge(self, views: np.ndarray, numbers: np.ndarray) -> tuple[float, np.ndarray]:
        """The probability that a candidate is a trail, and that of each kind if it is one."""
        # Which end and which side come first is chance, so all four orders are asked.
        flipped = np.stack([views[:, ::along, ::across] for along in (1, -1) for across in (1, -1)])
        answers = self._session.run(None, {"views": flipped, "numbers": np.stack([numbers] * 4)})[0].mean(
            axis=0
        )
        kinds = answers[1:] * _KIND_ODDS
        return float(answers[0]), kinds / kinds.sum()
