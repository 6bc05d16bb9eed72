"""Time and memory of combine beside ccdproc's, on the same masked frames."""

import argparse
import tempfile
from pathlib import Path

import ccdproc
from astropy.io import fits
from measuring import in_new_process, peak_megabytes, seconds

import trailmask
from trailmask.simulate import make_frame

CASES = {"mean": {}, "median": {"method": "median"}, "clipped mean": {"sigma_clip": True}}


def run(library, paths, options):
    """The best time, the peak memory of the whole process, and how much of it the call added."""
    frames = [trailmask.read(path) for path in paths]
    for frame in frames:
        frame.flags = None
    combine, before = {"ccdproc": ccdproc, "trailmask": trailmask}[library].combine, peak_megabytes()
    time = min(seconds(lambda: combine(frames, **options)) for _ in range(2))
    return time, peak_megabytes(), peak_megabytes() - before


def run_on_files(paths):
    return seconds(lambda: trailmask.combine(paths, sigma_clip=True)), peak_megabytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--hundred", action="store_true", help="stack 100 raw 24 MP files instead (10 GB of disk)"
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.fits" for number in range(100)]
        if parser.parse_args().hundred:
            for seed, path in enumerate(paths):
                fits.writeto(
                    path,
                    make_frame((4000, 6000), trails=seed % 2, seed=seed).data.clip(0, 65535).astype("u2"),
                )
            print(
                "100 files of 24 MP, searched and clipped: {:.0f} s, {:.0f} MB".format(
                    *in_new_process(run_on_files, paths)
                )
            )
            return
        for seed, path in enumerate(paths[:10]):
            trailmask.mask_trails(make_frame((2000, 3000), seed=seed)).write(path)
        for name, options in CASES.items():
            for library in ("ccdproc", "trailmask"):
                time, peak, added = in_new_process(run, library, paths[:10], options)
                print(f"{name:13} {library:10} {time:6.2f} s {peak:6.0f} MB peak {added:6.0f} MB added")


if __name__ == "__main__":
    main()
