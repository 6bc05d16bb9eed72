"""A batch's records, kept on disk so that memory doesn't grow with the number of frames."""

from __future__ import annotations

import base64
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from trailmask.batch._options import FileResult
from trailmask.core import Trails
from trailmask.utils import shorten_paths, strip_folders

Record = dict[str, Any]  # as ``--json`` prints it


class Key(NamedTuple):
    """Names a record."""

    source: Path
    hdu: int | None  # None for a file that failed or was skipped


class Journal:
    """The latest record of each image, for the table and the report. They hold no absolute path.

    Parameters
    ----------
    file : file object
        An empty binary file, open for reading and writing.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[Key, int] = {}
        self._names: dict[Path, str] = {}

    def add(self, result: FileResult) -> None:
        """Store a file's records, in place of any earlier ones."""
        self._offsets.pop(Key(result.source, None), None)
        self._names.clear()
        for record in make_records(result):
            key = Key(result.source, record.get("hdu"))
            cutouts = result.cutouts.get(record.get("hdu", 0), [])
            record["cutouts"] = [base64.b64encode(jpeg).decode() for jpeg in cutouts]
            record["message"] = strip_folders(result.message, [result.source, result.output])
            record.pop("output", None)
            self._offsets[key] = self._file.seek(0, os.SEEK_END)
            self._file.write(json.dumps(record).encode() + b"\n")

    def __iter__(self) -> Iterator[Key]:
        return iter(self._offsets)

    def read(self, key: Key) -> Record:
        """Return one record, with its ``cutouts`` in base64."""
        if not self._names:
            self._names = shorten_paths(key.source for key in self)
        self._file.seek(self._offsets[key])
        return json.loads(self._file.readline()) | {"file": self._names[key.source]}

    def read_all(self) -> Iterator[Record]:
        """Yield every record, in the order of the files."""
        return map(self.read, self)


def make_records(result: FileResult) -> Iterator[Record]:
    """Yield a record of plain values for each image of a file, or one for a file with none."""
    common = {"file": str(result.source), "status": result.status, "message": result.message}
    for index, trails in result.trails.items():
        yield common | {
            "output": str(result.output),
            "hdu": index,
            "time": result.time,
            "unit": str(trails.unit or ""),
            "limit": _nan_to_none(trails.limit),
            "masked": result.masked[index],
            "correction": result.corrections.get(index),
            "trails": _list_rows(trails),
        }
    if not result.trails:
        yield common


def _list_rows(trails: Trails) -> list[Record]:
    if not trails:
        return []
    table = trails.to_table()
    columns = [column.tolist() for column in table.itercols()]
    return [dict(zip(table.colnames, map(_nan_to_none, row))) for row in zip(*columns)]


def _nan_to_none(value: object) -> object:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
