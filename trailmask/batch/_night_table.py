"""One table of all the trails in a batch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from astropy.table import MaskedColumn, Table

from trailmask.batch._options import FileResult
from trailmask.core import Trails
from trailmask.utils import atomic_path

FORMATS = {".ecsv": "ascii.ecsv", ".csv": "ascii.csv", ".fits": "fits", ".fit": "fits"}
_UNITS = dict.fromkeys(["ra0", "dec0", "ra1", "dec1"], "deg")


def rows_of(trails: Trails) -> list[dict[str, Any]]:
    """The catalogue as plain values, with None for what is unknown."""
    table = trails.to_table() if trails else Table()
    return [
        {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in zip(table.colnames, row)
        }
        for row in zip(*(column.tolist() for column in table.itercols()))
    ]


def make_records(result: FileResult) -> Iterator[dict[str, Any]]:
    """A record for each image of a file, or one for a file with none."""
    common = {"file": str(result.source), "status": result.status, "message": result.message}
    for index, trails in result.trails.items():
        yield common | {
            "output": str(result.output),
            "hdu": index,
            "time": result.time,
            "unit": str(trails.unit or ""),
            "limit": trails.limit if math.isfinite(trails.limit) else None,
            "masked": result.masked[index],
            "trails": rows_of(trails),
        }
    if not result.trails:
        yield common


def write_table(records: Iterator[dict[str, Any]], path: Path) -> None:
    template = Trails([], (1, 1)).to_table()
    columns: dict[str, list] = {name: [] for name in _column_names()}
    for record in records:
        for row in record.get("trails", []):
            row = record | row | {"file": _as_text(record["file"], path.suffix.lower())}
            for name, values in columns.items():
                values.append(row.get(name))
    table = Table()
    for name, values in columns.items():
        kind = {"file": str, "time": str, "unit": str, "kind": str, "hdu": int, "width_capped": bool}.get(
            name, float
        )
        unit = template[name].unit if name in template.colnames else _UNITS.get(name)
        data: np.ndarray = np.array([np.nan if value is None else value for value in values], kind)
        table[name] = MaskedColumn(data, unit=unit, mask=[value is None for value in values] or False)
    with atomic_path(path) as temporary:
        table.write(temporary, format=FORMATS[path.suffix.lower()])


def _as_text(name: str, suffix: str) -> str:
    """A file's name in a form that the format keeps as text."""
    if FORMATS[suffix] == "fits":
        return quote(name, safe="".join(map(chr, range(32, 127))).replace("%", ""), errors="surrogateescape")
    # A spreadsheet would run a name that starts like a formula, and a reader would drop one like a comment.
    name = name.encode(errors="backslashreplace").decode()
    return f"./{name}" if name[0] in "=+-@#\t\r " else name


def is_night_table(path: Path) -> bool:
    try:
        names = Table.read(path, format=FORMATS[path.suffix.lower()]).colnames
    except (OSError, ValueError):
        return False
    return names == _column_names()


def _column_names() -> list[str]:
    return ["file", "hdu", "time", *Trails([], (1, 1)).to_table().colnames, *_UNITS, "unit"]
