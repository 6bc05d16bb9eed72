"""What the commands print."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trailmask.batch import FileResult


def format_result(result: FileResult) -> Iterator[str]:
    """A line for each image of a file."""
    if not result.trails:
        yield printable(
            f"{result.source}: {'FAILED' if result.status == 'failed' else 'skipped'}: {result.message}"
        )
    for index, trails in result.trails.items():
        name = f"{result.source}[{index}]" if len(result.trails) > 1 else result.source
        kinds = ", ".join(
            f"{count} {kind}" for kind, count in Counter(trail.kind for trail in trails).items()
        )
        found = f"{len(trails)} trail{'s' * (len(trails) > 1)} ({kinds})"
        found += f", {result.masked[index]:.2%} of pixels masked"
        notes = " (kept)" * (result.status == "kept") + f" ({result.message})" * bool(result.message)
        yield printable(f"{name}: {found if trails else 'no trails'}{notes}")


def log_progress() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("trailmask").setLevel(logging.INFO)


def progress_bar(items: Iterable, **options: Any) -> Iterable:
    from tqdm import tqdm

    return tqdm(items, disable=None, leave=False, **options)


def printable(text: str) -> str:
    """Text with control characters escaped, so that a file's name can't drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
