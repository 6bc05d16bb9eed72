"""The sections of the HTML report on a search for movers."""

from __future__ import annotations

import base64
import io
from collections import Counter
from collections.abc import Iterator
from html import escape

import numpy as np
from astropy import units as u
from astropy.table import Row, Table
from matplotlib.figure import Figure
from PIL import Image

from trailmask.movers.measure import Efficiency
from trailmask.movers.search import STAMP_SIZE

_DISPLAY_WIDTH = 3 * STAMP_SIZE  # screen pixels
_CORE = slice(STAMP_SIZE // 2 - 2, STAMP_SIZE // 2 + 3)  # where a stamp's peak is sought
_ASINH_SOFTENING = 4  # S/N
_MIN_WHITE = 12  # S/N; a faint mover's noise is not stretched to white
_SKY_GREY = 0.25
_BLINK_DURATION = 450  # milliseconds
_MAGNITUDE_BINS = 12
_TEXT_COLOUR = "#a4acb8"
_STAGE_COLOURS = {"search": "#5cc8ff", "vetting": "#ffd23f"}


def render_movers(movers: Table, stamps: np.ndarray) -> Iterator[str]:
    """Yield the HTML for one night's movers. The arguments are the fields of a `MoverSearch`."""
    meta = movers.meta
    epoch = escape(meta["epoch"].replace("T", " ").partition(".")[0])
    yield f"<h2>Movers at {epoch}</h2>" if epoch else "<h2>Movers</h2>"
    yield (
        f"<p>{meta['velocities']:,} velocities, a FWHM of {meta['fwhm']:.1f} pixels, and a S/N threshold of "
        f"{meta['least_snr']:.1f}. Beside each stamp its sub-stacks blink: a real mover stays put in all.</p>"
        "<section><div>"
    )
    for row, row_stamps in zip(movers, stamps):
        images = _render_stamps(row_stamps)
        yield f"<figure class='mover'>{images}<figcaption>{_render_caption(row)}</figcaption></figure>"
    yield "</div></section>"


def render_efficiency(implants: Table, efficiency: dict[str, Efficiency | None]) -> Iterator[str]:
    """Yield the HTML for one night's depth. The arguments are the fields of a `MoverSearch`."""
    yield "<h2>Efficiency</h2>"
    if curve := efficiency["vetting"]:
        flux = _format_rounded(10 ** (-0.4 * curve.limit), digits=3)
        unit = _format_unit(implants["flux"].unit)
        yield f"<p>Half of the movers are found at a flux of {flux} {unit} in one frame.</p>"
    counted = implants[implants["counted"]]
    losses = Counter(str(stage) for stage in implants["lost_at"] if stage)
    lost = ", ".join(f"{stage} {count}" for stage, count in losses.most_common())
    yield (
        f"<p>Of {len(implants)} implants, {len(counted)} could be found, and are the denominator. "
        f"Lost: {lost or 'none'}.</p>"
    )
    if len(counted):
        chart = _to_data_url(_plot_efficiency(counted, efficiency), "png")
        yield f'<img alt="efficiency against magnitude" src="{chart}">'


def _render_stamps(stamps: np.ndarray) -> str:
    """The whole stack as a still, and its sub-stacks as an animation."""
    white = max(float(stamps[0, _CORE, _CORE].max()), _MIN_WHITE)
    stretched = np.arcsinh(stamps / _ASINH_SOFTENING) / np.arcsinh(white / _ASINH_SOFTENING)
    shades = (stretched * (1 - _SKY_GREY) + _SKY_GREY).clip(0, 1)
    stack, *substacks = (Image.fromarray((np.flipud(shade) * 255).astype(np.uint8)) for shade in shades)
    substacks = [image for image, stamp in zip(substacks, stamps[1:]) if stamp.any()] or [stack]

    still = io.BytesIO()
    stack.save(still, "PNG")
    blink = io.BytesIO()
    substacks[0].save(
        blink, "GIF", save_all=True, append_images=substacks[1:], duration=_BLINK_DURATION, loop=0
    )
    urls = {"stamp": _to_data_url(still, "png"), "sub-stacks": _to_data_url(blink, "gif")}
    return "".join(
        f'<img class="pixels" width="{_DISPLAY_WIDTH}" alt="{name}" src="{url}">'
        for name, url in urls.items()
    )


def _render_caption(row: Row) -> str:
    flux = _format_rounded(row["flux"], digits=4)
    flux_error = _format_rounded(row["flux_err"], digits=2)
    rate_unit = _format_unit(row.columns["vx"].unit)
    flags = "".join(f' · <b class="aircraft">{flag}</b>' for flag in ("fast", "contaminated") if row[flag])
    lines = [
        f"<b>({row['x']:.1f}, {row['y']:.1f})</b> S/N {row['snr']:.1f} · score {row['score']:.2f}",
        f"({row['vx']:.3g}, {row['vy']:.3g}) {rate_unit} · {row['n_frames']} frames",
        f"{flux} ± {flux_error} {_format_unit(row.columns['flux'].unit)}{flags}",
    ]
    if "ra" in row.colnames:
        lines.append(f"RA {row['ra']:.5f}°, Dec {row['dec']:+.5f}°")
    return "<br>".join(lines)


def _plot_efficiency(implants: Table, efficiency: dict[str, Efficiency | None]) -> io.BytesIO:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    ax = figure.subplots()
    all_totals, edges = np.histogram(implants["magnitude"], bins=_MAGNITUDE_BINS)
    occupied = all_totals > 0
    totals = all_totals[occupied]
    centres = (edges[1:] + edges[:-1])[occupied] / 2
    recovered = {"search": np.isfinite(implants["found_snr"]), "vetting": implants["lost_at"] == ""}
    for stage, colour in _STAGE_COLOURS.items():
        counts = np.histogram(implants["magnitude"][recovered[stage]], bins=edges)[0][occupied]
        fractions = counts / totals
        # Binomial errors, with half a count added to each outcome so that a full bin has one too.
        errors = np.sqrt((counts + 0.5) * (totals - counts + 0.5) / (totals + 1)) / totals
        errors = np.minimum(errors, [fractions, 1 - fractions])
        ax.errorbar(centres, fractions, yerr=errors, fmt="o", color=colour, label=f"after the {stage}")
        if curve := efficiency[stage]:
            magnitudes = np.linspace(edges[0], edges[-1], num=200)
            ax.plot(magnitudes, curve(magnitudes), color=colour)
    ax.set_xlabel("instrumental magnitude", color=_TEXT_COLOUR)
    ax.set_ylabel("fraction found", color=_TEXT_COLOUR)
    ax.tick_params(colors=_TEXT_COLOUR)
    ax.spines[:].set_color(_TEXT_COLOUR)
    ax.legend(frameon=False, labelcolor=_TEXT_COLOUR)
    png = io.BytesIO()
    figure.savefig(png, format="png", transparent=True)
    return png


def _format_rounded(value: float, *, digits: int) -> str:
    """To significant digits, without an exponent."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.10g}"


def _format_unit(unit: u.UnitBase | None) -> str:
    return escape(str(unit or ""))


def _to_data_url(image: io.BytesIO, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(image.getvalue()).decode()}"
