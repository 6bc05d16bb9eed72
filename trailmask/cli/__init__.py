"""The command line: arguments and printing only. Each command imports its work when it runs."""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Sequence

from trailmask import __version__
from trailmask.cli import _demo, _evaluate, _mask, _movers, _stack, _train


def console() -> int:
    """The entry point. Collecting garbage among the libraries' objects would take a tenth of a short run."""
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("trailmask", description="Find and mask satellite trails.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (_demo, _mask, _stack, _movers, _evaluate, _train):
        name = command.__name__.rpartition("_")[2]
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except (OSError, ValueError, ModuleNotFoundError) as error:
        print(f"trailmask: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("trailmask: stopped; the same command carries on from here", file=sys.stderr)
        return 130
