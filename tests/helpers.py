"""Frames and measures that several test modules use."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.nddata import CCDData, VarianceUncertainty
from photutils.psf import CircularGaussianPRF

from trailmask.cli import main
from trailmask.simulate import add_trail, make_frame

NOISE = 10
DATA = Path(__file__).parent / "data"
LINE = [(0, 100), (511, 380)]
RADIUS = 6
FLUX = 100 * NOISE * np.sqrt(np.pi) * RADIUS  # S/N 100 in the aperture


def sky(shape=(512, 512), seed=0, **options):
    return make_frame(shape, trails=0, seed=seed, field=seed, **options).data


def with_trails(*lines, peak=10, fwhm=3, seed=0, shape=(512, 512)):
    data = sky(shape, seed)
    for line in lines:
        add_trail(data, line, np.multiply(peak, NOISE), fwhm=fwhm)
    return data


def covered(mask, line):
    """The fraction of a polyline's length that a mask holds."""
    line = np.array(line, float)
    points = np.concatenate([np.linspace(a, b, int(np.hypot(*(b - a))) + 1) for a, b in zip(line, line[1:])])
    x, y = np.rint(points).astype(int).T
    return mask[y, x].mean()


def end_error(trail, line):
    ends, line = trail.points[[0, -1]], np.array(line)[[0, -1]]
    return min(np.hypot(*(ends - way).T).max() for way in (line, line[::-1]))


def add_star(data, x, y, peak, fwhm=3, power=2.5):
    rows, columns = np.indices(data.shape)
    core = fwhm / 2 / np.sqrt(2 ** (1 / power) - 1)
    data += peak * (1 + ((columns - x) ** 2 + (rows - y) ** 2) / core**2) ** -power


def on_line(x, offset=0):
    return np.column_stack([x, 100 + np.asarray(x) * 280 / 511 + offset])


def with_stars(data, positions, flux=FLUX):
    y, x = np.indices(data.shape)
    for x0, y0 in positions:
        near = np.s_[max(0, int(y0) - 12) : int(y0) + 13, max(0, int(x0) - 12) : int(x0) + 13]
        data[near] += CircularGaussianPRF(flux=flux, x_0=x0, y_0=y0, fwhm=3.5)(x[near], y[near])
    return data


def empty(seed=0):
    return sky(stars=0, seed=seed) - 1000


def make_starry_frame():
    """Stars on the trail, beside it and far from it."""
    data = with_stars(empty(), [(200, 210), (300, 280), (100, 400)])
    add_trail(data, LINE, 20 * NOISE)
    return CCDData(data, unit="adu", uncertainty=VarianceUncertainty(np.full(data.shape, NOISE**2.0)))


def mask(*arguments):
    return main(["mask", *map(str, arguments)])


def write(path, data, **cards):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, data, fits.Header({"BUNIT": "adu", **cards}), overwrite=True)
    return path
