"""Simulated skies, trails and the things that look like trails."""

from trailmask.simulate._frames import add_trail, make_frame, make_series

__all__ = ["add_trail", "make_frame", "make_series"]
