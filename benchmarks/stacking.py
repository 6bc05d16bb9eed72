"""Time and memory of combine beside ccdproc's, on the same masked frames."""

import tempfile
from pathlib import Path

import ccdproc
from astropy.io import fits
from measuring import in_new_process, peak_megabytes, seconds
from skies import recorded

import trailmask
from trailmask.simulate import make_frame

CASES = {"mean": {}, "median": {"method": "median"}, "clipped mean": {"sigma_clip": True}}


def run(library, paths, options):
    """The best time, the peak memory of the whole process, and how much of it the call added."""
    frames = [trailmask.read(path) for path in paths]
    for frame in frames:
        frame.flags = None
    combine = {"ccdproc": ccdproc.combine, "trailmask": trailmask.combine}[library]
    before = peak_megabytes()
    time = min(seconds(lambda: combine(frames, **options)) for _ in range(2))
    return time, peak_megabytes(), peak_megabytes() - before


def run_on_files(paths):
    return seconds(lambda: trailmask.combine(paths, sigma_clip=True)), peak_megabytes()


def hundred(options):
    """It takes 10 GB of disk."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.fits" for number in range(100)]
        for seed, path in enumerate(paths):
            fits.writeto(path, recorded(make_frame((4000, 6000), trails=seed % 2, seed=seed).data))
        time, peak = in_new_process(run_on_files, paths)
    print(f"100 files of 24 MP, searched and clipped: {time:.0f} s, {peak:.0f} MB")


def beside_ccdproc(options):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.fits" for number in range(10)]
        for seed, path in enumerate(paths):
            trailmask.mask_trails(make_frame((2000, 3000), seed=options.seed + seed)).write(path)
        for name, case in CASES.items():
            for library in ("ccdproc", "trailmask"):
                time, peak, added = in_new_process(run, library, paths, case)
                print(f"{name:13} {library:10} {time:6.2f} s {peak:6.0f} MB peak {added:6.0f} MB added")
