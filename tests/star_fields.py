"""Star fields whose every position and flux is known, for the tests of aligning and measuring."""

import numpy as np
from astropy.io import fits
from astropy.nddata import CCDData

SIZE = 256
CENTRE = np.array([127.5, 127.5])
DITHERS = np.array([(0, 0), (4.3, -2.6), (-3.1, 4.8), (1.5, 3.4), (-4.7, -3.9), (2.2, -4.5), (-1.4, 0.7)])


def scatter_stars(count, *, size=SIZE, flux=(3e3, 1e5), margin=0, seed=0):
    """Positions and fluxes."""
    positions = np.random.default_rng(seed).uniform(margin, size - margin, (count, 2))
    return positions, np.geomspace(*flux[::-1], count)


def space_stars(*, step=40, flux=(2e4, 2e5)):
    """Positions far enough apart for aperture sums, and fluxes."""
    rng = np.random.default_rng(1)
    steps = np.arange(28.0, SIZE - 20, step)
    positions = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return positions + rng.uniform(-7, 7, positions.shape), rng.permutation(
        np.geomspace(*flux, len(positions))
    )


def turn(points, degrees, *, zoom=1.0, centre=CENTRE):
    cos, sin = zoom * np.cos(np.radians(degrees)), zoom * np.sin(np.radians(degrees))
    return (points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre


def draw_stars(positions, fluxes, *, fwhm=3.0, ring=0.0, size=SIZE):
    """Gaussian stars, or rings of radius `ring` with a Gaussian cross-section, averaged over each pixel."""
    radius = int(ring + 3 * fwhm + 1)
    pad = 2 * radius + 1
    image = np.zeros((size + 2 * pad, size + 2 * pad))
    fine = (np.arange(3 * pad) - 1) / 3 - radius
    for (x, y), flux in zip(positions, fluxes):
        if -radius < min(x, y) and max(x, y) < size + radius - 1:
            radii = np.hypot(fine + round(x) - x, fine[:, None] + round(y) - y)
            stamp = np.exp(-4 * np.log(2) * ((radii - ring) / fwhm) ** 2).reshape(pad, 3, pad, 3).sum((1, 3))
            left, top = round(x) + pad - radius, round(y) + pad - radius
            image[top : top + pad, left : left + pad] += flux * stamp / stamp.sum()
    return image[pad:-pad, pad:-pad]


def expose(light, seed, *, unit="adu", **cards):
    counts = np.random.default_rng(seed).poisson(light).astype(np.float32)
    header = fits.Header({keyword.replace("_", "-"): value for keyword, value in cards.items()})
    return CCDData(counts, unit=unit, meta=header)


def sum_apertures(image, positions, *, radius=9):
    y, x = np.indices(image.shape)
    sums = []
    for x0, y0 in positions:
        distances = np.hypot(x - x0, y - y0)
        sky = np.nanmedian(image[(distances > radius + 1) & (distances < radius + 5)])
        sums.append((image[distances <= radius] - sky).sum())
    return np.array(sums)
