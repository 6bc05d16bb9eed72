"""Run the detector's first steps on labelled scenes, and label what they propose."""

from __future__ import annotations

from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trailmask.core import KINDS, Label, LabelledFrame
from trailmask.detect import (
    FEATURE_COUNT,
    MAX_VIEW_VALUE,
    VIEWS_SHAPE,
    Candidate,
    CandidateSearch,
    FrameContext,
    Network,
    Orientation,
    extract_features,
    make_views,
    prepare_frame,
)
from trailmask.imaging import fraction_near, line_length
from trailmask.training.trails._scenes import SceneSource
from trailmask.utils import thread_pool

# The other classes are indices of KINDS.
FALSE = -1
UNNAMED = len(KINDS)
VIEW_SCALE = int(np.iinfo(np.int8).max / MAX_VIEW_VALUE)  # views are stored as int8
# The sides of scenes in pixels, and how often each is drawn. Only large ones hold the faintest trails.
_SIZES = {
    128: 0.04,
    192: 0.04,
    384: 0.14,
    512: 0.41,
    640: 0.14,
    768: 0.11,
    1024: 0.09,
    1400: 0.02,
    2048: 0.01,
}
_MAX_PER_CLASS = 6  # true or false candidates from one scene, so that no single scene teaches too much


class Examples(NamedTuple):
    """What the verifier learns from, with a row for each candidate."""

    views: np.ndarray
    features: np.ndarray
    classes: np.ndarray


def draw_scene(source: SceneSource, rng: np.random.Generator) -> LabelledFrame:
    """Draw a scene of a random size."""
    return source.draw(int(rng.choice(list(_SIZES), p=list(_SIZES.values()))), rng)


def start_search(
    scene: LabelledFrame, segmenter: Network, pool: Executor, *, unbinned: bool = True
) -> FrameContext | None:
    """Start to search a scene as detection does, but as it lies. Give None if it is blank."""
    pyramid = prepare_frame(scene.data)
    if pyramid is None:
        return None
    unturned = Orientation(pyramid.shape, flip_x=False, flip_y=False, transposed=False)
    colour = None if scene.colour is None else unturned.make_colour_sampler(scene.colour)
    return FrameContext(pyramid, CandidateSearch(pyramid, segmenter, pool, unbinned=unbinned), colour)


def collect_examples(source: SceneSource, segmenter_file: Path, seeds: list[list[int]]) -> Examples:
    """Collect the candidates of one scene for each seed."""
    segmenter = Network(segmenter_file)
    views, features, classes = [], [], []
    with thread_pool(1) as pool:
        for seed in seeds:
            rng = np.random.default_rng(seed)
            scene = draw_scene(source, rng)
            # Large frames are never searched unbinned, so some of the scenes aren't either.
            context = start_search(scene, segmenter, pool, unbinned=bool(rng.random() < 0.6))
            if context is None:
                continue
            for candidate, label in _choose_candidates(context.search.finish(), scene, rng):
                views.append(np.rint(make_views(candidate, context) * VIEW_SCALE).astype(np.int8))
                features.append([*extract_features(candidate, context).values()])
                classes.append(label)
    return Examples(
        np.array(views, np.int8).reshape(-1, *VIEWS_SHAPE),
        np.array(features, np.float32).reshape(-1, FEATURE_COUNT),
        np.array(classes, np.int64),
    )


def label_candidate(candidate: Candidate, scene: LabelledFrame) -> int | None:
    """Give a candidate's class, or None if it is neither clearly a trail nor clearly none."""

    def fraction_on(label: Label) -> float:
        return fraction_near(candidate.points, label.points, label.width / 2 + 2 + candidate.factor / 2)

    for label in scene.trails:
        if fraction_on(label) > 0.7 and candidate.fwhm < 3 * label.width + 2 * candidate.factor:
            # A small part of a trail doesn't show its kind.
            is_whole = candidate.length > 0.6 * line_length(label.points)
            return KINDS.index(label.kind) if label.kind in KINDS and is_whole else UNNAMED
    if all(fraction_on(label) < 0.4 for label in scene.trails + scene.ignore):
        return FALSE
    return None


def _choose_candidates(
    candidates: list[Candidate], scene: LabelledFrame, rng: np.random.Generator
) -> list[tuple[Candidate, int]]:
    true, false = [], []
    for index in rng.permutation(len(candidates)):
        label = label_candidate(candidates[index], scene)
        if label == FALSE:
            false.append((candidates[index], label))
        elif label is not None:
            true.append((candidates[index], label))
    return true[:_MAX_PER_CLASS] + false[:_MAX_PER_CLASS]
