"""The files of ``trailmask movers``."""

from __future__ import annotations

import warnings
from pathlib import Path

from astropy.table import Table, vstack

from trailmask.movers.output._ades import AdesOptions, write_observations
from trailmask.movers.output._link import link_movers
from trailmask.movers.output._result import MoverSearch, write_report
from trailmask.utils import atomic_path

OUTPUT_NAMES = ("movers.ecsv", "implants.ecsv", "report.html", "movers.xml")


def write_outputs(
    searches: list[MoverSearch], folder: Path, ades: AdesOptions | None
) -> tuple[Table, list[Path]]:
    """Link the nights, and write the tables, the report and any ADES file, in place of those that exist.

    Parameters
    ----------
    searches : list of `MoverSearch`
        One for each night.
    folder : `~pathlib.Path`
    ades : `AdesOptions` or None
        None writes no ADES file.

    Returns
    -------
    movers : `~astropy.table.Table`
        Those of all nights.
    written : list of `~pathlib.Path`
    """
    movers_path, implants_path, report_path, ades_path = (folder / name for name in OUTPUT_NAMES)
    movers = _combine_movers([search.movers for search in searches])
    _write_table(movers, movers_path)
    written = [movers_path]

    implants = [search.implants for search in searches if search.implants is not None]
    if len(implants) == len(searches):
        _write_table(_stack_nights(implants), implants_path)
        written.append(implants_path)
    write_report(searches, report_path)
    written.append(report_path)
    if ades and len(movers):
        write_observations(movers, ades_path, ades)
        written.append(ades_path)
    return movers, written


def _combine_movers(nights: list[Table]) -> Table:
    if len(nights) == 1:
        return nights[0]
    if all("obs_mjd" in night.colnames for night in nights):
        table = link_movers(nights)
    else:
        warnings.warn("The nights are not linked: that needs a WCS, and times in UTC.", stacklevel=3)
        table = _stack_nights(nights)
    table.meta["nights"] = [dict(night.meta) for night in nights]
    return table


def _stack_nights(nights: list[Table]) -> Table:
    """One table with a ``night`` column, and without ``valid``, whose length differs between nights."""
    tables = []
    for number, night in enumerate(nights):
        columns = {name: night[name] for name in night.colnames if name != "valid"}
        tables.append(Table({"night": [number] * len(night), **columns}))
    return vstack(tables)


def _write_table(table: Table, path: Path) -> None:
    if not len(table):
        # astropy can't read back an empty column of vectors.
        table = table[[name for name in table.colnames if table[name].ndim == 1]]
    with atomic_path(path) as temporary:
        table.write(temporary, format="ascii.ecsv")
