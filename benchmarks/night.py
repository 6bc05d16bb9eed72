"""Time a night of 24 MP files from disk to disk, beside detection and a plain copy."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from measuring import seconds

import trailmask
from trailmask.simulate import make_frame

SHAPE = (4000, 6000)  # rows and columns
DIFFERENT_FRAMES = 10  # the night repeats these, since simulating a frame takes longer than masking it


def speed(options):
    """Print the times for a night of `options.night_frames` files."""
    count = options.night_frames
    frames = [make_camera_frame(seed) for seed in range(DIFFERENT_FRAMES)]
    with tempfile.TemporaryDirectory() as folder:
        night = Path(folder) / "night"
        output = Path(folder) / "output"
        night.mkdir()
        for number in range(count):
            fits.writeto(night / f"{number}.fits", frames[number % DIFFERENT_FRAMES])
        detection = seconds(lambda: [trailmask.find_trails(frame) for frame in frames]) / DIFFERENT_FRAMES
        copy = seconds(lambda: shutil.copytree(night, output)) / count
        shutil.rmtree(output)
        command = [sys.executable, "-m", "trailmask", "mask", night, "-o", output]
        mask_night = partial(subprocess.run, command, check=True, capture_output=True)
        batch = seconds(mask_night) / count
        resumed = seconds(mask_night) / count
    overhead = batch / (detection + copy)
    print(f"detection {detection:.3f} s and a copy {copy:.3f} s for each frame")
    print(f"trailmask mask: {1 / batch:.2f} frames a second, {overhead:.2f} times those two")
    print(f"again, with every output kept: {1 / resumed:.1f} frames a second")


def make_camera_frame(seed):
    """Return a 16-bit frame with no, one or two trails."""
    frame = make_frame(SHAPE, trails=seed % 3, seed=seed)
    return frame.data.clip(0, np.iinfo(np.uint16).max).astype(np.uint16)
