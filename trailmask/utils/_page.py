"""The frame of a self-contained HTML report."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from trailmask.utils._atomic import atomic_path

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_TITLE_BYTES = 200  # the title ends within this many bytes of the start


def write_page(path: Path, title: str, figures: dict[str, str], body: Iterable[str]) -> None:
    """Write a page that needs no other file and can run no script.

    Parameters
    ----------
    path : `~pathlib.Path`
        Where to write.
    title : str
        The title, as HTML.
    figures : dict
        The headline values by their names, both as HTML.
    body : iterable of str
        The rest of the page, as HTML. It is written piece by piece.
    """
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace") as page,
    ):
        page.write(
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
            '<meta name="viewport" content="width=device-width,initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f'<style>{style}</style><h1>{title}</h1><ul class="figures">'
        )
        page.writelines(f"<li><b>{value}</b> {name}</li>" for name, value in figures.items())
        page.write("</ul>")
        page.writelines(body)
        page.write("</html>")


def has_title(path: Path, title: str) -> bool:
    """Return whether `write_page` wrote the file with this title."""
    with path.open("rb") as page:
        return f"<title>{title}</title>".encode() in page.read(_TITLE_BYTES)
