"""One self-contained HTML page on a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trailmask.batch._cutouts import HEIGHT, WIDTH
from trailmask.batch._journal import Journal, Key, Record
from trailmask.core import KINDS
from trailmask.utils import has_title, write_page

_TITLE = "trailmask report"
_CHART_WIDTH = 900  # CSS pixels
_CHART_HEIGHT = 110
_MAX_BARS = 60  # so that each is wide enough to point at


class _Image(NamedTuple):
    """What the page needs of a record before it shows any."""

    key: Key
    status: str
    masked_fraction: float
    time: str
    kinds: Counter


class _Timeline(NamedTuple):
    title: str
    first_label: str
    last_label: str
    points: list[tuple[float, Counter]]  # each image's position from 0 to 1, and its trails by kind


def write_report(journal: Journal, path: Path) -> None:
    """Write the page. Frames come worst first, and their pictures pass through memory one at a time."""
    images = [_summarise(key, journal.read(key)) for key in journal]
    searched = [image for image in images if image.status in ("written", "kept")]
    images.sort(
        key=lambda image: (image.status != "failed", image.status == "skipped", -image.masked_fraction)
    )

    def render_body() -> Iterator[str]:
        if len(searched) > 1:
            yield _render_chart(_make_timeline(searched))
        yield "<h2>Frames, worst first</h2>"
        yield "<p>Each trail is laid straight and squeezed along its length, in the outline of its mask.</p>"
        for image in images:
            yield from _render_image(journal.read(image.key))

    write_page(path, _TITLE, _count_figures(images, searched), render_body())


def is_report(path: Path) -> bool:
    """Return whether `write_report` wrote the file."""
    return has_title(path, _TITLE)


def _summarise(key: Key, record: Record) -> _Image:
    kinds = Counter(trail["kind"] for trail in record.get("trails", []))
    return _Image(key, record["status"], record.get("masked", 0), record.get("time", ""), kinds)


def _count_figures(images: list[_Image], searched: list[_Image]) -> dict[str, str]:
    with_trails = [image for image in searched if image.kinds]
    figures = {"frames": f"{len(searched):,}", "with trails": f"{len(with_trails):,}"}
    kinds: Counter = sum((image.kinds for image in with_trails), Counter())
    for kind, count in kinds.most_common():
        figures[f"{kind} trails"] = f"{count:,}"
    fractions = [image.masked_fraction for image in searched]
    figures["of pixels lost"] = f"{np.mean(fractions or [0]):.2%}"
    statuses = Counter(image.status for image in images)
    for status in ("failed", "skipped"):
        if statuses[status]:
            figures[status] = f"{statuses[status]:,}"
    return figures


def _render_image(record: Record) -> Iterator[str]:
    trails = record.get("trails", [])
    name = record["file"]
    if record.get("hdu"):
        name += f" [{record['hdu']}]"
    facts = " · ".join(escape(fact) for fact in _list_facts(record) if fact)
    css_class = "trails" if trails else record["status"]
    yield f'<section class="{css_class}"><h3>{escape(name)}</h3><p>{facts}</p><div>'
    for trail, cutout in zip(trails, record["cutouts"]):
        yield _render_trail(trail, cutout, record["unit"])
    not_shown = len(trails) - len(record["cutouts"])
    if not_shown > 0:
        yield f"<p>and {not_shown} fainter</p>"
    yield "</div></section>"


def _list_facts(record: Record) -> list[str]:
    if "trails" not in record:
        return [record["status"], record["message"]]
    facts = [f"{record['masked']:.2%} lost" if record["trails"] else "no trails"]
    if record["correction"]:
        facts.append("corrected")
    facts.append(record["time"].replace("T", " ").partition(".")[0])
    if record["limit"]:
        facts.append(f"limit {record['limit']:.3g} {record['unit']}")
    return [*facts, record["message"]]


def _render_trail(trail: Record, cutout: str, unit: str) -> str:
    kind = trail["kind"]
    caption = f"{trail['length']:.0f} px"
    if trail["snr"] and trail["surface_brightness"]:
        caption = (
            f"peak {trail['surface_brightness']:.3g} {escape(unit)} · S/N {trail['snr']:.0f} · {caption}"
        )
    return (
        f'<figure><img loading="lazy" width="{WIDTH}" height="{HEIGHT}" alt="{kind} trail" '
        f'src="data:image/jpeg;base64,{cutout}">'
        f'<figcaption><b class="{kind}">{kind}</b> {caption}</figcaption></figure>'
    )


def _make_timeline(images: list[_Image]) -> _Timeline:
    """By the images' times or, if few have one, by their order."""
    times = []
    kinds = []
    for image in images:
        with suppress(ValueError):
            times.append(datetime.fromisoformat(image.time).replace(tzinfo=None))
            kinds.append(image.kinds)
    if len(times) > len(images) / 2 and min(times) < max(times):
        start, stop = min(times), max(times)
        positions = [(time - start) / (stop - start) for time in times]
        labels = f"{start:%Y-%m-%d %H:%M}", f"{stop:%Y-%m-%d %H:%M}"
        return _Timeline("Trails over time", *labels, list(zip(positions, kinds)))
    points = [(number / (len(images) - 1), image.kinds) for number, image in enumerate(images)]
    return _Timeline("Trails through the files", "first", "last", points)


def _render_chart(timeline: _Timeline) -> str:
    """A histogram of the trails, stacked by kind."""
    bar_count = min(_MAX_BARS, len(timeline.points))
    bars: list[Counter] = [Counter() for _ in range(bar_count)]
    for position, kinds in timeline.points:
        bars[min(int(position * bar_count), bar_count - 1)].update(kinds)
    tallest = max(1, *(bar.total() for bar in bars))
    bar_width = _CHART_WIDTH / bar_count

    rectangles = []
    for number, bar in enumerate(bars):
        left = number * bar_width + 1
        top = float(_CHART_HEIGHT)
        for kind in filter(bar.get, (*KINDS, "unknown")):
            height = bar[kind] / tallest * _CHART_HEIGHT
            top -= height
            box = f'x="{left:.1f}" y="{top:.1f}" width="{bar_width - 2:.1f}" height="{height:.1f}"'
            rectangles.append(f'<rect class="{kind}" {box}><title>{bar[kind]} {kind}</title></rect>')
    legend = " ".join(f'<b class="{kind}">■ {kind}</b>' for kind in KINDS)
    return (
        f"<h2>{timeline.title}</h2>"
        f'<svg viewBox="0 0 {_CHART_WIDTH} {_CHART_HEIGHT}" role="img" aria-label="{timeline.title}">'
        f"{''.join(rectangles)}</svg>"
        f'<p class="axis"><span>{timeline.first_label}</span>'
        f"<span>{legend} · tallest bar: {tallest}</span><span>{timeline.last_label}</span></p>"
    )
