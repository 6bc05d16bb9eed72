"""Detection on plain arrays. Nothing here knows of files, astropy containers or the command line."""

from trailmask.detect._candidates import CandidateSearch
from trailmask.detect._examiner import measure_line
from trailmask.detect._measure import measure_profile, pixel_noise, sample_candidate
from trailmask.detect._network import STRIDE, Network, model_files, network_input
from trailmask.detect._orientation import Orientation
from trailmask.detect._pipeline import detect
from trailmask.detect._refine import line_snr
from trailmask.detect._track import MIN_FWHM, Candidate
from trailmask.detect._verifier import Verifier
from trailmask.detect._views import ACROSS, ALONG, CHANNELS, NUMBERS, VIEWS, Viewer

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
    "line_snr",
    "measure_line",
    "measure_profile",
    "model_files",
    "network_input",
    "pixel_noise",
    "sample_candidate",
]
