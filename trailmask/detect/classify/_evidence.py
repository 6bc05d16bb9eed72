"""Gather all that the calibration weighs: features, the verifier's answers, and the other candidates."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor, Future

import numpy as np
from scipy import special

from trailmask.detect.classify._context import FrameContext
from trailmask.detect.classify._features import STRONG_SNR, extract_features
from trailmask.detect.classify._signatures import combine_features
from trailmask.detect.classify._verifier import Verifier
from trailmask.detect.classify._views import make_views
from trailmask.detect.fit import Candidate
from trailmask.imaging import gaussian

_LENGTH_TOLERANCE = 1.4  # the FWHM, in the logarithm of length, of what counts as a similar candidate
_ANGLE_TOLERANCE = np.radians(14)  # and in direction


def gather_evidence(
    context: FrameContext, verifier: Verifier, pool: Executor, *, seeded: Iterable[Candidate] = ()
) -> dict[Candidate, dict[str, float]]:
    """Finish a frame's search, and give the named evidence on each candidate, strongest first.

    Parameters
    ----------
    context : `FrameContext`
    verifier : `Verifier`
    pool : `concurrent.futures.Executor`
        Runs the verifier, which doesn't hold Python's lock, while the next candidate is measured.
    seeded : iterable of `Candidate`, optional
        Candidates beside those of the search.
    """
    pending: dict[Candidate, Future[dict[str, float]]] = {}

    def judge(views: np.ndarray, features: dict[str, float]) -> dict[str, float]:
        return features | verifier.judge(views, features) | combine_features(features)

    def submit(candidate: Candidate) -> None:
        if candidate not in pending:
            features = extract_features(candidate, context)
            pending[candidate] = pool.submit(judge, make_views(candidate, context), features)

    strong = [candidate for candidate in context.search.candidates if candidate.snr > STRONG_SNR]
    finished = pool.submit(context.search.finish)
    for candidate in strong:
        submit(candidate)
    candidates = sorted([*finished.result(), *seeded], key=lambda candidate: -candidate.snr)
    for candidate in candidates:
        submit(candidate)

    evidence = [pending[candidate].result() for candidate in candidates]
    rejection = special.expit([-features["trail_logit"] for features in evidence])
    # A large frame has more lookalikes for each trail. The scenes that train the verifier are all small.
    frame = {"log_area": float(np.log(np.prod(context.pyramid.shape) / 1e6)) / 2}
    return {
        candidate: features | crowd | frame
        for candidate, features, crowd in zip(candidates, evidence, _describe_crowd(candidates, rejection))
    }


def _describe_crowd(candidates: list[Candidate], rejection: np.ndarray) -> list[dict[str, float]]:
    """Count the other candidates that the verifier turns down. Lookalikes seldom come alone."""
    ends = np.array([candidate.points[[0, -1]] for candidate in candidates]).reshape(-1, 2, 2)
    chords = ends[:, 1] - ends[:, 0]
    middles = ends.mean(axis=1)
    log_lengths = np.log([candidate.length for candidate in candidates])
    angles = np.arctan2(chords[:, 1], chords[:, 0])
    crowds = []
    for i, candidate in enumerate(candidates):
        distances = np.hypot(*(middles - middles[i]).T)
        # The same line may have been proposed twice.
        others = rejection * (distances > min(candidate.length / 4, 3 * candidate.fwhm + 10))
        same_length = gaussian(log_lengths - log_lengths[i], fwhm=_LENGTH_TOLERANCE)
        same_angle = gaussian(np.sin(angles - angles[i]), fwhm=_ANGLE_TOLERANCE)
        crowds.append(
            {
                "rejected_parallel": float(np.log1p(others @ (same_length * same_angle))),
                "rejected_of_same_length": float(np.log1p(others @ same_length)),
            }
        )
    return crowds
