"""Decide which candidates are trails, and what made each."""

from trailmask.detect.classify._calibration import CONSTANT, Calibration, evaluate_term
from trailmask.detect.classify._context import ColourSampler, FrameContext
from trailmask.detect.classify._evidence import gather_evidence
from trailmask.detect.classify._features import FEATURE_COUNT, FIRST_FEATURES, extract_features
from trailmask.detect.classify._speed import weigh_kinds_by_speed
from trailmask.detect.classify._verifier import Verifier
from trailmask.detect.classify._views import MAX_VIEW_VALUE, VIEWS_SHAPE, make_views

__all__ = [
    "CONSTANT",
    "FEATURE_COUNT",
    "FIRST_FEATURES",
    "MAX_VIEW_VALUE",
    "VIEWS_SHAPE",
    "Calibration",
    "ColourSampler",
    "FrameContext",
    "Verifier",
    "evaluate_term",
    "extract_features",
    "gather_evidence",
    "make_views",
    "weigh_kinds_by_speed",
]
