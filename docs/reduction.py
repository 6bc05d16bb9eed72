import ccdproc
import matplotlib.pyplot as plt
import numpy as np
from astropy import units as u
from astropy.nddata import CCDData
from photutils.psf import CircularGaussianPRF

import trailmask
from trailmask.simulate import add_trail, make_frame

# Simulate a night. With real data, read each file with trailmask.read.
rng = np.random.default_rng(0)
y, x = np.indices((400, 500))
response = 1 - ((x - 250) ** 2 + (y - 200) ** 2) / 8e5
response /= response.mean()
field = make_frame(x.shape, trails=0, field=3).data - make_frame(x.shape, trails=0, stars=0).data
stars = {(250, 200): 40_000, (110, 90): 150_000, (400, 120): 100_000}  # the target and two comparison stars
for x_star, y_star in stars:
    field[np.hypot(x - x_star, y - y_star) < 30] = 0
variation = 1 + 0.15 * np.sin(np.arange(12) / 2)


def expose(light, kind):
    counts = rng.poisson(np.maximum(light * response, 0)) + rng.normal(300, 4, x.shape)
    return CCDData(counts, unit="adu", meta={"IMAGETYP": kind})


lights = []
for number in range(12):
    scene = field.copy()
    for (x_star, y_star), flux, factor in zip(stars, stars.values(), [variation[number], 1, 1]):
        scene += CircularGaussianPRF(flux=flux * factor, x_0=x_star, y_0=y_star, fwhm=3)(x, y)
    scene += 200 + 10 * number
    if number % 4 == 3:
        add_trail(scene, [(0, 60 * number - 40), (499, 440 - 60 * number + 90 * (number == 7))], 300)
    dither = rng.integers(-6, 7, 2) if number else (0, 0)
    lights.append(expose(np.roll(scene, dither, axis=(0, 1)), "light"))
biases = [expose(0, "bias") for _ in range(9)]
flats = [expose(30_000, "flat") for _ in range(9)]

# Calibrate. Bias and flat frames are neither searched nor levelled.
gain = 1 * u.electron / u.adu
bias = ccdproc.gain_correct(trailmask.combine(biases, method="median"), gain)
flat = trailmask.combine([ccdproc.ccd_process(ccd, gain=gain, master_bias=bias) for ccd in flats])
steps = {"gain": gain, "readnoise": 4 * u.electron, "error": True, "master_bias": bias, "master_flat": flat}
calibrated = [trailmask.mask_trails(trailmask.ccd_process(light, **steps)) for light in lights]

# Align and stack. The masks move with the frames.
aligned = trailmask.align(calibrated)
stack = trailmask.combine(aligned)

# Measure the star against the two others, with the trails subtracted.
target, *comparisons = stars
curve = trailmask.light_curve(calibrated, target, comparisons)

figure, axes = plt.subplot_mosaic("ab;cc", figsize=(9, 7), layout="constrained")
for name, title, image in [
    ("a", "Plain mean", np.mean([ccd.data for ccd in aligned], axis=0)),
    ("b", "trailmask.combine", stack.data),
]:
    axes[name].imshow(image - np.nanmedian(image), vmin=-15, vmax=50, cmap="gray", origin="lower")
    axes[name].set(title=title, xticks=[], yticks=[])
crossed = curve[curve["star_trail"][:, 0]]
axes["c"].plot(variation / np.median(variation), color="0.7", label="truth")
axes["c"].errorbar(curve["frame"], curve["flux"], curve["flux_err"], fmt=".", color="k", label="measured")
axes["c"].scatter(crossed["frame"], crossed["flux"], 150, "none", edgecolors="k", label="under a trail")
axes["c"].set(xlabel="frame", ylabel="relative flux")
axes["c"].legend()
