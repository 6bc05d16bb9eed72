"""Simulated skies, trails and the things that look like trails."""

from trailmask.simulate._augment import augmented_scene
from trailmask.simulate._frames import add_trail, make_frame, make_series
from trailmask.simulate._scenes import simulated_scene
from trailmask.simulate._series import simulated_series

__all__ = ["add_trail", "augmented_scene", "make_frame", "make_series", "simulated_scene", "simulated_series"]
