"""What a frame's unit says about scaling and resampling it."""

from __future__ import annotations

from astropy import units as u

_COUNT_UNITS = {u.adu, u.DN, u.electron, u.count, u.photon, u.pix}


def grows_with_exposure(unit: u.UnitBase) -> bool:
    """Whether values are counts, which a longer exposure raises, and not a rate or a calibrated flux."""
    return _get_bases(unit) <= _COUNT_UNITS | {u.rad}


def is_surface_brightness(unit: u.UnitBase) -> bool:
    """Whether values are for a fixed area of sky, and so don't depend on the size of a pixel."""
    return bool(_get_bases(unit) & {u.rad, u.beam, u.K})


def _get_bases(unit: u.UnitBase) -> set[u.UnitBase]:
    # A magnitude decomposes through its physical unit.
    return set(getattr(unit, "physical_unit", unit).decompose().bases)
