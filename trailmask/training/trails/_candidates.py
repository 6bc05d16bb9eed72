"""Run the detector's first steps on training scenes, and label what they propose."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trailmask.core import KINDS, Label, LabelledFrame
from trailmask.detect import Candidate, CandidateSearch, Network, Viewer
from trailmask.imaging import Pyramid, fraction_near, line_length
from trailmask.training.trails._scenes import SceneSource
from trailmask.utils import thread_pool

FALSE, UNNAMED = -1, len(KINDS)  # the other classes are indices of KINDS
VIEW_SCALE = 16  # views are stored as int8
_SIZES = {
    128: 5,
    192: 5,
    384: 14,
    512: 40,
    640: 13,
    768: 11,
    1024: 9,
    1400: 2,
    2048: 1,
}  # and their percentages
_MAX_FALSE = 6  # from one scene, so that no single scene teaches too much


class Examples(NamedTuple):
    views: np.ndarray
    numbers: np.ndarray
    classes: np.ndarray


def collect_examples(source: SceneSource, segmenter: Path, scenes: int, seed: int | list[int]) -> Examples:
    network, rng = Network(segmenter), np.random.default_rng(seed)
    rows = []
    with thread_pool(1) as pool:
        for _ in range(scenes):
            scene = source.draw(int(rng.choice(list(_SIZES), p=np.divide(list(_SIZES.values()), 100))), rng)
            pyramid = Pyramid(scene.data)
            # Large frames are never searched unbinned, so half of the scenes aren't either.
            candidates = CandidateSearch(pyramid, network, pool, unbinned=bool(rng.random() < 0.5))
            candidates.finish()
            viewer, false = Viewer(pyramid, candidates), 0
            for index in rng.permutation(len(candidates.candidates)):
                label = classify(track := candidates.candidates[index], scene)
                false += label == FALSE
                if label is not None and (label != FALSE or false <= _MAX_FALSE):
                    views, numbers = viewer.describe(track)
                    rows.append((np.rint(views * VIEW_SCALE).astype(np.int8), numbers, label))
    return Examples(*map(np.array, zip(*rows)))


def classify(track: Candidate, scene: LabelledFrame) -> int | None:
    """A candidate's class, or None if it is neither clearly a trail nor clearly none."""

    def fraction_on(label: Label) -> float:
        return fraction_near(track.points, label.points, label.width / 2 + 2 + track.factor / 2)

    for label in scene.trails:
        if fraction_on(label) > 0.7 and track.fwhm < 3 * label.width + 2 * track.factor:
            whole = track.length > 0.6 * line_length(label.points)
            return KINDS.index(label.kind) if label.kind in KINDS and whole else UNNAMED
    return FALSE if all(fraction_on(label) < 0.4 for label in scene.trails + scene.ignore) else None
