"""Stand-ins for photutils functions. Importing them patches nothing."""

from trailmask.photometry._aperture import aperture_photometry
from trailmask.photometry._run_masked import run_masked

__all__ = ["aperture_photometry", "run_masked"]
