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

PAPER_TILES = 35  # of 512 by 512 pixels, in a frame of 24 MP binned by 2
SCALING_SHAPES = [SIZES["24 MP"], SIZES["61 MP"], (12_650, 18_974)]


def frames(options):
    print("find_trails, warm, in seconds, with the number of trails found")
    print(f"{'':22}", *(f"{sensor:>12}" for sensor in SENSORS), f"{'over plain':>12}")
    for size in _name_sizes(options):
        plain = partial(trailmask.find_trails, recorded(light(SIZES[size], options.seed)))
        for sky, trails in product(SKIES, TRAILS):
            data = light(SIZES[size], options.seed, sky, trails)
            jobs = {sensor: partial(trailmask.find_trails, recorded(data, sensor)) for sensor in SENSORS}
            counts = {sensor: len(job()) for sensor, job in jobs.items()}
            times = best_times(jobs | {"plain": plain}, rounds=2)
            cells = [f"{times[sensor]:7.3f} ({counts[sensor]:2})" for sensor in SENSORS]
            slowdown = max(times.values()) / times["plain"]
            print(f"{size:6}{sky:9}{trails:7}", *cells, f"{slowdown:12.2f}", flush=True)


def interfaces(options):
    warnings.filterwarnings("ignore", "A trail hides")
    print("Seconds. Cold runs start a new Python; the stacks are of three frames.")
    skies = SKIES if options.full else ["empty"]
    trail_counts = TRAILS if options.full else [3]
    for size, sky, trails in product(_name_sizes(options), skies, trail_counts):
        data = light(SIZES[size], options.seed, sky, trails)
        columns = {}
        for sensor in SENSORS:
            with tempfile.TemporaryDirectory() as folder:
                quick, slow = _make_jobs(recorded(data, sensor), Path(folder))
                columns[sensor] = best_times(quick, rounds=3) | best_times(slow, rounds=1)
        title = f"{size}, {sky} sky, {trails} trails"
        print(f"\n{title:36}", *(f"{sensor:>8}" for sensor in SENSORS))
        for name in columns["mono"]:
            print(f"{name:36}", *(f"{columns[sensor][name]:8.3f}" for sensor in SENSORS), flush=True)


def scaling(options):
    print("find_trails with its mask: ms for each megapixel, and bytes beyond the frame for each pixel")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.npy"
        for shape in SCALING_SHAPES:
            np.save(path, recorded(light(shape, options.seed)))
            time, added, peak = in_new_process(_measure_time_and_memory, path)
            size = np.prod(shape) / 1e6
            print(f"{size:4.0f} MP {time * 1e3 / size:6.1f} ms {added / size:6.1f} B; {peak:.0f} MB")
    if options.paper_design:
        jobs = {
            "trailmask": partial(_find_mask, recorded(light(SIZES["24 MP"], options.seed))),
            "the paper's network alone": _make_paper_job(options.paper_design),
        }
        for name, time in best_times(jobs).items():
            print(f"24 MP, {name}: {time:.3f} s")


def _name_sizes(options):
    return [f"{size} MP" for size in options.sizes]


def _find_mask(data):
    return trailmask.find_trails(data).to_mask()


def _make_jobs(data, folder):
    """Make the quick jobs and the slow ones, by name."""
    for name in "abc":
        fits.writeto(folder / f"{name}.fits", np.moveaxis(data, 2, 0) if data.ndim == 3 else data)
    path = folder / "a.fits"
    output = folder / "out"
    ccd = CCDData(data, unit="adu")
    grey = ccd if data.ndim == 2 else ccd[:, :, 0]
    apertures = CircularAperture(np.random.default_rng(0).uniform(20, 980, (500, 2)), r=5)

    def python(*words):
        return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)

    command = partial(python, "-m", "trailmask")
    quick = {
        "find_trails": partial(trailmask.find_trails, ccd),
        "mask_trails": partial(trailmask.mask_trails, ccd),
        "mask_files": partial(trailmask.mask_files, path, output, overwrite=True),
        "cold: import astropy.nddata": python("-c", "import astropy.nddata"),
        "cold: trailmask --help": command("--help"),
        "cold: trailmask mask": command("mask", path, "-o", output, "--overwrite"),
    }
    script = "import sys, trailmask; trailmask.mask_trails(trailmask.read(sys.argv[1]))"
    slow = {
        "cold: read and mask_trails": python("-c", script, path),
        "subtract_trails": partial(trailmask.subtract_trails, ccd),
        "aperture_photometry, 500 stars": partial(trailmask.aperture_photometry, grey, apertures),
        "combine": partial(trailmask.combine, [ccd] * 3),
        "cold: trailmask stack": command("stack", folder, "-o", output / "stack.fits"),
    }
    return quick, slow


def _measure_time_and_memory(path):
    """Return the seconds, the megabytes that a search adds, and the process's peak."""
    data = np.load(path)
    trailmask.find_trails(data[:600, :600])  # loads the libraries and the networks
    before = peak_megabytes()
    _find_mask(data)
    peak = peak_megabytes()
    times = best_times({"search": partial(_find_mask, data)}, rounds=3)
    return times["search"], peak - before, peak


def _make_paper_job(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    tile = np.random.default_rng(0).standard_normal((1, 1, 512, 512), np.float32)
    inputs = {session.get_inputs()[0].name: tile}
    return lambda: [session.run(None, inputs) for _ in range(PAPER_TILES)]
