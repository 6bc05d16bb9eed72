"""The frame of a self-contained HTML report."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from trailmask.utils._atomic import atomic_path

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_page(path: Path, title: str, figures: dict[str, str], body: Iterable[str]) -> None:
    """All arguments are HTML. `figures` are the headline values, by name."""
    style = resources.files(__package__).joinpath("page.css").read_text()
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
    with path.open("rb") as page:
        return f"<title>{title}</title>".encode() in page.read(200)
