"""Frames with known trails, as the simulator makes them and as users label them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

KINDS = ("satellite", "meteor", "aircraft")


@dataclass(frozen=True, eq=False)
class Label:
    """A known trail: its centre line as (x, y) rows, its width in pixels and, if known, its kind."""

    points: np.ndarray
    width: float
    kind: str | None = None


@dataclass(eq=False)
class LabelledFrame:
    """A grey float32 frame with all of its trails.

    `ignore` holds lines that count neither as trail nor as sky. `hidden` marks pixels where something
    stands in front of the sky.
    """

    data: np.ndarray
    trails: list[Label] = field(default_factory=list)
    ignore: list[Label] = field(default_factory=list)
    hidden: np.ndarray | None = None
    name: str = "simulated"
    setup: str = "simulated"
