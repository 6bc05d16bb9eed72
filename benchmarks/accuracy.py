"""What stacks keep of trails, how well stars under trails are measured, and the shortest trail found."""

import ccdproc
import numpy as np
from astropy.nddata import StdDevUncertainty
from astropy.stats import mad_std
from photutils.aperture import CircularAperture
from photutils.psf import CircularGaussianPRF

import trailmask
from trailmask.simulate import add_trail, make_frame

SHAPE, SKY, NOISE = (1024, 1024), 1000, 10
PEAKS = [0.5, 1, 2, 5, 20, 200]
STACKERS = {
    "trailmask.combine": trailmask.combine,
    "ccdproc, clipped mean": lambda frames: ccdproc.combine(
        frames, sigma_clip=True, sigma_clip_func=np.ma.median, sigma_clip_dev_func=mad_std
    ),
    "ccdproc, median": lambda frames: ccdproc.combine(frames, method="median"),
}


def stacks():
    print("Mean residual on each track, over the stack's noise, for peaks of", PEAKS, "sigma")
    for count in (3, 10, 30):
        frames = [make_frame(SHAPE, trails=0, seed=seed) for seed in range(count)]
        stars = make_frame(SHAPE, trails=0, seed=99).data - make_frame(SHAPE, trails=0, stars=0, seed=99).data
        tracks = []
        for i, peak in enumerate(PEAKS):
            line = [(0, 80 + 150 * i), (1023, 170 + 150 * i)]
            add_trail(frames[i % count].data, line, peak * NOISE)
            tracks.append(trailmask.Trail(line, 3, SHAPE).to_mask())
        for name, stacker in STACKERS.items():
            residual = stacker(frames).data - stars - SKY
            noise = residual[:60].std()
            left = " ".join(f"{residual[track].mean() / noise:6.2f}" for track in tracks)
            print(f"{count:3} frames  {name:22} noise {noise / NOISE:.3f} sigma  {left}")


def stars_under_trails(radius=6):
    print("Stars of S/N 100 under a subtracted trail that has photon noise")
    y, x = np.indices(SHAPE)
    for peak in (2, 20, 200):
        errors, pulls = [], []
        for seed in range(12):
            rng = np.random.default_rng(seed)
            ccd, light = make_frame(SHAPE, trails=0, stars=0, seed=seed), np.zeros(SHAPE)
            add_trail(
                light,
                [(0, 300), (1023, 700)],
                peak * NOISE,
                fwhm=rng.uniform(3, 5),
                power=rng.uniform(2.5, 4.5),
            )
            along = np.arange(40, 950, 90) + rng.uniform(0, 50, 11)
            apertures = CircularAperture(
                np.c_[along, 300 + along * 400 / 1023 + rng.uniform(-4, 4, 11)], radius
            )
            variance = NOISE**2 * (1 + light / SKY)
            fluxes = 100 * np.sqrt(apertures.do_photometry(variance)[0])
            for flux, (x0, y0) in zip(fluxes, apertures.positions):
                light += CircularGaussianPRF(flux=flux, x_0=x0, y_0=y0, fwhm=3)(x, y)
            ccd.data = ccd.data - SKY + light + rng.normal(0, np.sqrt(variance - NOISE**2))
            ccd.uncertainty = StdDevUncertainty(np.sqrt(variance))
            table = trailmask.aperture_photometry(trailmask.subtract_trails(ccd), apertures)
            errors += list(table["aperture_sum"].value / fluxes - 1)
            pulls += list((table["aperture_sum"].value - fluxes) / table["aperture_sum_err"].value)
        print(
            f"{peak:4} sigma  median |error| {np.median(np.abs(errors)):.2%}  bias {np.mean(errors):+.2%}"
            f"  scatter over stated error {np.std(pulls):.2f}"
        )


def short_trails(shape=(1500, 1500), lengths=(15, 20, 25, 30, 40, 60)):
    print("Share of 30 trails found, for lengths of", lengths, "pixels")
    for peak in (3, 20):
        found = np.zeros(len(lengths))
        for seed in range(30):
            rng, data = np.random.default_rng(seed), make_frame(shape, trails=0, seed=seed, field=seed).data
            middles = [np.array([250 + 500 * (i % 3), 400 + 700 * (i // 3)]) for i in range(len(lengths))]
            for middle, length, angle in zip(middles, lengths, rng.uniform(0, np.pi, len(lengths))):
                add_trail(
                    data,
                    middle + np.outer([-0.5, 0.5], [np.cos(angle), np.sin(angle)]) * length,
                    peak * NOISE,
                )
            mask = trailmask.find_trails(data).to_mask()
            found += [mask[y, x] for x, y in middles]
        print(f"{peak:4} sigma ", " ".join(f"{share:.2f}" for share in found / 30))


def all_tables(options):
    stacks()
    stars_under_trails()
    short_trails()
