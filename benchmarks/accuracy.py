"""What stacks keep of trails, how well stars under trails are measured, and the shortest trail found."""

from functools import partial

import ccdproc
import numpy as np
from astropy.nddata import StdDevUncertainty
from astropy.stats import mad_std
from photutils.aperture import CircularAperture
from photutils.psf import CircularGaussianPRF

import trailmask
from trailmask.simulate import add_trail, make_frame

SHAPE = (1024, 1024)
SKY = 1000  # adu, as in `make_frame`
NOISE = 10  # adu
PEAKS = [0.5, 1, 2, 5, 20, 200]  # sigma
STAR_SNR = 100
APERTURE_RADIUS = 6  # pixels
LENGTHS = (15, 20, 25, 30, 40, 60)  # pixels
TRIALS = 30  # for each length
STACKERS = {
    "trailmask.combine": trailmask.combine,
    "ccdproc, clipped mean": partial(
        ccdproc.combine, sigma_clip=True, sigma_clip_func=np.ma.median, sigma_clip_dev_func=mad_std
    ),
    "ccdproc, median": partial(ccdproc.combine, method="median"),
}


def print_stack_residuals():
    print("Mean residual on each trail, over the stack's noise, for peaks of", PEAKS, "sigma")
    stars = make_frame(SHAPE, trails=0, seed=99).data - make_frame(SHAPE, trails=0, stars=0, seed=99).data
    for count in (3, 10, 30):
        frames = [make_frame(SHAPE, trails=0, seed=seed) for seed in range(count)]
        cores = []
        for i, peak in enumerate(PEAKS):
            line = [(0, 80 + 150 * i), (1023, 170 + 150 * i)]
            add_trail(frames[i % count].data, line, peak * NOISE)
            cores.append(trailmask.Trail(line, widths=3, shape=SHAPE).to_mask())
        for name, stacker in STACKERS.items():
            residual = stacker(frames).data - stars - SKY
            noise = residual[:60].std()  # no trail crosses these rows
            cells = " ".join(f"{residual[core].mean() / noise:6.2f}" for core in cores)
            print(f"{count:3} frames  {name:22} noise {noise / NOISE:.3f} sigma  {cells}")


def print_photometry_errors():
    print(f"Stars of S/N {STAR_SNR} under a subtracted trail that has photon noise")
    for peak in (2, 20, 200):
        true, measured, stated_error = np.hstack(
            [measure_stars_under_trail(peak, seed) for seed in range(12)]
        )
        errors = measured / true - 1
        pulls = (measured - true) / stated_error
        print(
            f"{peak:4} sigma  median |error| {np.median(np.abs(errors)):.2%}  bias {np.mean(errors):+.2%}"
            f"  scatter over stated error {np.std(pulls):.2f}"
        )


def measure_stars_under_trail(peak, seed, count=11):
    """Return the true fluxes, the measured ones and their stated errors."""
    rng = np.random.default_rng(seed)
    light = np.zeros(SHAPE)
    add_trail(
        light, [(0, 300), (1023, 700)], peak * NOISE, fwhm=rng.uniform(3, 5), power=rng.uniform(2.5, 4.5)
    )
    x = 40 + 90 * np.arange(count) + rng.uniform(0, 50, count)
    y = 300 + x * 400 / 1023 + rng.uniform(-4, 4, count)
    apertures = CircularAperture(np.column_stack([x, y]), APERTURE_RADIUS)
    variance = NOISE**2 * (1 + light / SKY)
    fluxes = STAR_SNR * np.sqrt(apertures.do_photometry(variance)[0])
    rows, columns = np.indices(SHAPE)
    for flux, (x_0, y_0) in zip(fluxes, apertures.positions):
        light += CircularGaussianPRF(flux=flux, x_0=x_0, y_0=y_0, fwhm=3)(columns, rows)

    ccd = make_frame(SHAPE, trails=0, stars=0, seed=seed)
    ccd.data = ccd.data - SKY + light + rng.normal(0, np.sqrt(variance - NOISE**2))
    ccd.uncertainty = StdDevUncertainty(np.sqrt(variance))
    table = trailmask.aperture_photometry(trailmask.subtract_trails(ccd), apertures)
    return fluxes, table["aperture_sum"].value, table["aperture_sum_err"].value


def print_short_trail_recall(shape=(1500, 1500)):
    print(f"Fraction of {TRIALS} trails found, for lengths of {LENGTHS} pixels")
    middles = [(x, y) for y in (400, 1100) for x in (250, 750, 1250)]
    for peak in (3, 20):
        found = np.zeros(len(LENGTHS))
        for seed in range(TRIALS):
            angles = np.random.default_rng(seed).uniform(0, np.pi, len(LENGTHS))
            data = make_frame(shape, trails=0, seed=seed, field=seed).data
            for middle, length, angle in zip(middles, LENGTHS, angles):
                ends = middle + length * np.outer([-0.5, 0.5], [np.cos(angle), np.sin(angle)])
                add_trail(data, ends, peak * NOISE)
            mask = trailmask.find_trails(data).to_mask()
            found += [mask[y, x] for x, y in middles]
        print(f"{peak:4} sigma ", " ".join(f"{fraction:.2f}" for fraction in found / TRIALS))


def all_tables(options):
    print_stack_residuals()
    print_photometry_errors()
    print_short_trail_recall()
