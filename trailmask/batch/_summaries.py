"""The table and the report of a batch."""

from __future__ import annotations

import math
import time
from pathlib import Path

from trailmask.batch._journal import Journal
from trailmask.batch._night_table import FORMATS, is_night_table, write_table
from trailmask.batch._report import is_report, write_report
from trailmask.utils import clear_leftovers

_WATCH_SECONDS = 30  # between updates while watching, since each one writes the whole night again


class Summaries:
    """The table and the report. They describe the latest run, and replace an earlier run's but no other file.

    Parameters
    ----------
    table, report : `~pathlib.Path` or None
        Where to write each, if it is wanted.
    """

    def __init__(self, table: Path | None, report: Path | None) -> None:
        if table and table.suffix.lower() not in FORMATS:
            raise ValueError(f"the table must be an .ecsv, .csv or .fits file, not {table}")
        for path, is_ours in [(table, is_night_table), (report, is_report)]:
            if path and path.exists() and not is_ours(path):
                raise FileExistsError(f"{path} exists and was not written by trailmask; move it first")
        self.paths = [path for path in (table, report) if path]
        clear_leftovers(self.paths)
        self._table = table
        self._report = report
        self._last_written = -math.inf

    def write(self, journal: Journal) -> None:
        """Write both from the records so far."""
        if self._table:
            write_table(journal.read_all(), self._table)
        if self._report:
            write_report(journal, self._report)
        self._last_written = time.monotonic()

    def write_if_due(self, journal: Journal) -> None:
        """As `write`, unless that was done a moment ago."""
        if time.monotonic() > self._last_written + _WATCH_SECONDS:
            self.write(journal)
