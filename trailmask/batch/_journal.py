"""A batch's records, kept on disk so that memory doesn't grow with the number of frames."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from typing import IO, Any

from trailmask.batch._night_table import make_records
from trailmask.batch._options import FileResult

Key = tuple[str, int | None]


class Journal:
    """The latest record of each image, in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[Key, int] = {}

    def add(self, result: FileResult) -> None:
        self._places.pop((str(result.source), None), None)  # an earlier failure of the same file
        for record in make_records(result):
            record["cutouts"] = [
                base64.b64encode(one).decode() for one in result.cutouts.get(record.get("hdu", 0), [])
            ]
            self._places[record["file"], record.get("hdu")] = self._file.seek(0, 2)
            self._file.write(json.dumps(record).encode() + b"\n")

    def __getitem__(self, key: Key) -> dict[str, Any]:
        self._file.seek(self._places[key])
        return json.loads(self._file.readline())

    def items(self) -> Iterator[tuple[Key, dict[str, Any]]]:
        return ((key, self[key]) for key in self._places)
