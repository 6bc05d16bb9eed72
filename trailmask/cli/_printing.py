"""What the commands print."""

from __future__ import annotations

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trailmask.batch import FileResult
    from trailmask.core import Trails


def format_result(result: FileResult) -> Iterator[str]:
    """Yield a line for each image of a file, or one that says why it has none."""
    if not result.trails:
        status = "FAILED" if result.status == "failed" else "skipped"
        yield printable(f"{result.source}: {status}: {result.message}")
    for index, trails in result.trails.items():
        name = f"{result.source}[{index}]" if len(result.trails) > 1 else result.source
        line = f"{name}: {_describe_trails(trails, result.masked[index])}"
        if index in result.corrections:
            line += " (corrected)"
        if result.status == "kept":
            line += " (kept)"
        if result.message:
            line += f" ({result.message})"
        yield printable(line)


def _describe_trails(trails: Trails, masked_fraction: float) -> str:
    if not trails:
        return "no trails"
    counts = Counter(trail.kind for trail in trails)
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    noun = "trail" if len(trails) == 1 else "trails"
    return f"{len(trails)} {noun} ({kinds}), {masked_fraction:.2%} of pixels masked"


def print_note(text: str) -> None:
    """Print a line that is not a result, and so goes to standard error."""
    print(printable(f"trailmask: {text}"), file=sys.stderr)


def log_progress() -> None:
    """Show the package's log from now on, with the time of each line."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("trailmask").setLevel(logging.INFO)


def progress_bar(items: Iterable, **options: Any) -> Iterable:
    """Wrap `items` in a bar that shows only on a terminal. `options` are those of tqdm."""
    from tqdm import tqdm

    return tqdm(items, disable=None, leave=False, **options)


def printable(text: str) -> str:
    """Return text with control characters escaped, so that a file's name can't drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
