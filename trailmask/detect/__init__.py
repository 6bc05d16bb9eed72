"""Detection on plain arrays. Nothing here knows of files, astropy containers or the command line.

Each layer imports only from those after it: ``_pipeline``, ``classify``, ``propose`` and ``measure``,
``fit``.
"""

from trailmask.detect._model import model_files
from trailmask.detect._orientation import Orientation
from trailmask.detect._pipeline import detect
from trailmask.detect.classify import ACROSS, ALONG, CHANNELS, NUMBERS, VIEWS, Verifier, Viewer
from trailmask.detect.fit import MIN_FWHM, Candidate, measure_snr
from trailmask.detect.measure import measure_line, measure_peak_snr
from trailmask.detect.propose import STRIDE, CandidateSearch, Network, scale_input

__all__ = [
    "ACROSS",
    "ALONG",
    "CHANNELS",
    "MIN_FWHM",
    "NUMBERS",
    "STRIDE",
    "VIEWS",
    "Candidate",
    "CandidateSearch",
    "Network",
    "Orientation",
    "Verifier",
    "Viewer",
    "detect",
    "measure_line",
    "measure_peak_snr",
    "measure_snr",
    "model_files",
    "scale_input",
]
