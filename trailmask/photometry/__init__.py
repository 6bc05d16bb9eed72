"""Stand-ins for photutils functions. Importing them patches nothing."""

from trailmask.photometry._photutils import aperture_photometry, run_masked

__all__ = ["aperture_photometry", "run_masked"]
