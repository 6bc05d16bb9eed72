"""Time detection through each interface, and measure its memory."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from astropy.io import fits
from astropy.nddata import CCDData
from measuring import best_times, in_new_process, peak_megabytes

import trailmask
from trailmask.simulate import make_frame

SHAPES = {"1 MP": (1000, 1000), "2.9 MP": (1700, 1700), "24 MP": (4000, 6000), "61 MP": (6388, 9576)}


def frame(size, trails=3, stars=400):
    return make_frame(SHAPES[size], trails=trails, stars=stars, seed=7).data.clip(0, 65535).astype("u2")


def find(data):
    return trailmask.find_trails(data).to_mask()


def paper_design(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    tile = {session.get_inputs()[0].name: np.random.default_rng(0).standard_normal((1, 1, 512, 512), "f4")}
    return lambda: [session.run(None, tile) for _ in range(35)]


def peak_memory(path, function):
    getattr(trailmask, function)(np.load(path))
    return peak_megabytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--paper-design", type=Path, help="an ONNX file of the paper's network, timed on 35 tiles"
    )
    reference = parser.parse_args().paper_design
    plain = frame("24 MP")
    jobs = {f"find_trails, {size}": partial(find, frame(size)) for size in SHAPES}
    for name, data in {
        "no trail": frame("24 MP", trails=0),
        "40 trails": frame("24 MP", trails=40),
        "crowded": frame("24 MP", stars=10_000),
        "undebayered": (plain * np.tile([[0.5, 1], [1, 0.3]], (2000, 3000))).astype("u2"),
        "colour": np.stack([plain] * 3, axis=2),
    }.items():
        jobs[f"find_trails, 24 MP, {name}"] = partial(find, data)
    jobs["mask_trails, 24 MP"] = partial(trailmask.mask_trails, CCDData(plain, unit="adu"))
    jobs["subtract_trails, 24 MP"] = partial(trailmask.subtract_trails, CCDData(plain, unit="adu"))
    if reference:
        jobs["the paper's network alone, 24 MP"] = paper_design(reference)

    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        fits.writeto(folder / "a.fits", plain)
        for name, words in {
            "trailmask --help": ["--help"],
            "trailmask mask, 24 MP, cold start": [
                "mask",
                folder / "a.fits",
                "-o",
                folder / "out",
                "--overwrite",
            ],
        }.items():
            jobs[name] = partial(
                subprocess.run, [sys.executable, "-m", "trailmask", *words], check=True, capture_output=True
            )
        for name, time in best_times(jobs).items():
            print(f"{name:40} {time:6.3f} s")
        np.save(folder / "a.npy", frame("61 MP"))
        for function in ("find_trails", "mask_trails"):
            peak = in_new_process(peak_memory, folder / "a.npy", function)
            print(f"{function + ', 61 MP, whole process':40} {peak:6.0f} MB")


if __name__ == "__main__":
    main()
