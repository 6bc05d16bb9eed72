"""What became of each frame of a series."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

import numpy as np
from astropy.table import Table

Source: TypeAlias = Any  # any hashable key that the caller can load a frame by, such as a path


@dataclass
class Figures:
    """What was measured of a frame; NaN if it could not be."""

    transparency: float = np.nan  # the stars' flux for one exposure time, over that in the clear frames
    noise: float = np.nan  # of a pixel of sky, in the frame's unit
    fwhm: float = np.nan  # pixels of the reference frame
    stars: int = 0  # that match the reference frame's
    residual: float = np.nan  # pixels; their median distance from where the alignment puts them
    weight: float = np.nan  # the frame's fraction of the stack


@dataclass
class Report:
    """What became of each source.

    Attributes
    ----------
    trails : dict
        The number of trails of each source that is in use.
    left_out : dict
        The cause, for each source that is not.
    skipped : list
        The sources that are bias, dark or flat frames, or stacks.
    figures : dict
        The `Figures` of every source, in the order in which they were given.
    """

    trails: dict[Source, int] = field(default_factory=dict)
    left_out: dict[Source, str] = field(default_factory=dict)
    skipped: list[Source] = field(default_factory=list)
    figures: dict[Source, Figures] = field(default_factory=dict)

    def leave_out(self, source: Source, cause: str) -> None:
        """Record that a source is not used, and why."""
        self.trails.pop(source, None)
        self.left_out[source] = cause.removeprefix(f"{source}: ")
        self.figures.setdefault(source, Figures()).weight = 0

    def to_table(self) -> Table:
        """Return a row for each source: ``source``, the fields of `Figures`, ``trails`` and ``fate``."""
        table = Table()
        table["source"] = np.fromiter(self.figures, object, count=len(self.figures))
        for column in fields(Figures):
            values = [getattr(figures, column.name) for figures in self.figures.values()]
            table[column.name] = np.array(values, type(column.default))
        table["trails"] = np.array([self.trails.get(source, 0) for source in self.figures], int)
        table["fate"] = np.array([self._describe_fate(source) for source in self.figures], str)
        return table

    def _describe_fate(self, source: Source) -> str:
        if source in self.left_out:
            return f"left out: {self.left_out[source]}"
        return "stacked" if source in self.trails else "skipped: not a light frame"
