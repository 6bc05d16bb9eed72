"""Detection on plain arrays. Nothing here knows of files, astropy containers or the command line.

Each layer imports only from those after it: the modules here, ``classify``, ``propose`` and ``measure``,
``fit``.
"""

from trailmask.detect._model import Model, ModelFiles, load_model, model_files
from trailmask.detect._orientation import Orientation
from trailmask.detect._pipeline import detect, prepare_frame
from trailmask.detect.classify import (
    CONSTANT,
    FEATURE_COUNT,
    FIRST_FEATURES,
    MAX_VIEW_VALUE,
    VIEWS_SHAPE,
    Calibration,
    FrameContext,
    Verifier,
    evaluate_term,
    extract_features,
    gather_evidence,
    make_views,
    weigh_kinds_by_speed,
)
from trailmask.detect.fit import MIN_FWHM, Candidate, measure_snr
from trailmask.detect.measure import measure_line, measure_peak_snr
from trailmask.detect.propose import STRIDE, CandidateSearch, Network, scale_input

__all__ = [
    "CONSTANT",
    "FEATURE_COUNT",
    "FIRST_FEATURES",
    "MAX_VIEW_VALUE",
    "MIN_FWHM",
    "STRIDE",
    "VIEWS_SHAPE",
    "Calibration",
    "Candidate",
    "CandidateSearch",
    "FrameContext",
    "Model",
    "ModelFiles",
    "Network",
    "Orientation",
    "Verifier",
    "detect",
    "evaluate_term",
    "extract_features",
    "gather_evidence",
    "load_model",
    "make_views",
    "measure_line",
    "measure_peak_snr",
    "measure_snr",
    "model_files",
    "prepare_frame",
    "scale_input",
    "weigh_kinds_by_speed",
]
