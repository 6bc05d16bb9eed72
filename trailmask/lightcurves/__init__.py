"""Differential photometry of one star through a series."""

from trailmask.lightcurves._light_curve import light_curve

__all__ = ["light_curve"]
