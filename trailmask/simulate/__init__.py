"""Simulated skies, trails and the things that look like trails.

`make_frame`, `add_trail` and `make_series` give plain frames for examples and tests. `simulated_scene` and
`augmented_scene` train the trail networks, and `simulated_series` the mover networks.

A scene is drawn on a ``Canvas`` in the order in which light reaches a file: sky, trails, foreground and
optics, sensor, processing. ``_cameras`` lists the effects that each type of camera gets, and ``_truth``
checks the labels against the finished pixels. Lengths are in pixels and brightness is in units of the sky
noise. The ranges of the random values are deliberately wider than real frames show.
"""

from trailmask.simulate._augment import augmented_scene
from trailmask.simulate._frames import add_trail, make_frame, make_series
from trailmask.simulate._scenes import simulated_scene
from trailmask.simulate._series import simulated_series

__all__ = ["add_trail", "augmented_scene", "make_frame", "make_series", "simulated_scene", "simulated_series"]
