"""The command line: arguments and printing only. Each command imports its work when it runs."""

from __future__ import annotations

import argparse
import gc
import io
import sys
from collections.abc import Sequence

from trailmask import __version__
from trailmask.cli import _demo, _evaluate, _mask, _movers, _stack, _train
from trailmask.cli._printing import print_note

_COMMANDS = (_demo, _mask, _stack, _movers, _evaluate, _train)
_INTERRUPTED_STATUS = 130  # what a shell reports after Ctrl-C
_GC_THRESHOLD = 50_000  # allocations; at Python's 700, collecting takes a tenth of a short run


def console() -> int:
    """Run as the ``trailmask`` program, and return its exit status."""
    gc.set_threshold(_GC_THRESHOLD)
    status = main()
    gc.freeze()  # spares the last collection, at exit
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the one in `sys.argv`, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        # A Windows console or pipe may be in cp1252, which has no Greek and few of the letters in file names.
        if isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape"):
            stream.reconfigure(errors="backslashreplace")
    options = _make_parser().parse_args(arguments)
    try:
        return options.run(options)
    except KeyboardInterrupt:
        print_note("stopped; every file that was written is whole")
        return _INTERRUPTED_STATUS
    except Exception as error:
        from trailmask.utils import describe_error, is_out_of_memory

        if not isinstance(error, OSError | ValueError | ModuleNotFoundError) and not is_out_of_memory(error):
            raise
        for line in describe_error(error).splitlines():
            print_note(line)
        return 1


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("trailmask", description="Find and mask satellite trails.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name = command.__name__.rpartition("_")[2]
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser
