import ccdproc
import matplotlib.pyplot as plt
import numpy as np
from astropy import units as u
from astropy.nddata import CCDData
from photutils.aperture import CircularAnnulus, CircularAperture
from photutils.aperture import aperture_photometry as plain_photometry
from photutils.psf import CircularGaussianPRF
from scipy import ndimage

import trailmask
from trailmask.simulate import add_trail, make_frame

# Simulate a night. With real data, read each file with trailmask.read.
rng = np.random.default_rng(0)
y, x = np.indices((400, 500))
response = 1 - ((x - 250) ** 2 + (y - 200) ** 2) / 8e5
response /= response.mean()
field = make_frame(x.shape, trails=0, field=3).data - make_frame(x.shape, trails=0, stars=0).data
field[170:230, 220:280] = 0  # room for the variable star
star = np.array([250.0, 200.0])
true_flux = 20_000 * (1 + 0.15 * np.sin(np.arange(12) / 2))
dithers = rng.integers(-6, 7, (12, 2))


def expose(light, kind):
    counts = rng.poisson(np.maximum(light * response, 0)) + rng.normal(300, 4, x.shape)
    return CCDData(counts, unit="adu", meta={"IMAGETYP": kind})


lights = []
for number, (flux, dither) in enumerate(zip(true_flux, dithers)):
    scene = field + CircularGaussianPRF(flux=flux, x_0=star[0], y_0=star[1], fwhm=3)(x, y) + 200 + 10 * number
    if number % 4 == 3:
        add_trail(scene, [(0, 60 * number - 40), (499, 440 - 60 * number + 90 * (number == 7))], 300)
    lights.append(expose(np.roll(scene, dither[::-1], axis=(0, 1)), "light"))
biases = [expose(0, "bias") for _ in range(9)]
flats = [expose(30_000, "flat") for _ in range(9)]

# Calibrate. Bias and flat frames are neither searched nor levelled.
gain = 1 * u.electron / u.adu
bias = ccdproc.gain_correct(trailmask.combine(biases, method="median"), gain)
flat = trailmask.combine([ccdproc.ccd_process(one, gain=gain, master_bias=bias) for one in flats])
steps = {"gain": gain, "readnoise": 4 * u.electron, "error": True, "master_bias": bias, "master_flat": flat}
calibrated = [trailmask.mask_trails(trailmask.ccd_process(light, **steps)) for light in lights]

# Align and stack. The masks move with the frames.
aligned = [
    trailmask.transform_image(ccd, ndimage.shift, shift=-dither[::-1])
    for ccd, dither in zip(calibrated, dithers)
]
stack = trailmask.combine(aligned)

# Measure the star in each frame, with the trails subtracted and without trailmask.
fluxes, errors, crossed, plain = [], [], [], []
for ccd, dither in zip(calibrated, dithers):
    apertures = [CircularAperture(star + dither, 5), CircularAnnulus(star + dither, 10, 20)]
    (row,) = trailmask.aperture_photometry(trailmask.subtract_trails(ccd), apertures)
    sky = row["aperture_sum_1"].value / row["unmasked_area_1"] * row["unmasked_area_0"]
    fluxes.append(row["aperture_sum_0"].value - sky)
    errors.append(row["aperture_sum_err_0"].value)
    crossed.append(row["trail"])
    plain.append(plain_photometry(ccd.data, apertures[0])["aperture_sum"][0] - sky)

figure, axes = plt.subplot_mosaic("ab;cc", figsize=(9, 7), layout="constrained")
for name, title, image in [
    ("a", "Plain mean", np.mean([ccd.data for ccd in aligned], axis=0)),
    ("b", "trailmask.combine", stack.data),
]:
    axes[name].imshow(image - np.nanmedian(image), vmin=-15, vmax=50, cmap="gray", origin="lower")
    axes[name].set(title=title, xticks=[], yticks=[])
axes["c"].plot(true_flux, color="0.7", label="truth")
axes["c"].plot(plain, "x", color="tab:red", label="without trailmask")
axes["c"].errorbar(range(12), fluxes, errors, fmt=".", color="k", label="trails subtracted")
axes["c"].scatter(np.flatnonzero(crossed), np.array(fluxes)[crossed], 150, "none", edgecolors="k")
axes["c"].set(xlabel="frame", ylabel="flux (electrons)")
axes["c"].legend()
