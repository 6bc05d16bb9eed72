"""One table of all the trails in a batch."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import numpy as np
from astropy.table import MaskedColumn, Table

from trailmask.batch._journal import Record
from trailmask.core import Trails
from trailmask.utils import atomic_path

FORMATS = {".ecsv": "ascii.ecsv", ".csv": "ascii.csv", ".fits": "fits", ".fit": "fits"}
_SKY_COLUMNS = ("ra0", "dec0", "ra1", "dec1")  # in degrees
_DTYPES = {"file": str, "time": str, "unit": str, "kind": str, "hdu": int, "width_capped": bool}  # else float
_FITS_CHARACTERS = "".join(map(chr, range(32, 127))).replace("%", "")
# A spreadsheet would run a name that starts like a formula, and a reader would drop one like a comment.
_UNSAFE_STARTS = tuple("=+-@#\t\r ")


def write_table(records: Iterable[Record], path: Path) -> None:
    """Write a row for each trail, in the format that the suffix of `path` names."""
    file_format = FORMATS[path.suffix.lower()]
    catalogue = _make_empty_catalogue()
    columns: dict[str, list] = {name: [] for name in _list_column_names()}
    for record in records:
        file_name = _escape_name(record["file"], file_format)
        for trail in record.get("trails", []):
            row = record | trail | {"file": file_name}
            for name, values in columns.items():
                values.append(row.get(name))

    units = {name: column.unit for name, column in catalogue.columns.items()}
    units |= dict.fromkeys(_SKY_COLUMNS, "deg")
    table = Table()
    for name, values in columns.items():
        is_missing = np.array([value is None for value in values], bool)
        filled = [np.nan if value is None else value for value in values]
        table[name] = MaskedColumn(
            filled, dtype=_DTYPES.get(name, float), unit=units.get(name), mask=is_missing
        )
    with atomic_path(path) as temporary:
        if file_format == "fits":
            table.write(temporary, format=file_format)
        else:
            # astropy would take the encoding from the locale, which on Windows lacks most letters.
            with temporary.open("w", encoding="utf-8", newline="") as stream:
                table.write(stream, format=file_format)


def is_night_table(path: Path) -> bool:
    """Return whether `write_table` wrote the file."""
    file_format = FORMATS[path.suffix.lower()]
    try:
        if file_format == "fits":
            table = Table.read(path, format=file_format)
        else:
            table = Table.read(path.read_text("utf-8", errors="replace").split("\n"), format=file_format)
    except (OSError, ValueError):
        return False
    return table.colnames == _list_column_names()


def _escape_name(name: str, file_format: str) -> str:
    """A file's name in a form that the format keeps as text."""
    if file_format == "fits":
        return quote(name, safe=_FITS_CHARACTERS, errors="surrogateescape")
    name = name.encode(errors="backslashreplace").decode()
    return f"./{name}" if name.startswith(_UNSAFE_STARTS) else name


def _make_empty_catalogue() -> Table:
    return Trails([], shape=(1, 1)).to_table()


def _list_column_names() -> list[str]:
    return ["file", "hdu", "time", *_make_empty_catalogue().colnames, *_SKY_COLUMNS, "unit"]
