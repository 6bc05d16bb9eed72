"""Frames and measures that several test modules use."""

from pathlib import Path

import numpy as np

from trailmask.simulate import add_trail, make_frame

NOISE = 10
DATA = Path(__file__).parent / "data"
LINE = [(0, 100), (511, 380)]


def sky(shape=(512, 512), seed=0, **options):
    return make_frame(shape, trails=0, seed=seed, field=seed, **options).data


def with_trails(*lines, peak=10, fwhm=3, seed=0, shape=(512, 512)):
    data = sky(shape, seed)
    for line in lines:
        add_trail(data, line, np.multiply(peak, NOISE), fwhm=fwhm)
    return data


def covered(mask, line):
    """The share of a polyline's length that a mask holds."""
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
