"""Plain simulated frames, for examples and tests."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from astropy.nddata import CCDData
from numpy.typing import ArrayLike

from trailmask.imaging import MoffatProfile, draw_trail, is_inside
from trailmask.simulate import _stars
from trailmask.simulate._canvas import Canvas, unit_vector

if TYPE_CHECKING:
    from astropy.wcs import WCS

SKY = 1000.0  # adu
NOISE = 10.0  # adu
FWHM = 3.0  # pixels
_EXPOSURE = 240  # seconds
_CADENCE = 300  # seconds
_FIRST_EXPOSURE = np.datetime64("2026-03-14T21:00:00")
_PIXEL_SCALE = 1 / 3600  # degrees
_STAR_BETA = 5  # a Moffat index whose wings hold next to no light
_STAR_RADIUS = 14  # pixels, beyond which no light is drawn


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

    Examples
    --------
    >>> import numpy as np
    >>> from trailmask.simulate import make_frame
    >>> frame = make_frame((200, 300), trails=2, seed=1)
    >>> frame.shape
    (200, 300)
    >>> round(float(np.median(frame.data)), -1)
    1000.0
    """
    canvas = Canvas(np.zeros(shape, np.float32), FWHM, np.random.default_rng([0, field]))
    _stars.add_stars(canvas, density=stars / 1e6)
    canvas.rng = np.random.default_rng([1, seed])
    along = np.arange(-2, 2, 1e-3) * canvas.size
    for _ in range(trails):
        line = canvas.position(margin=-0.2) + np.outer(along, unit_vector(canvas.angle()))
        ends = line[is_inside(line, shape)][[0, -1]]
        add_trail(canvas.image, ends, peak=canvas.log_uniform(2, 30), fwhm=FWHM * canvas.uniform(1, 1.6))
    canvas.image += canvas.white_noise()
    return CCDData(SKY + NOISE * canvas.image, unit="adu")


def make_series(
    movers: ArrayLike = (),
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

    Examples
    --------
    >>> from trailmask.simulate import make_series
    >>> asteroid = (40, 60, 12, -5, 2000)
    >>> series = make_series([asteroid], frames=3, shape=(128, 128))
    >>> [frame.header["DATE-OBS"] for frame in series]
    ['2026-03-14T21:00:00', '2026-03-14T21:05:00', '2026-03-14T21:10:00']
    """
    rng = np.random.default_rng([2, seed])
    count = int(stars * shape[0] * shape[1] / 1e6)
    fluxes = np.minimum(400 * (1 + rng.pareto(0.7, count)), 3e5)
    positions = rng.random((count, 2)) * shape[::-1]
    fixed_stars = np.column_stack([positions, np.zeros((count, 2)), fluxes])
    sources = np.concatenate([fixed_stars, np.reshape(movers, (-1, 5))])
    series = []
    for index in range(frames):
        image = SKY + NOISE * rng.standard_normal(shape, np.float32)
        dither = rng.uniform(-3, 3, 2)
        if index == 0:
            dither[:] = 0  # the movers' positions refer to this frame
        fwhm = FWHM * rng.uniform(0.9, 1.2)
        for x, y, vx, vy, flux in sources:
            steps = 1 + int(np.hypot(vx, vy) * _EXPOSURE / 3600 * 2)  # two to each pixel that it moves
            from_middle = ((np.arange(steps) + 0.5) / steps - 0.5) * _EXPOSURE
            hours = (index * _CADENCE + from_middle) / 3600
            for position in dither + [x, y] + np.outer(hours, [vx, vy]):
                _add_star(image, position, flux=flux / steps, fwhm=fwhm)
        start_time = _FIRST_EXPOSURE + np.timedelta64(index * _CADENCE, "s")
        header = {"DATE-OBS": str(start_time), "EXPTIME": _EXPOSURE}
        series.append(CCDData(image, unit="adu", wcs=_make_wcs(shape, dither), meta=header))
    return series


def _make_wcs(shape: tuple[int, int], dither: np.ndarray) -> WCS:
    from astropy.wcs import WCS  # slow to import

    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ("RA---TAN", "DEC--TAN")
    wcs.wcs.crval = (150, 12)
    wcs.wcs.cdelt = (-_PIXEL_SCALE, _PIXEL_SCALE)
    wcs.wcs.crpix = np.array(shape[::-1]) / 2 + dither
    return wcs


def _add_star(image: np.ndarray, position: np.ndarray, *, flux: float, fwhm: float) -> None:
    corner = np.rint(position).astype(int) - _STAR_RADIUS
    left, top = np.maximum(corner, 0)
    right, bottom = np.maximum(corner + 2 * _STAR_RADIUS, 0)
    view = image[top:bottom, left:right]
    y, x = np.ogrid[: view.shape[0], : view.shape[1]]
    radii = np.hypot(x + left - position[0], y + top - position[1])
    peak = flux * 4 * (2 ** (1 / _STAR_BETA) - 1) * (_STAR_BETA - 1) / (np.pi * fwhm**2)
    view += peak * MoffatProfile(fwhm, beta=_STAR_BETA)(radii)


def add_trail(
    image: np.ndarray, points: ArrayLike, peak: ArrayLike, *, fwhm: float = FWHM, power: float = 3.5
) -> None:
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

    Examples
    --------
    >>> import numpy as np
    >>> from trailmask.simulate import add_trail
    >>> image = np.zeros((40, 100))
    >>> add_trail(image, [(10, 20), (90, 20)], peak=8, fwhm=4)
    >>> image[[18, 20, 22], 50].round(1)
    array([4., 8., 4.])
    """
    draw_trail(image, np.array(points, float), np.asarray(peak, float), MoffatProfile(fwhm, beta=power))
