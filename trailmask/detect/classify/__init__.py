"""Decide which candidates are trails, and what made each."""

from trailmask.detect.classify._selection import (
    accepted,
    adds_something,
    has_a_chance,
    looks_false_once_measured,
    without_parts,
)
from trailmask.detect.classify._verifier import Verifier
from trailmask.detect.classify._views import ACROSS, ALONG, CHANNELS, NUMBERS, VIEWS, Viewer

__all__ = [
    "ACROSS",
    "ALONG",
    "CHANNELS",
    "NUMBERS",
    "VIEWS",
    "Verifier",
    "Viewer",
    "accepted",
    "adds_something",
    "has_a_chance",
    "looks_false_once_measured",
    "without_parts",
]
