"""Plain simulated frames, for examples and tests."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy.nddata import CCDData

from trailmask._geometry import inside
from trailmask._light import CrossSection, draw_trail
from trailmask.simulate import _sky
from trailmask.simulate._canvas import Canvas, heading

SKY, NOISE, FWHM = 1000.0, 10.0, 3.0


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
    _sky.add_stars(canvas, density=stars / 1e6)
    canvas.rng = np.random.default_rng([1, seed])
    for _ in range(trails):
        line = canvas.place(-0.2) + np.outer(np.arange(-2, 2, 1e-3) * canvas.size, heading(canvas.angle()))
        ends = line[inside(line, shape)][[0, -1]]
        add_trail(canvas.image, ends, canvas.log_uniform(2, 30), fwhm=FWHM * canvas.uniform(1, 1.6))
    canvas.image += canvas.rng.standard_normal(shape, np.float32)
    return CCDData(SKY + NOISE * canvas.image, unit="adu")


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
    draw_trail(image, np.array(points, float), np.asarray(peak, float), CrossSection(fwhm, power))
