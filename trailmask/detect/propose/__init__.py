"""Propose every line in a frame that might be a trail."""

from trailmask.detect.propose._search import CandidateSearch
from trailmask.detect.propose._seeded import follow_seeds
from trailmask.detect.propose._segmenter import STRIDE, Network, scale_input

__all__ = ["STRIDE", "CandidateSearch", "Network", "follow_seeds", "scale_input"]
