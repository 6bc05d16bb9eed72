"""The table and the report of a batch."""

from __future__ import annotations

import time
from pathlib import Path

from trailmask.batch._journal import Journal
from trailmask.batch._night_table import FORMATS, is_night_table, write_table
from trailmask.batch._report import is_report, write_report
from trailmask.utils import clear_leftovers

_WATCH_SECONDS = 30


class Summaries:
    """They describe the latest run, so they replace an earlier run's, but no other file."""

    def __init__(self, table: Path | None, report: Path | None) -> None:
        if table and table.suffix.lower() not in FORMATS:
            raise ValueError(f"the table must be an .ecsv, .csv or .fits file, not {table}")
        for path, is_ours in [(table, is_night_table), (report, is_report)]:
            if path and path.exists() and not is_ours(path):
                raise FileExistsError(f"{path} exists and was not written by trailmask; move it first")
        clear_leftovers(path for path in (table, report) if path)
        self._table, self._report, self._written = table, report, -float("inf")

    def __bool__(self) -> bool:
        return bool(self._table or self._report)

    def write(self, journal: Journal) -> None:
        if self._table:
            write_table((record for _, record in journal.items()), self._table)
        if self._report:
            write_report(journal, self._report)
        self._written = time.monotonic()

    def write_if_due(self, journal: Journal) -> None:
        if time.monotonic() > self._written + _WATCH_SECONDS:
            self.write(journal)
