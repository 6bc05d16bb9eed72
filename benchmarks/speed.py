"""Detection on every kind of frame, through every interface, and at every size."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from astropy.io import fits
from astropy.nddata import CCDData
from measuring import best_times, in_new_process, peak_megabytes
from photutils.aperture import CircularAperture
from skies import SENSORS, SIZES, SKIES, TRAILS, light, recorded

import trailmask


def _sizes(options):
    return [f"{size} MP" for size in options.sizes]


def frames(options):
    print("find_trails, warm, in seconds, with the number of trails found")
    print(f"{'':22}", *(f"{sensor:>12}" for sensor in SENSORS), f"{'over plain':>12}")
    for size in _sizes(options):
        shape = SIZES[size]
        plain = partial(trailmask.find_trails, recorded(light(shape, options.seed)))
        for sky, trails in product(SKIES, TRAILS):
            data = light(shape, options.seed, sky, trails)
            jobs = {sensor: partial(trailmask.find_trails, recorded(data, sensor)) for sensor in SENSORS}
            counts = {sensor: len(job()) for sensor, job in jobs.items()}
            times = best_times(jobs | {"plain": plain}, rounds=2)
            cells = (f"{times[sensor]:7.3f} ({counts[sensor]:2})" for sensor in SENSORS)
            print(
                f"{size:6}{sky:9}{trails:7}",
                *cells,
                f"{max(times.values()) / times['plain']:12.2f}",
                flush=True,
            )


def interfaces(options):
    warnings.filterwarnings("ignore", "A trail hides")
    print("Seconds. Cold runs start a new Python; the stacks are of three frames.")
    cases = product(_sizes(options), *((SKIES, TRAILS) if options.full else (["empty"], [3])))
    for size, sky, trails in cases:
        data, columns = light(SIZES[size], options.seed, sky, trails), {}
        for sensor in SENSORS:
            with tempfile.TemporaryDirectory() as folder:
                quick, slow = _jobs(recorded(data, sensor), Path(folder))
                columns[sensor] = best_times(quick, rounds=3) | best_times(slow, rounds=1)
        print(f"\n{f'{size}, {sky} sky, {trails} trails':36}", *(f"{sensor:>8}" for sensor in SENSORS))
        for name in columns["mono"]:
            print(f"{name:36}", *(f"{columns[sensor][name]:8.3f}" for sensor in SENSORS), flush=True)


def _jobs(data, folder):
    ccd, path = CCDData(data, unit="adu"), folder / "a.fits"
    for name in "abc":
        fits.writeto(folder / f"{name}.fits", np.moveaxis(data, 2, 0) if data.ndim == 3 else data)
    apertures = CircularAperture(np.random.default_rng(0).uniform(20, 980, (500, 2)), 5)
    grey = ccd if data.ndim == 2 else ccd[:, :, 0]

    def cold(*words):
        return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)

    command = partial(cold, "-m", "trailmask")
    quick = {
        "find_trails": partial(trailmask.find_trails, ccd),
        "mask_trails": partial(trailmask.mask_trails, ccd),
        "mask_files": partial(trailmask.mask_files, path, folder / "out", overwrite=True),
        "cold: import astropy.nddata": cold("-c", "import astropy.nddata"),
        "cold: trailmask --help": command("--help"),
        "cold: trailmask mask": command("mask", path, "-o", folder / "out", "--overwrite"),
    }
    return quick, {
        "cold: read and mask_trails": cold(
            "-c", "import sys, trailmask as t; t.mask_trails(t.read(sys.argv[1]))", path
        ),
        "subtract_trails": partial(trailmask.subtract_trails, ccd),
        "aperture_photometry, 500 stars": partial(trailmask.aperture_photometry, grey, apertures),
        "combine": partial(trailmask.combine, [ccd] * 3),
        "cold: trailmask stack": command("stack", folder, "-o", folder / "out" / "stack.fits"),
    }


def scaling(options):
    print("find_trails with its mask: ms for each megapixel, and bytes beyond the frame for each pixel")
    with tempfile.TemporaryDirectory() as folder:
        for shape in [SIZES["24 MP"], SIZES["61 MP"], (12_650, 18_974)]:
            np.save(path := Path(folder) / "a.npy", recorded(light(shape, options.seed)))
            (time, added, peak), pixels = in_new_process(_time_and_memory, path), np.prod(shape) / 1e6
            print(f"{pixels:4.0f} MP {time * 1e3 / pixels:6.1f} ms {added / pixels:6.1f} B; {peak:.0f} MB")
    if options.paper_design:
        data = recorded(light(SIZES["24 MP"], options.seed))
        jobs = {
            "trailmask": lambda: trailmask.find_trails(data).to_mask(),
            "the paper's network alone": _paper(options.paper_design),
        }
        for name, time in best_times(jobs).items():
            print(f"24 MP, {name}: {time:.3f} s")


def _time_and_memory(path):
    data = np.load(path)
    trailmask.find_trails(data[:600, :600])
    before = peak_megabytes()
    trailmask.find_trails(data).to_mask()
    peak = peak_megabytes()
    return best_times({0: lambda: trailmask.find_trails(data).to_mask()}, rounds=3)[0], peak - before, peak


def _paper(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    tile = {session.get_inputs()[0].name: np.random.default_rng(0).standard_normal((1, 1, 512, 512), "f4")}
    return lambda: [session.run(None, tile) for _ in range(35)]
