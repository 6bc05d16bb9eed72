"""A made-up camera whose frames have a known right answer, and a quick way to calibrate them."""

from pathlib import Path

import numpy as np
import tifffile
from astropy.io import fits

from trailmask.night import plan_night
from trailmask.night.calibration import Calibrator

SHAPE = (160, 200)
SKY = 1000.0
BIAS_LEVEL = 500.0


def render_stars(shift=(0, 0), fwhm=3.0, seed=0):
    rng = np.random.default_rng(seed)
    rows, columns = (rng.uniform(8, length - 8, 40) + step for length, step in zip(SHAPE, shift))
    sigma = fwhm / 2.355
    down, across = (
        np.exp(-((np.arange(length)[:, None] - centres) ** 2) / (2 * sigma**2))
        for length, centres in zip(SHAPE, (rows, columns))
    )
    return down * np.geomspace(3e3, 6e4, 40) @ across.T / (2 * np.pi * sigma**2)


class Camera:
    """It has a bias pattern, a glow, hot pixels, and vignetting that differs from top to bottom."""

    def __init__(self, folder, seed=0, **cards):
        self.folder = Path(folder)
        self.rng = np.random.default_rng(seed)
        self.cards = {"GAIN": 100, "OFFSET": 50, "CCD-TEMP": -10.0, "FILTER": "R"} | cards
        y, x = np.indices(SHAPE)
        self.bias = BIAS_LEVEL + self.rng.normal(0, 6, SHAPE)
        self.is_hot = self.rng.random(SHAPE) < 0.003
        self.current = 0.1 + 3 * np.exp(-(x**2 + y**2) / 3200) + 20 * self.is_hot  # adu/s
        response = (1 - 0.3 * ((x - 100) ** 2 + (y - 50) ** 2) / 22000) * self.rng.normal(1, 0.01, SHAPE)
        self.response = response / np.median(response)

    def expose(self, light, seconds):
        counts = self.rng.poisson(light * self.response + self.current * seconds)
        return counts + self.bias + self.rng.normal(0, 3, SHAPE)

    def save(self, name, pixels, dtype=np.uint16, **cards):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        cards = {key: value for key, value in (self.cards | cards).items() if value is not None}
        if dtype == np.uint16:
            pixels = np.rint(pixels).clip(0, 65535)
        fits.writeto(path, pixels.astype(dtype), fits.Header(cards))
        return path

    def shoot(self, kind, folder=None, count=3, seconds=None, light=None, **cards):
        seconds = (
            {"light": 100, "dark": 100, "flat": 2, "darkflat": 2, "bias": 0}[kind]
            if seconds is None
            else seconds
        )
        light = {"light": SKY, "flat": 20000}.get(kind, 0) if light is None else light
        folder = kind if folder is None else folder
        for number in range(count):
            stars = render_stars((2.3 * number, -1.6 * number)) if kind == "light" else 0
            own = {"IMAGETYP": kind.upper(), "EXPTIME": seconds} | cards
            self.save(Path(folder, f"{kind[0]}{number}.fits"), self.expose(light + stars, seconds), **own)
        return self.folder / folder


def write_raw(path, pixels, seconds, black=BIAS_LEVEL):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50708, "s", 0, "test camera"),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),  # RGGB
        (33434, "2I", 1, (round(1000 * seconds) or 1, 1000)),  # ExposureTime
        (50714, "I", 1, round(black)),
        (50717, "I", 1, 65535),
    ]
    pixels = np.rint(pixels).astype(np.uint16)
    tifffile.imwrite(path, pixels, photometric="cfa", extratags=[(*tag, True) for tag in tags], subfiletype=0)


def plan(folder, **options):
    options = {name: [value] if isinstance(value, Path) else value for name, value in options.items()}
    return plan_night([folder], folder.parent / "results", threads=1, **options)


def calibrate(folder, **options):
    """The first light of a night with one stack, calibrated."""
    [stack] = plan(folder, **options).stacks
    if stack.refusal:
        raise ValueError(stack.refusal)
    calibrator = Calibrator(threads=1)
    calibrator.prepare(stack.lights)
    return calibrator.load(*next(iter(stack.lights.items())))


def assert_calibrated(pixels, sky=SKY, tolerance=0.008):
    """The sky is right in each of 20 boxes, and no hot pixel is left."""
    residual = pixels - render_stars() * sky / SKY - sky
    boxes = residual.reshape(4, 40, 5, 40).mean(axis=(1, 3))
    assert np.abs(boxes).max() < tolerance * sky
    assert np.abs(residual[render_stars() < 100]).max() < 0.45 * sky
