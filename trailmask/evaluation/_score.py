"""Score the detector against labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from astropy.table import Table

from trailmask.core import KINDS, Label, LabelledFrame, Trail, Trails
from trailmask.detect import measure_peak_snr
from trailmask.imaging import Pyramid, fraction_near, line_length, resample_line
from trailmask.masking import TrailFinder

_MIN_COVERED = 0.75  # a trail is found when the mask holds this fraction of its centre line
_MIN_ON_LABEL = 0.5  # a report is real when this fraction of its centre line lies on labels
_TOLERANCE = 5.0  # pixels by which a drawn line may miss its trail
_WIDTH_OVER_FWHM = 2.5  # of a usual mask
_BRIGHTNESS_GROUPS = {2: "peak under 2 sigma", 10: "peak 2 to 10 sigma", np.inf: "peak over 10 sigma"}
_LENGTH_GROUPS = {100: "under 100 pixels", np.inf: "from 100 pixels up"}


@dataclass
class _Tally:
    """The outcomes in one row of the table."""

    found: list[bool] = field(default_factory=list)  # for each label
    iou: list[float] = field(default_factory=list)  # for each label
    real: list[bool] = field(default_factory=list)  # for each report
    named: list[bool] = field(default_factory=list)  # for each found label of known kind
    untouched: list[bool] = field(default_factory=list)  # for each frame with no trail

    def extend(self, other: _Tally) -> None:
        for name, outcomes in vars(other).items():
            getattr(self, name).extend(outcomes)


def evaluate(frames: Iterable[LabelledFrame], finder: TrailFinder) -> Table:
    """Search labelled frames, and score what is found.

    Parameters
    ----------
    frames : iterable of `~trailmask.core.LabelledFrame`
    finder : `~trailmask.masking.TrailFinder`

    Returns
    -------
    `~astropy.table.Table`
        A row for all frames, and for each brightness, length, kind and setup. ``trails`` counts the labels
        and ``false`` the false reports. ``recall``, ``precision``, ``iou``, ``kinds`` (found trails that were
        named rightly) and ``untouched`` (frames with no trail and no report) are fractions, or NaN.
    """
    names = ["all", *_BRIGHTNESS_GROUPS.values(), *_LENGTH_GROUPS.values(), *KINDS]
    tallies = defaultdict(_Tally, {name: _Tally() for name in names})
    for frame in frames:
        trails = finder.find(frame.data if frame.colour is None else frame.colour)
        for groups, outcome in _score_frame(frame, trails):
            for group in ["all", *groups, f"setup {frame.setup}"]:
                tallies[group].extend(outcome)

    table = Table([_summarise(name, tally) for name, tally in tallies.items()])
    for column in ("recall", "precision", "iou", "kinds", "untouched"):
        table[column].format = ".3f"
    return table


def format_scores(table: Table) -> str:
    """Lay out the whole of a table from `evaluate` as text."""
    alignments = ["<"] + [">"] * (len(table.colnames) - 1)
    return "\n".join(table.pformat(max_lines=-1, max_width=-1, align=alignments))


def lies_on(trail: Trail, labels: list[Label]) -> bool:
    """Tell whether enough of a reported trail lies on labels for it to be real."""
    fractions = [fraction_near(trail.points, label.points, label.width / 2 + _TOLERANCE) for label in labels]
    return sum(fractions) >= _MIN_ON_LABEL


def _score_frame(frame: LabelledFrame, trails: Trails) -> list[tuple[list[str], _Tally]]:
    """List the groups and the outcome of each label and each false report, and of a clean frame."""
    pyramid = Pyramid(frame.data)
    mask = trails.to_mask()
    outcomes = []
    for label in frame.trails:
        groups = _find_groups(label.points, label.width / _WIDTH_OVER_FWHM, label.kind, pyramid)
        outcomes.append((groups, _score_label(label, trails, mask)))
    false = [trail for trail in trails if not lies_on(trail, frame.trails + frame.ignore)]
    for trail in false:
        outcomes.append((_find_groups(trail.points, trail.fwhm, trail.kind, pyramid), _Tally(real=[False])))
    if not frame.trails:
        outcomes.append(([], _Tally(untouched=[not false])))
    return outcomes


def _score_label(label: Label, trails: Trails, mask: np.ndarray) -> _Tally:
    pieces = [trail for trail in trails if lies_on(trail, [label]) or _contains(trail, label)]
    if not pieces:
        return _Tally(found=[False], iou=[0.0])
    last_pixel = np.array(mask.shape[::-1]) - 1
    x, y = np.rint(resample_line(label.points, step=1)).clip(0, last_pixel).astype(int).T
    found = bool(mask[y, x].mean() >= _MIN_COVERED)
    true_mask = Trail(label.points, np.array(label.width), trails.shape).to_mask()
    found_mask = Trails(pieces, trails.shape).to_mask()
    iou = (true_mask & found_mask).sum() / max(1, (true_mask | found_mask).sum())
    outcome = _Tally(found=[found], iou=[iou], real=[True])
    if found and label.kind in KINDS:
        outcome.named.append(max(pieces, key=lambda trail: trail.length).kind == label.kind)
    return outcome


def _contains(trail: Trail, label: Label) -> bool:
    """Tell whether a trail holds a label that was drawn on only a part of it."""
    covered = fraction_near(label.points, trail.points, trail.width / 2 + _TOLERANCE)
    return covered >= _MIN_COVERED and line_length(label.points) > 0.2 * trail.length


def _find_groups(points: np.ndarray, fwhm: float, kind: str | None, pyramid: Pyramid) -> list[str]:
    peak = measure_peak_snr(points, fwhm, pyramid)
    groups = [
        next(name for limit, name in _BRIGHTNESS_GROUPS.items() if peak < limit),
        next(name for limit, name in _LENGTH_GROUPS.items() if line_length(points) < limit),
    ]
    if kind in KINDS:
        groups.append(kind)
    return groups


def _summarise(name: str, tally: _Tally) -> dict[str, str | float]:
    return {
        "group": name,
        "trails": len(tally.found),
        "false": tally.real.count(False),
        "recall": _mean(tally.found),
        "precision": _mean(tally.real),
        "iou": _mean(tally.iou),
        "kinds": _mean(tally.named),
        "untouched": _mean(tally.untouched),
    }


def _mean(values: list) -> float:
    return float(np.mean(values)) if values else np.nan
