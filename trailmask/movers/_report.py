"""One self-contained HTML page on searches for movers."""

from __future__ import annotations

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from PIL import Image

from trailmask.movers._efficiency import Efficiency
from trailmask.utils import write_page

_SHOWN = 129  # pixels
_INK = "#a4acb8"
_STAGES = {"search": "#5cc8ff", "vetting": "#ffd23f"}


class Night(Protocol):
    """What the report shows of one night's search."""

    @property
    def movers(self) -> Table: ...
    @property
    def rejected(self) -> Table: ...
    @property
    def implants(self) -> Table | None: ...
    @property
    def efficiency(self) -> dict[str, Efficiency | None]: ...
    @property
    def stamps(self) -> np.ndarray: ...


def write_report(searches: Sequence[Night], path: Path) -> None:
    figures = {
        "movers": sum(len(search.movers) for search in searches),
        "candidates rejected": sum(len(search.rejected) for search in searches),
        "frames": sum(search.movers.meta["frames"] for search in searches),
    }
    body = chain.from_iterable(map(_night, searches))
    write_page(path, "trailmask movers", {name: f"{count:,}" for name, count in figures.items()}, body)


def _night(search: Night) -> Iterator[str]:
    meta = search.movers.meta
    yield f"<h2>Movers{' at ' * bool(meta['epoch'])}{escape(meta['epoch'].replace('T', ' ')[:19])}</h2>"
    yield (
        f"<p>{meta['velocities']:,} velocities, a FWHM of {meta['fwhm']:.1f} pixels, and a least S/N of "
        f"{meta['least_snr']:.1f}. Beside each stamp its sub-stacks blink: a real mover stays put in all.</p>"
        "<section><div>"
    )
    for row, stamps in zip(search.movers, search.stamps):
        yield _mover(row, stamps)
    yield "</div></section>"
    if search.implants is not None:
        yield from _depth(search)


def _mover(row: Any, stamps: np.ndarray) -> str:
    top = np.arcsinh(max(float(stamps[0, 19:24, 19:24].max()), 12) / 4)
    shades = (np.arcsinh(stamps / 4) / top * 0.75 + 0.25).clip(0, 1)
    stamp, *parts = (Image.fromarray((shade[::-1] * 255).astype(np.uint8)) for shade in shades)
    parts = [part for part, values in zip(parts, stamps[1:]) if values.any()] or [stamp]
    still, blink = io.BytesIO(), io.BytesIO()
    stamp.save(still, "PNG")
    parts[0].save(blink, "GIF", save_all=True, append_images=parts[1:], duration=450, loop=0)
    pictures = "".join(
        f'<img class="pixels" width="{_SHOWN}" alt="{name}" src="{_address(data, kind)}">'
        for name, data, kind in [("stamp", still, "png"), ("sub-stacks", blink, "gif")]
    )
    units = {name: escape(str(row.columns[name].unit or "")) for name in ("vx", "flux")}
    lines = [
        f"<b>({row['x']:.1f}, {row['y']:.1f})</b> S/N {row['snr']:.1f} · score {row['score']:.2f}",
        f"({row['vx']:.3g}, {row['vy']:.3g}) {units['vx']} · {row['n_frames']} frames",
        f"{_rounded(row['flux'], 4)} ± {_rounded(row['flux_err'], 2)} {units['flux']}"
        + "".join(f' · <b class="aircraft">{flag}</b>' for flag in ("fast", "contaminated") if row[flag]),
    ]
    if "ra" in row.colnames:
        lines.append(f"RA {row['ra']:.5f}°, Dec {row['dec']:+.5f}°")
    return f"<figure class='mover'>{pictures}<figcaption>{'<br>'.join(lines)}</figcaption></figure>"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _depth(search: Night) -> Iterator[str]:
    assert search.implants is not None
    counted = search.implants[search.implants["counted"]]
    losses = Counter(str(stage) for stage in search.implants["lost_at"] if stage)
    yield "<h2>Efficiency</h2>"
    if curve := search.efficiency["vetting"]:
        unit = escape(str(search.movers["flux"].unit))
        flux = 10 ** (-0.4 * curve.limit)
        yield f"<p>Half of the movers are found at a flux of {_rounded(flux, 3)} {unit} in one frame.</p>"
    yield (
        f"<p>Of {len(search.implants)} implants, {len(counted)} could be found, and are the denominator. "
        f"Lost: {', '.join(f'{stage} {count}' for stage, count in losses.most_common()) or 'none'}.</p>"
    )
    if len(counted):
        yield f'<img alt="efficiency against magnitude" src="{_address(_chart(search, counted), "png")}">'


def _chart(search: Night, implants: Any) -> io.BytesIO:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    ax = figure.subplots()
    totals, edges = np.histogram(implants["magnitude"], 12)
    found = {"search": np.isfinite(implants["found_snr"]), "vetting": implants["lost_at"] == ""}
    for stage, colour in _STAGES.items():
        counts = np.histogram(implants["magnitude"][found[stage]], edges)[0][totals > 0]
        centres, total = (edges[1:] + edges[:-1])[totals > 0] / 2, totals[totals > 0]
        errors = np.sqrt((counts + 0.5) * (total - counts + 0.5) / (total + 1)) / total
        shares = counts / total
        errors = np.minimum(errors, [shares, 1 - shares])
        ax.errorbar(centres, shares, errors, fmt="o", color=colour, label=f"after the {stage}")
        if curve := search.efficiency[stage]:
            magnitudes = np.linspace(edges[0], edges[-1], 200)
            ax.plot(magnitudes, curve(magnitudes), color=colour)
    ax.set_xlabel("instrumental magnitude", color=_INK)
    ax.set_ylabel("share found", color=_INK)
    ax.tick_params(colors=_INK)
    ax.spines[:].set_color(_INK)
    ax.legend(frameon=False, labelcolor=_INK)
    figure.savefig(picture := io.BytesIO(), format="png", transparent=True)
    return picture


def _address(picture: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture.getvalue()).decode()}"
