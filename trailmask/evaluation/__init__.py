"""Folders of frames with known trails: reading them, and scoring the detector on them."""

from trailmask.evaluation._folder import labelled_frames, list_setups
from trailmask.evaluation._score import evaluate, format_scores, lies_on

__all__ = ["evaluate", "format_scores", "labelled_frames", "lies_on", "list_setups"]
