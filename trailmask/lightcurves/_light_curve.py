"""Measure a target against its comparison stars through a series."""

from __future__ import annotations

import os
import warnings

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import QTable
from astropy.utils.exceptions import AstropyUserWarning
from numpy.typing import ArrayLike

from trailmask.lightcurves._follow import Sighting, follow_stars
from trailmask.lightcurves._measure import Apertures, FramePhotometer, StarFlux
from trailmask.lightcurves._table import make_table
from trailmask.masking import TrailFinder
from trailmask.series import (
    FrameList,
    FramesLike,
)

_RADIUS = 2.0  # FWHM; wide enough that seeing and guiding move no light out of the aperture
_MIN_RADIUS = 3.0  # pixels
_ANNULUS = (1.5, 3.0)  # aperture radii
_SEEING_QUANTILE = 0.75  # of the frames, whose FWHM sets the aperture


def light_curve(
    frames: FramesLike,
    target: ArrayLike | SkyCoord,
    comparisons: ArrayLike | SkyCoord,
    *,
    radius: float | None = None,
    annulus: tuple[float, float] | None = None,
    gain: float | None = None,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
) -> QTable:
    """Measure a star against comparison stars through a series that may drift, turn or flip.

    The stars are measured on each frame's own pixels. Trails are subtracted where that is safe, and a star
    that one still hides is not measured in that frame. See :ref:`light-curves`.

    Parameters
    ----------
    frames : iterable, path-like or `~ccdproc.ImageFileCollection`
        Calibrated frames of any kind that `find_trails` takes, or their paths, or a folder.
    target : (x, y) or `~astropy.coordinates.SkyCoord`
        The star's place in the first frame, in pixels from 0, to within its width.
    comparisons : sequence of (x, y) or `~astropy.coordinates.SkyCoord`
        One or more steady stars.
    radius : float, optional
        The aperture's radius in pixels. The default is twice the stars' FWHM.
    annulus : (float, float), optional
        The radii between which the sky is measured. The default is 1.5 and 3 times ``radius``.
    gain : float, optional
        Electrons for each unit of the values, for frames with no uncertainty. The default is ``EGAIN`` or
        ``GAIN``, or else is estimated from the sky's noise.
    model, provider, threads : optional
        As for `find_trails`.

    Returns
    -------
    `~astropy.table.QTable`
        A row for each frame, in their order, with the mid-exposure ``time``, the relative ``flux`` with a
        median of 1, ``flux_err``, and ``trail``. :ref:`light-curves` lists all the columns.

    Raises
    ------
    ValueError
        If a position is outside the first frame, a comparison star is not there, or no frame gives a flux.

    Warns
    -----
    `~astropy.utils.exceptions.AstropyUserWarning`
        For a frame that can't be read or aligned, or has no time, and for a star that is never measured.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_series
    >>> stars = [(60, 70, 0, 0, 50_000), (180, 150, 0, 0, 80_000)]
    >>> table = trailmask.light_curve(make_series(stars, frames=4), (60, 70), [(180, 150)])
    >>> table["flux"].round(1).tolist(), table["trail"].tolist()
    ([1.0, 1.0, 1.0, 1.0], [False, False, False, False])
    """
    for name, value in {"radius": radius, "gain": gain}.items():
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"Got {name}={value}; expected a positive number.")
    finder = TrailFinder(model, provider, threads)
    finder.load()
    inputs = FrameList(frames)
    sightings = follow_stars(inputs, target, comparisons, threads)
    apertures = _choose_apertures(sightings, radius, annulus)

    assert sightings[0].positions is not None
    stars = []
    for index, sighting in enumerate(sightings):
        if sighting.positions is None:
            warnings.warn(
                f"{inputs.describe(index)} is not measured: {sighting.problem}",
                AstropyUserWarning,
                stacklevel=2,
            )
            stars.append([StarFlux()] * len(sightings[0].positions))
        else:
            photometer = FramePhotometer(inputs.load(index), finder, gain=gain, is_bayer=sighting.is_bayer)
            stars.append(photometer.measure(sighting.positions, apertures, fwhm=sighting.fwhm))
    table = make_table(stars, sightings, inputs)
    table.meta |= {"radius": apertures.radius, "annulus": [apertures.inner, apertures.outer]}
    return table


def _choose_apertures(
    sightings: list[Sighting], radius: float | None, annulus: tuple[float, float] | None
) -> Apertures:
    if radius is None:
        fwhm = np.nanquantile([sighting.fwhm for sighting in sightings], _SEEING_QUANTILE)
        radius = max(_RADIUS * float(fwhm), _MIN_RADIUS)
    inner, outer = np.multiply(_ANNULUS, radius) if annulus is None else annulus
    if not radius <= inner < outer:
        raise ValueError(f"Got annulus={annulus}; expected two rising radii of at least {radius:.1f} pixels.")
    return Apertures(float(radius), float(inner), float(outer))
