"""All that a search for movers gives."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table

from trailmask.movers._efficiency import Efficiency


@dataclass(frozen=True, eq=False, repr=False)
class MoverSearch:
    """The result of `search_movers`. :ref:`mover-columns` lists the tables' columns.

    Parameters
    ----------
    movers : `~astropy.table.Table`
        What `find_movers` returns.
    rejected : `~astropy.table.Table`
        The candidates that vetting turned down.
    implants : `~astropy.table.Table` or None
        A row for each synthetic mover, with the stage that lost it.
    efficiency : dict
        The `Efficiency` after the ``"search"`` and after ``"vetting"``, or None if too few implants
        were found, or lost, to fit one.
    stamps : `~numpy.ndarray`
        For each mover, its 43 × 43 stamp and those of its sub-stacks, as (mover, 4, 43, 43).
    """

    movers: Table
    rejected: Table
    implants: Table | None
    efficiency: dict[str, Efficiency | None]
    stamps: np.ndarray

    def write_report(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write an HTML page with each mover's stamp, a blink of its sub-stacks, and the efficiency."""
        from trailmask.movers._report import write_report

        if Path(path).exists() and not overwrite:
            raise FileExistsError(f"{path} exists; pass overwrite=True to replace it.")
        write_report([self], Path(path))

    def __repr__(self) -> str:
        return f"<MoverSearch: {len(self.movers)} movers, {len(self.rejected)} candidates rejected>"
