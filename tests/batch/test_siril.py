"""Siril, on masked files and with the exported frames."""

import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from astropy.io import fits

from helpers import NOISE
from trailmask import Trail
from trailmask.cli import main
from trailmask.simulate import add_trail, make_frame

SHAPE = (300, 400)
LINE = [(0, 40), (399, 130)]
BAYER = np.array([[1, 0], [2, 1]])
X_TRANS = np.array(
    [
        [1, 1, 0, 1, 1, 2],
        [1, 1, 2, 1, 1, 0],
        [2, 0, 1, 0, 2, 1],
        [1, 1, 2, 1, 1, 0],
        [1, 1, 0, 1, 1, 2],
        [0, 2, 1, 2, 0, 1],
    ]
)
BLACK_LEVEL = 512

pytestmark = pytest.mark.skipif(not shutil.which("siril-cli"), reason="needs Siril")


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("lights", "darks", "flats"):
        Path(folder).mkdir()


def run_siril(*commands):
    Path("script.ssf").write_text("\n".join(["requires 1.0.0", "setext fits", *commands, ""]))
    command = ["siril-cli", "-d", Path.cwd(), "-s", "script.ssf"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    assert "Script execution finished successfully" in result.stdout, result.stdout


def convert(folder, name):
    """The commands that turn a folder into a sequence in the folder ``work``."""
    top = Path.cwd()
    return [f"cd {top / folder}", f"convert {name} -out={top / 'work'}", f"cd {top / 'work'}"]


def write_dng(path, data, pattern=BAYER):
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50708, "s", 0, "test camera"),
        (33421, "H", 2, pattern.shape),  # CFARepeatPatternDim
        (33422, "B", pattern.size, tuple(pattern.flat)),
        (50714, "H", 1, BLACK_LEVEL),
    ]
    extra = [(*tag, True) for tag in tags]
    tifffile.imwrite(f"{path}.dng", data, photometric="cfa", extratags=extra, subfiletype=0)


def write_top_down_fits(path, data):
    fits.writeto(f"{path}.fits", data, fits.Header({"ROWORDER": "TOP-DOWN", "BAYERPAT": "GRBG"}))


WRITERS = {
    "bayer raw": write_dng,
    "x-trans raw": lambda path, data: write_dng(path, data, X_TRANS),
    "top-down fits": write_top_down_fits,
    "png": lambda path, data: cv2.imwrite(f"{path}.png", data),
    "tiff": lambda path, data: tifffile.imwrite(f"{path}.tif", data),
}


def make_light(seed, *, has_trail):
    light = make_frame(SHAPE, trails=0, seed=seed, field=0).data.clip(0, 30_000)
    if has_trail:
        add_trail(light, LINE, 100 * NOISE)
    return light


@pytest.mark.parametrize("rows", [300, 299])
@pytest.mark.parametrize("camera", WRITERS)
def test_export_is_what_siril_makes_of_the_frame(camera, rows):
    WRITERS[camera]("lights/a", (make_light(0, has_trail=True)[:rows] + BLACK_LEVEL).astype("u2"))
    assert main(["mask", "lights", "--masks-only", "--export", "zero"]) == 0
    run_siril(*convert("lights", "own"))
    expected, expected_header = fits.getdata("work/own_00001.fits", header=True)
    (path,) = Path("masked/zero").iterdir()
    exported, header = fits.getdata(path, header=True)
    assert exported.dtype == expected.dtype
    assert 0.01 < np.mean(exported == 0) < 0.1
    np.testing.assert_array_equal(exported[exported != 0], expected[exported != 0])
    assert header.get("BAYERPAT") == expected_header.get("BAYERPAT")
    if "BAYERPAT" in header:
        assert header["ROWORDER"] == expected_header["ROWORDER"]


@pytest.mark.parametrize("camera", ["bayer raw", "top-down fits"])
def test_recipe_from_raw_frames_to_the_stack(camera):
    """The stack must be the one that Siril makes of the same night without the satellite."""
    rng = np.random.default_rng(0)
    y, x = np.indices(SHAPE)
    response = (1 - ((x - 150) ** 2 + (y - 60) ** 2) / 4e5) * np.array([0.7, 1, 0.5])[BAYER[y % 2, x % 2]]
    dark = BLACK_LEVEL + 3000 * (rng.random(SHAPE) < 1e-3)
    Path("clean").mkdir()
    for number in range(3):
        frames = {
            "lights": make_light(number, has_trail=number == 1) * response + dark,
            "clean": make_light(number, has_trail=False) * response + dark,
            "darks": rng.normal(dark, 2),
            "flats": rng.normal(20_000 * response + BLACK_LEVEL, 20),
        }
        for folder, data in frames.items():
            WRITERS[camera](f"{folder}/{number}", data.round().astype("u2"))
        for name in (f"{number}.jpg", f"{number}_thn.jpg"):  # as a Seestar saves them
            cv2.imwrite(f"lights/{name}", (frames["lights"][::2, ::2] / 16).clip(0, 255).astype("u1"))
    assert main(["mask", "lights", "--masks-only", "--export", "subtract"]) == 0

    version = subprocess.run(["siril-cli", "-v"], capture_output=True, text=True).stdout
    calibrate = "preprocess" if "siril 1.0" in version else "calibrate"
    commands = [*convert("darks", "dark"), "stack dark rej 3 3 -nonorm"]
    commands += [
        *convert("flats", "flat"),
        f"{calibrate} flat -bias=dark_stacked",
        "stack pp_flat rej 3 3 -norm=mul",
    ]
    for folder, name in [("masked/subtract", "light"), ("clean", "clean")]:
        commands += convert(folder, name)
        commands.append(
            f"{calibrate} {name} -dark=dark_stacked -flat=pp_flat_stacked -cfa -equalize_cfa -debayer"
        )
        commands.append(f"stack pp_{name} rej n -nonorm -out={name}_result")
    run_siril(*commands)

    stack, header = fits.getdata("work/light_result.fits", header=True)
    expected = fits.getdata("work/clean_result.fits")
    assert stack.shape == (3, *SHAPE)
    assert len(list(Path("work").glob("pp_light_*.fits"))) == 3
    error = (stack - expected) / np.median(expected) * 1000 / NOISE  # in one frame's noise
    if header["ROWORDER"] == "BOTTOM-UP":
        error = error[:, ::-1]
    assert np.abs(error[:, ~Trail(LINE, 60, SHAPE).to_mask()]).max() < 0.01
    assert np.abs(error[:, Trail(LINE, 3, SHAPE).to_mask()].mean(axis=1)).max() < 0.2


@pytest.mark.parametrize(
    ("folder", "method", "has_trail"),
    [("lights", "rej n", True), ("masked/zero", "rej n", False), ("masked/fill", "median", False)],
)
def test_stack_of_calibrated_frames(folder, method, has_trail):
    for number in range(4):
        fits.writeto(f"lights/{number}.fits", make_light(number, has_trail=number == 1).astype("u2"))
    assert main(["mask", "lights", "--masks-only", "--export", "zero,fill"]) == 0
    run_siril("set16bits", *convert(folder, "light"), f"stack light {method} -nonorm -out=result")
    clean = np.mean([make_light(number, has_trail=False) for number in range(4)], axis=0)
    residual = fits.getdata("work/result.fits") - clean
    excess = residual[Trail(LINE, 3, SHAPE).to_mask()].mean() - np.median(residual)
    assert excess > 10 * NOISE if has_trail else abs(excess) < 0.1 * NOISE


def test_a_mask_is_never_taken_for_an_exposure():
    light = make_light(0, has_trail=True)
    frames = {"a": (light / 16).clip(0, 255).astype("u1"), "b": light.astype("u2"), "c": light / 65535}
    frames["d"] = np.stack([frames["a"]] * 3)
    for name, data in frames.items():
        fits.writeto(f"lights/{name}.fits", data)
    assert main(["mask", "lights"]) == 0
    run_siril(*convert("masked", "light"))
    converted = sorted(Path("work").glob("light_*.fits"))
    assert len(converted) == len(frames)
    for path, data in zip(converted, frames.values()):
        np.testing.assert_array_equal(fits.getdata(path), data)
