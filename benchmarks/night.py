"""Time a night of 24 MP files from disk to disk, beside detection and a plain copy."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from astropy.io import fits
from measuring import seconds

import trailmask
from trailmask.simulate import make_frame

DIFFERENT_FRAMES = 10


def speed(options):
    count = options.night_frames
    frames = [
        make_frame((4000, 6000), trails=seed % 3, seed=seed).data.clip(0, 65535).astype("u2")
        for seed in range(DIFFERENT_FRAMES)
    ]
    with tempfile.TemporaryDirectory() as folder:
        night, output = Path(folder) / "night", Path(folder) / "output"
        night.mkdir()
        for number in range(count):
            fits.writeto(night / f"{number}.fits", frames[number % DIFFERENT_FRAMES])
        detection = seconds(lambda: [trailmask.find_trails(frame) for frame in frames]) / DIFFERENT_FRAMES
        copy = seconds(lambda: shutil.copytree(night, output)) / count
        shutil.rmtree(output)
        command = [sys.executable, "-m", "trailmask", "mask", night, "-o", output]
        batch = seconds(lambda: subprocess.run(command, check=True, capture_output=True)) / count
        resumed = seconds(lambda: subprocess.run(command, check=True, capture_output=True)) / count
    print(f"detection {detection:.3f} s and a copy {copy:.3f} s for each frame")
    print(
        f"trailmask mask: {1 / batch:.2f} frames a second, {batch / (detection + copy):.2f} times those two"
    )
    print(f"again, with every output kept: {1 / resumed:.1f} frames a second")
