"""A whole night: exports, corrections, the table, and runs that are long or cut short."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import trailmask
from helpers import LINE, NOISE, sky, with_trails
from trailmask.cli import main
from trailmask.simulate import add_trail, make_frame

COMMAND = [sys.executable, "-m", "trailmask", "mask", "night"]


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "night").mkdir()
    return tmp_path / "night"


def fill(night, count, **cards):
    for seed in range(count):
        data = make_frame((512, 512), seed=seed).data.astype("u2")
        fits.writeto(night / f"{seed:02}.fits", data, fits.Header(cards))


def mask(*options):
    return main(["mask", "night", *options])


def test_exports(night, tmp_path):
    data = with_trails(LINE, peak=50).astype("u2")
    bad = np.zeros(data.shape, "u1")
    bad[:, 40] = 1
    fits.HDUList([fits.PrimaryHDU(data), fits.ImageHDU(bad, name="MASK")]).writeto(night / "a.fits")
    assert mask() == mask("--export", "png,weight,flag,zero,fill,subtract") == 0
    trail = fits.getdata("masked/a.fits", "TRAILMASK") == 1
    with Image.open("masked/png/a.mask.png") as picture:
        np.testing.assert_array_equal(picture, 255 * trail)
    np.testing.assert_array_equal(fits.getdata("masked/weight/a.weight.fits"), ~trail & (bad == 0))
    np.testing.assert_array_equal(fits.getdata("masked/flag/a.flag.fits"), 1024 * trail + bad)
    np.testing.assert_array_equal(fits.getdata("masked/zero/a.fits"), np.where(trail, 0, data))
    filled, subtracted = (fits.getdata(f"masked/{kind}/a.fits") for kind in ("fill", "subtract"))
    assert filled.dtype == subtracted.dtype == data.dtype
    np.testing.assert_array_equal(filled[~trail], data[~trail])
    assert (filled[trail].mean(), filled[trail].std()) == pytest.approx((1000, NOISE), abs=1.5)
    assert np.abs(subtracted - sky())[trail].mean() < 0.25 * NOISE
    fits.writeto("masked/zero/a.fits", data, overwrite=True)
    assert mask("--export", "zero") == 1


def scar(image, clean):
    residual = image.astype(float) - clean
    track = trailmask.Trail(LINE, 3, clean.shape).to_mask()
    return np.mean(residual[track]) - np.median(residual)


@pytest.fixture
def crossed_night(night, wcs):
    clean = [make_frame((512, 512), trails=0, seed=seed).data.clip(0, 60_000) for seed in range(4)]
    for number, data in enumerate(np.copy(clean)):
        add_trail(data, LINE, 100 * NOISE * (number == 1))
        fits.writeto(night / f"{number}.fits", data.astype("u2"), wcs.to_header())
    return np.mean(clean, axis=0)


@pytest.mark.skipif(not shutil.which("SWarp"), reason="needs SWarp")
def test_swarp_rejects_the_trail(crossed_night):
    assert mask("--masks-only", "--export", "weight") == 0
    frames, weights = (
        ",".join(pattern.format(i) for i in range(4))
        for pattern in ("night/{}.fits", "masked/weight/{}.weight.fits")
    )
    command = [
        "SWarp",
        *frames.split(","),
        "-COMBINE_TYPE",
        "WEIGHTED",
        "-IMAGE_SIZE",
        "512,512",
        "-SUBTRACT_BACK",
        "N",
    ]
    command += ["-CENTER_TYPE", "MANUAL", "-CENTER", "150,2", "-RESAMPLE", "N"]
    for extra, left in [([], 200), (["-WEIGHT_TYPE", "MAP_WEIGHT", "-WEIGHT_IMAGE", weights], 0)]:
        subprocess.run(command + extra, check=True, capture_output=True)
        assert scar(fits.getdata("coadd.fits"), crossed_night) == pytest.approx(left, rel=0.3, abs=1)


@pytest.mark.skipif(not shutil.which("siril-cli"), reason="needs Siril")
@pytest.mark.parametrize(
    ("folder", "method", "left"),
    [
        ("night", "rej n", None),
        ("masked/zero", "rej n", 0),
        ("masked/fill", "median", 0),
        ("masked/subtract", "rej n", 0),
    ],
)
def test_siril_rejects_the_trail(crossed_night, tmp_path, folder, method, left):
    assert mask("--masks-only", "--export", "zero,fill,subtract") == 0
    script = f"requires 1.0.0\nset16bits\nsetext fits\ncd {folder}\nconvert light -out={tmp_path}/work\n"
    script += f"cd {tmp_path}/work\nstack light {method} -nonorm -out=result\n"
    (tmp_path / "stack.ssf").write_text(script)
    subprocess.run(
        ["siril-cli", "-d", tmp_path, "-s", "stack.ssf"],
        check=True,
        capture_output=True,
        env=os.environ | {"HOME": str(tmp_path)},
    )
    found = scar(fits.getdata("work/result.fits"), crossed_night)
    assert found > 100 if left is None else abs(found) < 1
