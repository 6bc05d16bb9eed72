"""The steps of detection, in order."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trailmask.core import Trail
from trailmask.detect._bad_pixels import fill_bad_pixels, has_scattered_bad_pixels, runs_beside_masked_line
from trailmask.detect._duplicates import adds_light, drop_parts, join_pieces, lies_under
from trailmask.detect._limit import estimate_limit
from trailmask.detect._model import Model
from trailmask.detect.classify import ColourSampler, FrameContext, gather_evidence
from trailmask.detect.fit import Candidate
from trailmask.detect.measure import measure_trail
from trailmask.detect.propose import CandidateSearch, follow_seeds
from trailmask.imaging import MIN_SIDE, Pyramid, sample_line

_MAX_NOISE_RATIO = 2.0  # of the noise measured along a trail to the frame's, before it hides its neighbours
_MIN_BLINDING_PEAK = 100  # sigma
_MIN_DENSE_COUNT = 60  # among this many trails, some run too close together to be told apart at once


class Detection(NamedTuple):
    trails: list[Trail]  # strongest first
    limit: float
    empty_seeds: list[np.ndarray]


def detect(
    grey: np.ndarray,
    model: Model,
    pool: Executor,
    *,
    colour: ColourSampler | None = None,
    seeds: list[np.ndarray] | None = None,
) -> Detection:
    """Find the trails in a frame.

    Parameters
    ----------
    grey : `~numpy.ndarray`
        A 2-D float32 frame, with NaN for bad pixels.
    model : `Model`
    pool : `concurrent.futures.Executor`
        Threads to work in.
    colour : callable, optional
        Gives the red, green and blue at (..., 2) positions in `grey`, as (3, ...).
    seeds : list of `~numpy.ndarray`, optional
        (N, 2) lines to search along, beside the blind search.
    """
    seeds = seeds or []
    pyramid = prepare_frame(grey)
    if pyramid is None:
        return Detection([], np.nan, seeds)
    seeded = follow_seeds(seeds, pyramid)
    empty_seeds = [line for line, candidate in zip(seeds, seeded) if candidate is None]
    trails = _search(pyramid, model, pool, colour, seeded=list(filter(None, seeded)), known=[])

    blinding = _find_blinding(trails, pyramid)
    unblinded = prepare_frame(_blank_out(pyramid, blinding)) if blinding else None
    if unblinded is not None:
        pyramid = unblinded
        second = _search(pyramid, model, pool, colour, seeded=[], known=blinding)
        trails = second + [trail for trail in trails if not lies_under(trail, second)]
    return Detection(sorted(trails, key=lambda trail: -trail.snr), estimate_limit(pyramid), empty_seeds)


def prepare_frame(grey: np.ndarray) -> Pyramid | None:
    """Make the pyramid in which a grey float32 frame is searched, or None if it is too small or blank."""
    if min(grey.shape) < MIN_SIDE:
        return None
    pyramid = Pyramid(grey)
    if has_scattered_bad_pixels(grey):
        pyramid = Pyramid(fill_bad_pixels(grey, is_bayer=pyramid.is_bayer))
    return pyramid if pyramid[2].snr_image.any() else None


def _search(
    pyramid: Pyramid,
    model: Model,
    pool: Executor,
    colour: ColourSampler | None,
    *,
    seeded: list[Candidate],
    known: list[Trail],
) -> list[Trail]:
    """Propose, classify and measure. Give the `known` trails together with the new ones."""
    context = FrameContext(pyramid, CandidateSearch(pyramid, model.segmenter, pool), colour)
    evidence = gather_evidence(context, model.verifier, pool, seeded=seeded)
    calibration = model.calibration

    def is_trail(candidate: Candidate) -> bool:
        is_likely = calibration.score(evidence[candidate]) >= calibration.threshold
        return is_likely and not runs_beside_masked_line(candidate, pyramid[1].pixels)

    # The user's word overrules the classifier's.
    accepted = [candidate for candidate in evidence if candidate in seeded or is_trail(candidate)]
    trails = known
    for candidate, longest_piece in join_pieces(accepted, pyramid).items():
        if not adds_light(candidate, trails, pyramid):
            continue
        kinds = calibration.name_kinds(evidence[longest_piece])
        trail = measure_trail(candidate, pyramid, kind=max(kinds, key=kinds.__getitem__))
        if trail is not None:
            trail = replace(trail, score=calibration.score(evidence[longest_piece]), probabilities=kinds)
            trails = [*drop_parts(trails, trail), trail]
    return trails


def _find_blinding(trails: list[Trail], pyramid: Pyramid) -> list[Trail]:
    """Find the trails that may hide others, so that the frame must be searched again without them."""
    if len(trails) >= _MIN_DENSE_COUNT:
        return trails
    # Bright trails that lie close together raise the sky and the noise that are measured between them.
    bright = [trail for trail in trails if _raises_noise(trail, pyramid)]
    return bright if len(bright) > 1 else []


def _raises_noise(trail: Trail, pyramid: Pyramid) -> bool:
    level = pyramid[2]
    quiet_noise = np.quantile(level.background_rms, 0.1)
    if not trail.surface_brightness > _MIN_BLINDING_PEAK * quiet_noise:
        return False
    return bool(np.median(level.rms_at(sample_line(trail.points))) > _MAX_NOISE_RATIO * quiet_noise)


def _blank_out(pyramid: Pyramid, trails: list[Trail]) -> np.ndarray:
    grey = pyramid[1].pixels.copy()
    for trail in trails:
        rows, columns, _ = trail.mask_pixels(margin=1.5)
        grey[rows, columns] = np.nan
    return grey
