"""The table of each frame's figures and fate."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack

from trailmask.utils import atomic_path, shorten_paths, strip_folders


def tabulate_frames(reports: list[Table], left_out: Mapping[os.PathLike, str]) -> Table:
    """Make a row for each frame, with no folder that says where on the disk it is.

    Parameters
    ----------
    reports : list of `~astropy.table.Table`
        The aligner's table for each detector, with the columns ``source`` and ``fate``.
    left_out : mapping
        The cause for each frame that was left out, also for those that never reached the aligner.
    """
    table = vstack([report for report in reports if len(report)])
    listed = set(table["source"])
    others = [source for source in left_out if source not in listed]
    sources = [*table["source"], *others]
    fates = [*table["fate"], *(f"left out: {left_out[source]}" for source in others)]
    table.remove_columns(["source", "fate"])
    unknown = {name: np.nan for name in table.colnames if table[name].dtype.kind == "f"}
    for _ in others:
        table.add_row(unknown or None)

    paths = [Path(source) for source in sources]
    names = shorten_paths(paths)
    table.add_column([names[path] for path in paths], name="file", index=0)
    table.add_column([getattr(source, "hdu", 0) for source in sources], name="hdu", index=1)
    table["fate"] = [strip_folders(str(fate), [path]) for fate, path in zip(fates, paths)]
    table.sort(["file", "hdu"])
    return table


def write_csv(table: Table, path: Path) -> None:
    """Write the table for a spreadsheet."""
    formats = {name: ".5g" for name in table.colnames if table[name].dtype.kind == "f"}
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        _edit_text(table, _escape_formula).write(file, format="ascii.csv", formats=formats)


def table_to_hdu(table: Table) -> fits.BinTableHDU:
    """Return the table as a ``FRAMES`` extension, which holds only printable ASCII."""
    ascii_table = _edit_text(table, lambda text: text.encode("unicode_escape").decode())
    return fits.BinTableHDU(ascii_table, name="FRAMES")


def _escape_formula(text: str) -> str:
    """Keep a spreadsheet from running a file's name, and the file from holding what UTF-8 can't."""
    text = text.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _edit_text(table: Table, edit: Callable[[str], str]) -> Table:
    edited = table.copy()
    for name in table.colnames:
        if table[name].dtype.kind == "U":
            edited[name] = [edit(str(text)) for text in table[name]]
    return edited
