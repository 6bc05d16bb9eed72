"""Hand masks to photutils, and say which sources a trail has touched."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import NDData, StdDevUncertainty
from astropy.table import Table
from astropy.utils.exceptions import AstropyUserWarning
from photutils import aperture

from trailmask.core import COUNT_CARD, flagged_pixels, unpack_frame
from trailmask.masking import fill_with_sky, find_trails

_POSITION_COLUMNS = [
    ("x_init", "y_init"),
    ("x_centroid", "y_centroid"),
    ("xcentroid", "ycentroid"),
    ("x_peak", "y_peak"),
]
_SOURCE_RADIUS = 6.0  # pixels around a source in which a trail flags it


class _Frame:
    """A frame as the plain arrays that every photutils function honours."""

    def __init__(self, data: Any, mask: Any = None, error: Any = None) -> None:
        values, own_mask = unpack_frame(data)
        if values.ndim != 2:
            raise ValueError(
                f"Got an array of shape {values.shape}; photometry takes one colour plane at a time."
            )
        self.unit = getattr(data, "unit", None)
        self.values = values
        self.mask = ~np.isfinite(values)
        for extra in (own_mask, mask):
            if extra is not None:
                self.mask |= np.asarray(extra, bool)
        flagged, searched = flagged_pixels(data), COUNT_CARD in (getattr(data, "meta", None) or {})
        if not searched and flagged is None:
            self.trail = find_trails(np.ma.array(values, mask=self.mask)).to_mask()
            self.mask |= self.trail
        elif flagged is None:
            # With no bits left, any masked pixel may be the trail's.
            self.trail = self.mask & (data.meta[COUNT_CARD] > 0)
        else:
            self.trail = flagged
        self.error = error
        if error is None and getattr(data, "uncertainty", None) is not None:
            sigma = data.uncertainty.represent_as(StdDevUncertainty)
            self.error = sigma.array if self.unit is None else sigma.quantity.to(self.unit)

    def with_unit(self, values: np.ndarray) -> Any:
        return values if self.unit is None else u.Quantity(values, self.unit, copy=None)


def aperture_photometry(
    data: Any,
    apertures: Any,
    error: Any = None,
    mask: np.ndarray | None = None,
    method: str = "exact",
    subpixels: int = 5,
    wcs: Any = None,
) -> Table:
    """Sum the unmasked light in apertures, as a stand-in for `photutils.aperture.aperture_photometry`.

    A frame that has not been searched for trails is searched first.

    Parameters
    ----------
    data : `~astropy.nddata.NDData`, `~astropy.units.Quantity` or array_like
        A 2-D frame. Its uncertainty may be of any kind.
    apertures, error, method, subpixels, wcs : optional
        As for photutils.
    mask : `~numpy.ndarray`, optional
        More pixels to leave out, beside those of the frame's own mask.

    Returns
    -------
    `~astropy.table.QTable`
        photutils' columns and three more. ``masked_fraction`` is the masked share of the aperture's
        area in the frame, ``unmasked_area`` the rest of it in pixels, and ``trail`` says whether a
        trail crosses the aperture, subtracted or not. With a list of apertures each has these with its
        number, as in ``trail_0``, and the unnumbered columns are those of the first.

    Warns
    -----
    `~astropy.utils.exceptions.AstropyUserWarning`
        If a trail's mask hides part of an aperture that is not an annulus.
    """
    frame = _Frame(data, mask, error)
    wcs = wcs or (data.wcs if isinstance(data, NDData) else None)
    shape = {"method": method, "subpixels": subpixels}
    table = aperture.aperture_photometry(
        frame.with_unit(frame.values), apertures, error=frame.error, mask=frame.mask, wcs=wcs, **shape
    )
    several = isinstance(apertures, list | tuple | np.ndarray)
    short = np.zeros(len(table), bool)
    for number, one in enumerate(apertures if several else [apertures]):
        one = one if isinstance(one, aperture.Aperture) else aperture.region_to_aperture(one)
        one = one.to_pixel(wcs) if isinstance(one, aperture.SkyAperture) else one
        area, masked, trail = _areas(one, frame, shape)
        columns = {"masked_fraction": masked / area, "unmasked_area": area - masked, "trail": trail > 0}
        for name, values in columns.items():
            if number == 0:
                table[name] = values
            if several:
                table[f"{name}_{number}"] = values
        if "Annulus" not in type(one).__name__:
            short |= (trail > 0) & (masked > 0)
    if short.any():
        warnings.warn(
            f"A trail hides part of {short.sum()} of {len(table)} sources, so their sums are too low. "
            "The 'trail' column marks them; subtract_trails or PSF fitting can measure them.",
            AstropyUserWarning,
            stacklevel=2,
        )
    return table


def _areas(apertures: Any, frame: _Frame, shape: dict[str, Any]) -> np.ndarray:
    """Each aperture's area in the frame, under the mask and under trails; NaN if it lies outside."""
    masks = apertures.to_mask(**shape)
    areas = []
    for weights in [masks] if apertures.isscalar else masks:
        in_frame, in_aperture = weights.get_overlap_slices(frame.mask.shape)
        if in_frame is None:
            areas.append([np.nan] * 3)
        else:
            part = weights.data[in_aperture]
            areas.append(
                [part.sum() or np.nan, part[frame.mask[in_frame]].sum(), part[frame.trail[in_frame]].sum()]
            )
    return np.array(areas).T


def run_masked(function: Callable, data: Any, *args: Any, **options: Any) -> Any:
    """Call a photutils function on a frame, with the frame's mask.

    Many of them ignore the mask of a `~astropy.nddata.CCDData`, or refuse one. This passes the bare
    values with ``mask=`` and, if the function takes it, ``error=``. Trails are filled with sky, since a
    star finder's filter would carry their light out of the mask. A frame that has not been searched is
    searched first.

    Parameters
    ----------
    function : callable
        Anything called as ``function(data, ..., mask=mask)``: `~photutils.background.Background2D`,
        `~photutils.segmentation.detect_sources`, a star finder or a `~photutils.psf.PSFPhotometry`.
    data : `~astropy.nddata.NDData`, `~astropy.units.Quantity` or array_like
        A 2-D frame. Its unit is left off.
    *args, **options
        For ``function``. A ``mask`` among them is added to the frame's.

    Returns
    -------
    object
        What ``function`` returns. A table of sources gains the column ``trail``, which marks those
        within 6 pixels of one.
    """
    frame = _Frame(data, options.pop("mask", None), options.pop("error", None))
    takes = inspect.signature(function).parameters
    if "error" in takes and frame.error is not None:
        options["error"] = getattr(frame.error, "value", frame.error)
    if "exclude_percentile" in takes:
        options.setdefault("exclude_percentile", 60.0)  # the default drops every box that a trail crosses
    values = fill_with_sky(frame.values, frame.trail & frame.mask)
    result = function(values, *args, mask=frame.mask, **options)
    for x, y in _POSITION_COLUMNS if isinstance(result, Table) else ():
        if x in result.colnames and len(result):
            circles = aperture.CircularAperture(np.column_stack([result[x], result[y]]), _SOURCE_RADIUS)
            result["trail"] = _areas(circles, frame, {"method": "center"})[2] > 0
            break
    return result
