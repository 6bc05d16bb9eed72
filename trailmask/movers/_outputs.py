"""The files of ``trailmask movers``."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from astropy.table import Table, vstack

from trailmask.movers._ades import write_ades
from trailmask.movers._link import link_movers
from trailmask.movers._report import write_report
from trailmask.movers._result import MoverSearch
from trailmask.utils import atomic_path

OUTPUTS = ("movers.ecsv", "implants.ecsv", "report.html", "movers.xml")


def write_outputs(
    searches: list[MoverSearch], folder: Path, ades: dict[str, Any] | None
) -> tuple[Table, list[Path]]:
    """Give the table of all nights, and the files written."""
    movers, implants, report, xml = (folder / name for name in OUTPUTS)
    nights = [search.movers for search in searches]
    if len(nights) == 1:
        table = nights[0]
    elif all("obs_mjd" in night.colnames for night in nights):
        table = link_movers(nights)
    else:
        warnings.warn("The nights are not linked: that needs a WCS, and times in UTC.", stacklevel=2)
        table = _joined(nights)
    if len(nights) > 1:
        table.meta["nights"] = [dict(night.meta) for night in nights]
    tables = {movers: table}
    if all(search.implants is not None for search in searches):
        tables[implants] = _joined([search.implants for search in searches])
    for path, one in tables.items():
        with atomic_path(path) as temporary:
            # astropy can't read back an empty column of vectors.
            one[[name for name in one.colnames if len(one) or one[name].ndim == 1]].write(
                temporary, format="ascii.ecsv"
            )
    write_report(searches, report)
    written = [*tables, report]
    if ades and len(table):
        write_ades(table, xml, overwrite=True, **ades)
        written.append(xml)
    return table, written


def _joined(nights: list[Any]) -> Table:
    parts = [
        Table(
            {"night": [number] * len(night)}
            | {name: night[name] for name in night.colnames if name != "valid"}
        )
        for number, night in enumerate(nights)
    ]
    return vstack(parts)
