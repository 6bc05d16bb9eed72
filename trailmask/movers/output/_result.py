"""All that a search for movers gives."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table

from trailmask.movers.measure import Efficiency
from trailmask.movers.output._report import render_efficiency, render_movers
from trailmask.utils import write_page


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

    Examples
    --------
    >>> from trailmask.movers import search_movers
    >>> from trailmask.simulate import make_series
    >>> frames = make_series([(100, 120, 20, -10, 2000)], frames=6)
    >>> search = search_movers(frames, "40 arcsec/h", implants=0)
    >>> search.stamps.shape
    (1, 4, 43, 43)
    >>> search.write_report("asteroid.html")
    """

    movers: Table
    rejected: Table
    implants: Table | None
    efficiency: dict[str, Efficiency | None]
    stamps: np.ndarray

    def write_report(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write an HTML page with each mover's stamp, a blink of its sub-stacks, and the efficiency."""
        if Path(path).exists() and not overwrite:
            raise FileExistsError(f"{path} exists; pass overwrite=True to replace it.")
        write_report([self], Path(path))

    def __repr__(self) -> str:
        return f"<MoverSearch: {len(self.movers)} movers, {len(self.rejected)} candidates rejected>"


def write_report(searches: list[MoverSearch], path: Path) -> None:
    """Write one self-contained page on the searches of one or more nights."""
    totals = {
        "movers": sum(len(search.movers) for search in searches),
        "candidates rejected": sum(len(search.rejected) for search in searches),
        "frames": sum(search.movers.meta["frames"] for search in searches),
    }
    body: list[str] = []
    for search in searches:
        body += render_movers(search.movers, search.stamps)
        if search.implants is not None:
            body += render_efficiency(search.implants, search.efficiency)
    write_page(path, "trailmask movers", {name: f"{count:,}" for name, count in totals.items()}, body)
