"""Aperture photometry that says which sources a trail has touched."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import photutils.aperture
from astropy import units as u
from astropy.nddata import NDData
from astropy.table import QTable
from astropy.utils.exceptions import AstropyUserWarning
from astropy.wcs import WCS
from photutils.aperture import Aperture, PixelAperture, SkyAperture, region_to_aperture

from trailmask.core import FrameLike
from trailmask.masking import TrailFinder
from trailmask.photometry._masked_image import MaskedImage

if TYPE_CHECKING:
    from regions import Region


def aperture_photometry(
    data: FrameLike,
    apertures: Aperture | Region | Sequence[Aperture | Region],
    error: np.ndarray | None = None,
    mask: np.ndarray | None = None,
    method: str = "exact",
    subpixels: int = 5,
    wcs: WCS | None = None,
    *,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
) -> QTable:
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
    model, provider, threads : optional
        As for `find_trails`.

    Returns
    -------
    `~astropy.table.QTable`
        photutils' columns and three more. ``masked_fraction`` is the masked fraction of the aperture's
        area in the frame, ``unmasked_area`` the rest of it in pixels, and ``trail`` says whether a
        trail crosses the aperture, subtracted or not. With a list of apertures each has these with its
        number, as in ``trail_0``, and the unnumbered columns are those of the first.

    Warns
    -----
    `~astropy.utils.exceptions.AstropyUserWarning`
        If a trail's mask hides part of an aperture that is not an annulus, or if ``error`` or ``wcs`` is
        ignored because the frame has its own.

    Examples
    --------
    >>> import trailmask
    >>> from photutils.aperture import CircularAperture
    >>> from trailmask.simulate import make_frame
    >>> ccd = make_frame((512, 512), trails=0)
    >>> table = trailmask.aperture_photometry(ccd, CircularAperture((100, 100), r=5))
    >>> bool(table["trail"][0]), round(float(table["unmasked_area"][0]), 1)
    (False, 78.5)
    """
    image = MaskedImage(data, mask, TrailFinder(model, provider, threads))
    if image.error is not None:
        _warn_if_ignored("error", error)
        error = image.error
    if isinstance(data, NDData) and data.wcs is not None:
        _warn_if_ignored("wcs", wcs)
        wcs = data.wcs
    values = image.values if image.unit is None else u.Quantity(image.values, image.unit, copy=None)
    table = photutils.aperture.aperture_photometry(
        values, apertures, error=error, mask=image.mask, method=method, subpixels=subpixels, wcs=wcs
    )

    is_list = isinstance(apertures, list | tuple | np.ndarray)
    too_faint = np.zeros(len(table), bool)
    for number, given in enumerate(apertures if is_list else [apertures]):
        aperture = _to_pixel_aperture(given, wcs)
        areas = image.measure_areas(aperture, method=method, subpixels=subpixels)
        columns = {
            "masked_fraction": areas.masked / areas.in_frame,
            "unmasked_area": areas.in_frame - areas.masked,
            "trail": areas.on_trail > 0,
        }
        for name, column in columns.items():
            if number == 0:
                table[name] = column
            if is_list:
                table[f"{name}_{number}"] = column
        # An annulus measures the sky, for which its unmasked part serves.
        if "Annulus" not in type(aperture).__name__:
            too_faint |= (areas.on_trail > 0) & (areas.masked > 0)

    if too_faint.any():
        warnings.warn(
            f"A trail hides part of {too_faint.sum()} of {len(table)} sources, so their sums are too low. "
            "The 'trail' column marks them; subtract_trails or PSF fitting can measure them.",
            AstropyUserWarning,
            stacklevel=2,
        )
    return table


def _warn_if_ignored(keyword: str, value: object) -> None:
    """In photutils' words, so that users' warning filters still match."""
    if value is not None:
        message = f"The {keyword!r} keyword is ignored. Its value is obtained from the input NDData object."
        warnings.warn(message, AstropyUserWarning, stacklevel=3)


def _to_pixel_aperture(aperture: Aperture | Region, wcs: WCS | None) -> PixelAperture:
    if not isinstance(aperture, Aperture):
        aperture = region_to_aperture(aperture)
    return aperture.to_pixel(wcs) if isinstance(aperture, SkyAperture) else aperture
