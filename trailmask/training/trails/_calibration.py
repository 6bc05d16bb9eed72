"""Fit the calibration: a logistic regression on the verifier's answers and a few named features."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from trailmask.core import KINDS, LabelledFrame
from trailmask.detect import CONSTANT, Calibration, evaluate_term, gather_evidence, load_model
from trailmask.training.trails._candidates import FALSE, draw_scene, label_candidate, start_search
from trailmask.training.trails._scenes import SceneSource, resize_frame
from trailmask.utils import thread_pool

# Few, since real frames are few. These are the features whose meaning differs most between the simulator
# and the sky, or that the verifier doesn't see.
_TRAIL_TERMS = [
    CONSTANT,
    "log_snr",
    "log_fwhm",
    "ends_at_edge",
    "drift_from_axis",
    "segmented_mean",
    "starless_snr",
    "bright_patches",
    "log_area",
    "rejected_parallel",
    "rejected_of_same_length",
]
# Too few real frames show these signatures to teach their weights, so the fit starts from these.
_SIGNATURE_WEIGHTS = {
    "star_arc": -1.0,
    "edge_on_galaxy": -9.0,
    "cosmic_ray": -5.0,
    "chance_stretch": -2.0,
    "crosses_star_field": 5.0,
}
_KIND_WEIGHTS = {
    "satellite": dict.fromkeys(["log_length", "brighter_end", "flashing", "has_colour"], 0.0),
    "meteor": {CONSTANT: 0.0},
    "aircraft": {CONSTANT: 0.0, "periodicity": 0.0, "periodicity * spikiness": 0.0, "lights_abreast": 5.0},
}
# This one takes the verifier nearly at its word.
UNCALIBRATED = Calibration(
    trail={"trail_logit": 1.0} | dict.fromkeys(_TRAIL_TERMS, 0.0) | _SIGNATURE_WEIGHTS,
    kinds={kind: {f"log_{kind}": 1.0} | _KIND_WEIGHTS[kind] for kind in KINDS},
    threshold=0.5,
)
_ZOOMS = (1.0, 0.5, 0.7, 1.4)  # at which real frames are searched, as if by other cameras
_MAX_ZOOMED_AREA = 4e6  # pixels; enlarging more takes long, and shows nothing new
_MAX_PER_FRAME = 6  # true or false candidates that count in full; more count as much as this many together
_SIMULATED_WEIGHT = 0.1  # of a simulated scene against a real frame


class Observation(NamedTuple):
    """The evidence on a candidate whose class is known."""

    evidence: dict[str, float]
    label: int
    weight: float
    setup: str | None  # None for a simulated scene


def observe_scenes(source: SceneSource, model: Path, seeds: list[list[int]]) -> list[Observation]:
    """Search one scene for each seed with the networks in the folder `model`."""
    scenes = (draw_scene(source, np.random.default_rng(seed)) for seed in seeds)
    return _observe(scenes, model, weight=_SIMULATED_WEIGHT, setup=None)


def observe_frame(model: Path, frame: LabelledFrame) -> list[Observation]:
    """Search a real frame at several scales with the networks in the folder `model`."""
    zooms = [zoom for zoom in _ZOOMS if zoom <= 1 or zoom**2 * frame.data.size < _MAX_ZOOMED_AREA]
    scenes = (resize_frame(frame, zoom) for zoom in zooms)
    return _observe(scenes, model, weight=1 / len(zooms), setup=frame.setup)


def fit_calibration(observations: Sequence[Observation], prior: Calibration, penalty: float) -> Calibration:
    """Fit the weights of the terms of `prior`.

    Parameters
    ----------
    observations : sequence of `Observation`
    prior : `~trailmask.detect.Calibration`
        The weights that hold where the observations say little.
    penalty : float
        The inverse variance of each weight about the prior.
    """
    is_trail = [int(observation.label != FALSE) for observation in observations]
    _, trail = _fit_softmax(observations, is_trail, [{}, prior.trail], penalty)
    named = [observation for observation in observations if observation.label in range(len(KINDS))]
    labels = [observation.label for observation in named]
    kinds = _fit_softmax(_balance_kinds(named), labels, [prior.kinds[kind] for kind in KINDS], penalty)
    return Calibration(trail, dict(zip(KINDS, kinds)), prior.threshold)


def _observe(
    scenes: Iterable[LabelledFrame], model: Path, *, weight: float, setup: str | None
) -> list[Observation]:
    segmenter, verifier, _ = load_model(model)
    observations = []
    with thread_pool(1) as pool:
        for scene in scenes:
            context = start_search(scene, segmenter, pool)
            if context is None:
                continue
            evidence = gather_evidence(context, verifier, pool)
            labels = [label_candidate(candidate, scene) for candidate in evidence]
            false_count = labels.count(FALSE)
            true_count = len(labels) - false_count - labels.count(None)
            for features, label in zip(evidence.values(), labels):
                if label is not None:
                    count = false_count if label == FALSE else true_count
                    fraction = min(1, _MAX_PER_FRAME / count)
                    observations.append(Observation(features, label, weight * fraction, setup))
    return observations


def _balance_kinds(observations: list[Observation]) -> list[Observation]:
    """Weigh the kinds equally among the real frames, whose mix says more of a collection than of the sky."""
    totals = np.ones(len(KINDS))
    for observation in observations:
        if observation.setup is not None:
            totals[observation.label] += observation.weight
    factors = totals.mean() / totals
    return [
        observation._replace(weight=observation.weight * factors[observation.label])
        if observation.setup is not None
        else observation
        for observation in observations
    ]


def _fit_softmax(
    observations: Sequence[Observation], labels: list[int], priors: list[dict[str, float]], penalty: float
) -> list[dict[str, float]]:
    """Fit each class's own terms by maximum posterior probability."""
    terms = [term for prior in priors for term in prior]
    if not observations:
        return priors
    values = np.array([[evaluate_term(term, row.evidence) for term in terms] for row in observations])
    owners = np.repeat(np.eye(len(priors)), [len(prior) for prior in priors], axis=0)  # (term, class)
    truth = np.eye(len(priors))[labels]
    importance = np.array([row.weight for row in observations])[:, None]
    start = np.array([weight for prior in priors for weight in prior.values()])

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = special.log_softmax((values * weights) @ owners, axis=1)
        shift = weights - start
        loss = -(importance * truth * log_probabilities).sum() + penalty / 2 * shift @ shift
        errors = importance * (np.exp(log_probabilities) - truth)
        return loss, (values * (errors @ owners.T)).sum(axis=0) + penalty * shift

    fitted = optimize.minimize(compute_loss, start, jac=True, method="L-BFGS-B").x.round(3)
    parts = np.split(fitted, np.cumsum([len(prior) for prior in priors])[:-1])
    return [dict(zip(prior, part.tolist())) for prior, part in zip(priors, parts)]
