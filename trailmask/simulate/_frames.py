"""Plain simulated frames, for examples and tests."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy.nddata import CCDData

from trailmask.imaging import MoffatProfile, draw_trail, is_inside
from trailmask.simulate import _stars
from trailmask.simulate._canvas import Canvas, unit_vector

SKY, NOISE, FWHM = 1000.0, 10.0, 3.0
_EXPOSURE, _CADENCE = 240, 300  # seconds
_POINT_RADIUS = 14


def make_frame(
    shape: tuple[int, int] = (768, 1024),
    *,
    trails: int = 1,
    stars: float = 400,
    seed: int = 0,
    field: int = 0,
) -> CCDData:
    """Simulate a star field with satellite trails across it.

    The sky is 1000 adu with Gaussian noise of 10 adu, and the stars have a FWHM of about 3 pixels.

    Parameters
    ----------
    shape : tuple of int, optional
        Rows and columns.
    trails : int, optional
        The number of trails. Their peaks are 2 to 30 times the noise.
    stars : float, optional
        Stars per megapixel.
    seed : int, optional
        Decides the noise and the trails.
    field : int, optional
        Decides the stars. Frames of one field can be stacked.

    Returns
    -------
    `~astropy.nddata.CCDData`
        A float32 frame.
    """
    canvas = Canvas(np.zeros(shape, np.float32), FWHM, np.random.default_rng([0, field]))
    _stars.add_stars(canvas, density=stars / 1e6)
    canvas.rng = np.random.default_rng([1, seed])
    for _ in range(trails):
        line = canvas.position(-0.2) + np.outer(
            np.arange(-2, 2, 1e-3) * canvas.size, unit_vector(canvas.angle())
        )
        ends = line[is_inside(line, shape)][[0, -1]]
        add_trail(canvas.image, ends, canvas.log_uniform(2, 30), fwhm=FWHM * canvas.uniform(1, 1.6))
    canvas.image += canvas.rng.standard_normal(shape, np.float32)
    return CCDData(SKY + NOISE * canvas.image, unit="adu")


def make_series(
    movers: Any = (),
    *,
    frames: int = 12,
    shape: tuple[int, int] = (256, 256),
    stars: float = 600,
    seed: int = 0,
) -> list[CCDData]:
    """Simulate a dithered series of one star field, with moving objects in it.

    The frames are like those of `make_frame`. They last 4 minutes, are 5 minutes apart, and have 1″ pixels.

    Parameters
    ----------
    movers : array_like, optional
        Rows of x and y in the first frame at its mid-exposure, vx and vy in pixels an hour, and the flux
        in adu. A flux of about 50 has a S/N of 1 in one frame.
    frames : int, optional
        The number of frames.
    shape, stars, seed : optional
        As for `make_frame`, but ``seed`` decides the stars too.

    Returns
    -------
    list of `~astropy.nddata.CCDData`
        With ``DATE-OBS``, ``EXPTIME`` and a WCS.
    """
    from astropy.wcs import WCS

    rng, count = np.random.default_rng([2, seed]), int(stars * shape[0] * shape[1] / 1e6)
    fluxes = np.minimum(400 * (1 + rng.pareto(0.7, count)), 3e5)
    sources = np.column_stack([rng.random((count, 2)) * shape[::-1], np.zeros((count, 2)), fluxes])
    sources = np.concatenate([sources, np.reshape(movers, (-1, 5))])
    series = []
    for number in range(frames):
        image = SKY + NOISE * rng.standard_normal(shape, np.float32)
        dither, fwhm = rng.uniform(-3, 3, 2) * bool(number), FWHM * rng.uniform(0.9, 1.2)
        for *start, vx, vy, flux in sources:
            steps = 1 + int(np.hypot(vx, vy) * _EXPOSURE / 3600 * 2)
            hours = (number * _CADENCE + ((np.arange(steps) + 0.5) / steps - 0.5) * _EXPOSURE) / 3600
            for place in start + dither + np.outer(hours, [vx, vy]):
                _add_point(image, place, flux / steps, fwhm)
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.cdelt = (
            ("RA---TAN", "DEC--TAN"),
            (150, 12),
            (-1 / 3600, 1 / 3600),
        )
        wcs.wcs.crpix = np.array(shape[::-1]) / 2 + dither
        start_time = np.datetime64("2026-03-14T21:00:00") + np.timedelta64(number * _CADENCE, "s")
        series.append(
            CCDData(image, unit="adu", wcs=wcs, meta={"DATE-OBS": str(start_time), "EXPTIME": _EXPOSURE})
        )
    return series


def _add_point(image: np.ndarray, place: np.ndarray, flux: float, fwhm: float) -> None:
    """A Moffat profile of index 5, whose wings hold next to no light."""
    left, top = np.rint(place).astype(int) - _POINT_RADIUS
    view = image[
        max(top, 0) : max(top + 2 * _POINT_RADIUS, 0), max(left, 0) : max(left + 2 * _POINT_RADIUS, 0)
    ]
    y, x = np.ogrid[: view.shape[0], : view.shape[1]]
    radii = np.hypot(x + max(left, 0) - place[0], y + max(top, 0) - place[1])
    view += flux * 4 * (2**0.2 - 1) * 4 / (np.pi * fwhm**2) * MoffatProfile(fwhm, 5)(radii)


def add_trail(image: np.ndarray, points: Any, peak: Any, *, fwhm: float = FWHM, power: float = 3.5) -> None:
    """Add a trail with a Moffat cross-section to an image, in place.

    Parameters
    ----------
    image : `~numpy.ndarray`
        A 2-D array of floats.
    points : array_like
        The centre line, as two or more positions (x, y).
    peak : float or array_like
        The value on the centre line: one, or several evenly spaced from end to end.
    fwhm : float, optional
        The full width at half maximum, in pixels.
    power : float, optional
        The Moffat index. A low one gives broad wings.
    """
    draw_trail(image, np.array(points, float), np.asarray(peak, float), MoffatProfile(fwhm, power))
