"""One self-contained HTML page on a batch."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from html import escape
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from trailmask.batch._cutouts import HEIGHT, WIDTH
from trailmask.batch._journal import Journal
from trailmask.core import KINDS
from trailmask.utils import has_title, write_page

_TITLE = "trailmask report"
_BARS = 60
_CHART_WIDTH, _CHART_HEIGHT = 900, 110


def write_report(journal: Journal, path: Path) -> None:
    """Frames come worst first. Their pictures pass through memory one frame at a time."""
    frames = [
        (
            key,
            record["status"],
            record.get("masked", 0),
            record.get("time", ""),
            Counter(row["kind"] for row in record.get("trails", [])),
        )
        for key, record in journal.items()
    ]
    searched = [frame for frame in frames if frame[1] in ("written", "kept")]
    kinds = sum((frame[4] for frame in searched), Counter())
    figures = {
        "frames": f"{len(searched):,}",
        "with trails": f"{sum(bool(frame[4]) for frame in searched):,}",
        **{f"{kind} trails": f"{count:,}" for kind, count in kinds.most_common()},
        "of pixels lost": f"{np.mean([frame[2] for frame in searched] or [0]):.2%}",
        **{
            status: f"{count:,}"
            for status, count in Counter(frame[1] for frame in frames).items()
            if status in ("failed", "skipped")
        },
    }
    frames.sort(key=lambda frame: (frame[1] != "failed", frame[1] == "skipped", -frame[2]))
    head = (
        f"{_chart([frame[3:] for frame in searched])}<h2>Frames, worst first</h2>"
        "<p>Each trail is laid straight and squeezed along its length, in the outline of its mask.</p>"
    )
    write_page(path, _TITLE, figures, chain([head], *(_frame(journal, key) for key, *_ in frames)))


def _frame(journal: Journal, key: Any) -> Iterator[str]:
    record = journal[key]
    rows, unit = record.get("trails", []), escape(record.get("unit", ""))
    name = record["file"] + (f" [{record['hdu']}]" if record.get("hdu") else "")
    if "trails" not in record:
        facts = [record["status"]]
    else:
        facts = [
            f"{record['masked']:.2%} lost" if rows else "no trails",
            record["time"].replace("T", " ")[:19],
        ]
        facts += [f"limit {record['limit']:.3g} {record['unit']}"] if record["limit"] else []
    facts = [escape(fact) for fact in [*facts, record["message"]] if fact]
    kind = "trails" if rows else record["status"]
    yield f'<section class="{kind}"><h3>{escape(name)}</h3><p>{" · ".join(facts)}</p><div>'
    for row, picture in zip(rows, record.get("cutouts", [])):
        light = (
            f"peak {row['surface_brightness']:.3g} {unit} · S/N {row['snr']:.0f} · "
            if row["snr"] and row["surface_brightness"]
            else ""
        )
        yield (
            f'<figure><img loading="lazy" width="{WIDTH}" height="{HEIGHT}" alt="{row["kind"]} trail" '
            f'src="data:image/jpeg;base64,{picture}"><figcaption><b class="{row["kind"]}">{row["kind"]}</b> '
            f"{light}{row['length']:.0f} px</figcaption></figure>"
        )
    if (more := len(rows) - len(record.get("cutouts", []))) > 0:
        yield f"<p>and {more} fainter</p>"
    yield "</div></section>"


def _chart(frames: list[tuple[str, Counter]]) -> str:
    """Trails in each stretch of time or, if few frames have one, of the files' order."""
    timed = []
    for time, kinds in frames:
        with contextlib.suppress(ValueError):
            timed.append((datetime.fromisoformat(time).replace(tzinfo=None), kinds))
    if len(frames) < 2:
        return ""
    if 2 * len(timed) > len(frames) and (start := min(one[0] for one in timed)) < (
        stop := max(one[0] for one in timed)
    ):
        title, ends = "Trails over time", [f"{time:%Y-%m-%d %H:%M}" for time in (start, stop)]
        places = [((time - start) / (stop - start), kinds) for time, kinds in timed]
    else:
        title, ends = "Trails through the files", ["first", "last"]
        places = [(i / (len(frames) - 1), kinds) for i, (_, kinds) in enumerate(frames)]
    bars: list[Counter] = [Counter() for _ in range(min(_BARS, len(places)))]
    for place, kinds in places:
        bars[min(int(place * len(bars)), len(bars) - 1)].update(kinds)
    tallest, width = max(1, *(bar.total() for bar in bars)), _CHART_WIDTH / len(bars)
    shapes = []
    for i, bar in enumerate(bars):
        top = float(_CHART_HEIGHT)
        for kind in (kind for kind in (*KINDS, "unknown") if bar[kind]):
            top -= (height := bar[kind] / tallest * _CHART_HEIGHT)
            size = f'x="{i * width + 1:.1f}" y="{top:.1f}" width="{width - 2:.1f}" height="{height:.1f}"'
            shapes.append(f'<rect class="{kind}" {size}><title>{bar[kind]} {kind}</title></rect>')
    legend = " ".join(f'<b class="{kind}">■ {kind}</b>' for kind in KINDS)
    return (
        f'<h2>{title}</h2><svg viewBox="0 0 {_CHART_WIDTH} {_CHART_HEIGHT}" role="img" aria-label="{title}">'
        f"{''.join(shapes)}</svg>"
        f'<p class="axis"><span>{ends[0]}</span>'
        f"<span>{legend} · tallest bar: {tallest}</span><span>{ends[1]}</span></p>"
    )


def is_report(path: Path) -> bool:
    return has_title(path, _TITLE)
