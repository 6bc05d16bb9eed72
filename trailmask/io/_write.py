"""Write a whole frame or stack."""

from __future__ import annotations

from pathlib import Path

from astropy.nddata import CCDData

from trailmask.utils import atomic_path


def write_ccd(ccd: CCDData, path: Path) -> None:
    """Write a frame as FITS with checksums, whole or not at all, replacing any file of that name."""
    with atomic_path(path) as temporary:
        ccd.write(temporary, format="fits", output_verify="silentfix+warn", checksum=True)
