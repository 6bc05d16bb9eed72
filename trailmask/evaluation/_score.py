"""Score the detector against labels."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from astropy.table import Table

from trailmask.core import Label, LabelledFrame, Trail, Trails
from trailmask.detect import Candidate, measure_profile, pixel_noise, sample_candidate
from trailmask.imaging import Pyramid, fraction_near, line_length, resample_line
from trailmask.masking import find_trails

COVERED = 0.75  # a trail is found when the mask holds this share of its centre line
ON_LABEL = 0.5  # a report is real when this share of its centre line lies on labels
_SLACK = 5.0  # pixels by which a drawn line may miss its trail
_BRIGHTNESS = {2: "peak under 2 sigma", 10: "peak 2 to 10 sigma", np.inf: "peak over 10 sigma"}


def evaluate(frames: Iterable[LabelledFrame], model: str | os.PathLike | None, threads: int | None) -> Table:
    """Recall, precision and pixel IoU: in all, by brightness and by setup."""
    groups: dict[str, Counter] = defaultdict(
        Counter, {name: Counter() for name in ["all", *_BRIGHTNESS.values()]}
    )
    for frame in frames:
        trails = find_trails(frame.data, model=model, threads=threads)
        for brightness, counts in _outcomes(frame, trails):
            for group in ("all", brightness, f"setup {frame.setup}"):
                groups[group].update(counts)
        groups[f"setup {frame.setup}"].update(trails=0)

    def share(part: float, whole: float) -> float:
        return part / whole if whole else np.nan

    rows = [
        {
            "group": name,
            "trails": counts["trails"],
            "false": counts["false"],
            "recall": share(counts["found"], counts["trails"]),
            "precision": share(counts["reported"], counts["reported"] + counts["false"]),
            "iou": share(counts["overlap"], counts["trails"]),
        }
        for name, counts in groups.items()
    ]
    table = Table(rows)
    for name in ("recall", "precision", "iou"):
        table[name].format = ".3f"
    return table


def _outcomes(frame: LabelledFrame, trails: Trails) -> list[tuple[str, dict]]:
    """The brightness class and the counts of each label and each false report."""
    pyramid, mask = Pyramid(frame.data), trails.to_mask()
    outcomes = []
    for label in frame.trails:
        pieces = Trails(
            [trail for trail in trails if lies_on(trail, [label]) or _holds(trail, label)], trails.shape
        )
        x, y = np.rint(resample_line(label.points, 1)).clip(0, np.array(mask.shape[::-1]) - 1).astype(int).T
        truth, ours = Trail(label.points, np.array(label.width), trails.shape).to_mask(), pieces.to_mask()
        counts = {
            "trails": 1,
            "reported": int(bool(pieces)),
            "found": int(bool(pieces) and mask[y, x].mean() >= COVERED),
            "overlap": (truth & ours).sum() / max(1, (truth | ours).sum()),
        }
        outcomes.append((_brightness(label.points, label.width / 2.5, pyramid), counts))
    for trail in trails:
        if not lies_on(trail, frame.trails + frame.ignore):
            outcomes.append((_brightness(trail.points, trail.fwhm, pyramid), {"false": 1}))
    return outcomes


def lies_on(trail: Trail, labels: list[Label]) -> bool:
    return (
        sum(fraction_near(trail.points, label.points, label.width / 2 + _SLACK) for label in labels)
        >= ON_LABEL
    )


def _holds(trail: Trail, label: Label) -> bool:
    return (
        fraction_near(label.points, trail.points, trail.width / 2 + _SLACK) >= COVERED
        and line_length(label.points) > 0.2 * trail.length
    )


def _brightness(points: np.ndarray, fwhm: float, pyramid: Pyramid) -> str:
    track = Candidate(points, max(fwhm, 2.0), 1)
    profile = measure_profile(track, pyramid, sample_candidate(track, pyramid))
    peak = profile.peak / pixel_noise(track, pyramid) if profile else 0
    return next(name for limit, name in _BRIGHTNESS.items() if peak < limit)
