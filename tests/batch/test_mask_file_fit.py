"""A mask file follows its frame through edits, and says when it can't."""

import ntpath
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image, PngImagePlugin

import trailmask
from helpers import DATA, covered, with_trails
from trailmask.cli import main

SHAPE = (192, 192)
LINE = [(0, 30), (191, 70)]


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("night").mkdir()


@pytest.fixture
def pixels():
    return with_trails(LINE, shape=SHAPE)


def mask(options=""):
    return main(["mask", "night", "--masks-only", "--threads", "1", *options.split()])


def make_plane(*columns, value=1, dtype="u1", name="MASK"):
    plane = np.zeros(SHAPE, dtype)
    plane[:, list(columns)] = value
    return fits.ImageHDU(plane, name=name)


def write_frame(pixels, *planes):
    fits.HDUList([fits.PrimaryHDU(pixels), *planes]).writeto("night/a.fits", overwrite=True)


def list_bad_columns():
    ccd = trailmask.read("night/a.fits")
    assert covered(ccd.mask, LINE) == 1
    columns = np.flatnonzero(ccd.mask.all(axis=0)).tolist()
    if columns:  # where they cross the trail too, or subtracting it would unmask them
        assert np.flatnonzero(ccd.premask.all(axis=0)).tolist() == columns
    return columns


@pytest.mark.parametrize("kind", ["float", "unsigned", "scaled", "fz", "gz"])
def test_it_survives_a_header_that_grows(pixels, kind):
    hdus = [fits.PrimaryHDU(pixels.astype("u2") if kind == "unsigned" else pixels)]
    if kind == "scaled":
        hdus[0].scale("int16", bscale=0.7, bzero=20000)
    if kind == "fz":
        hdus = [fits.PrimaryHDU(), fits.CompImageHDU(pixels)]
    path = f"night/a.fits.{kind}" if kind in ("fz", "gz") else "night/a.fits"
    fits.HDUList(hdus).writeto(path, checksum=True)
    assert mask() == 0
    with fits.open(path, mode="update", do_not_scale_image_data=True) as edited:
        edited[-1].header.update({f"A_{number}": 0.5 for number in range(60)})
    assert covered(trailmask.read(path).mask, LINE) == 1
    assert mask() == 0


def test_a_quantised_frame_is_not_taken_for_the_next_exposure(pixels):
    fits.CompImageHDU(pixels).writeto("night/a.fits.fz")
    assert mask() == 0
    fits.CompImageHDU(with_trails(LINE, shape=SHAPE, seed=1)).writeto("night/a.fits.fz", overwrite=True)
    with pytest.warns(UserWarning, match="another version of the frame"):
        assert trailmask.read("night/a.fits.fz").mask is None


def test_it_survives_new_text_in_a_picture(pixels):
    picture = Image.fromarray((pixels - 950).clip(0, 255).astype("u1"))
    picture.save("night/a.png")
    assert mask() == 0
    text = PngImagePlugin.PngInfo()
    text.add_text("Title", "M31")
    picture.save("night/a.png", pnginfo=text)
    assert covered(trailmask.read("night/a.png").mask, LINE) == 1


@pytest.mark.parametrize("place", ["--in-place", "-o masked", "-o night/masked"])
def test_other_pixels_are_told_wherever_it_lies(pixels, place):
    write_frame(pixels)
    assert mask(place) == 0
    write_frame(pixels[::-1])
    with pytest.warns(UserWarning, match="another version of the frame"):
        assert trailmask.read("night/a.fits").mask is None
    with pytest.raises(ValueError, match="has changed since it was masked"):
        trailmask.read(next(Path().rglob("*.mask.fits")))


def test_another_nights_mask_file_is_passed_over_in_silence(pixels):
    write_frame(pixels)
    assert mask() == 0
    Path("next").mkdir()
    fits.writeto("next/a.fits", pixels[::-1])
    assert trailmask.read("next/a.fits").mask is None


def test_it_is_found_among_the_outputs_of_several_nights(pixels):
    write_frame(pixels)
    Path("next").mkdir()
    fits.writeto("next/a.fits", pixels[::-1])
    assert main(["mask", "night", "next", "--masks-only"]) == 0
    assert covered(trailmask.read("night/a.fits").mask, LINE) == 1
    assert covered(trailmask.read("next/a.fits").mask[::-1], LINE) == 1


@pytest.mark.parametrize("before", [[], [9]])
@pytest.mark.parametrize(("dtype", "value"), [("u1", 1), ("i4", 1 << 20), ("f4", 1)])
def test_bad_pixels_follow_the_frame(pixels, before, dtype, value):
    write_frame(pixels, *[make_plane(column) for column in before])
    assert mask() == 0
    write_frame(pixels, make_plane(40, value=value, dtype=dtype))
    assert list_bad_columns() == [40]
    assert mask() == 0
    assert list_bad_columns() == [40]


def test_bad_pixels_added_to_both_files_are_kept_through_a_rerun(pixels):
    write_frame(pixels, make_plane(9))
    assert mask() == 0
    with fits.open("masked/a.fits.mask.fits", mode="update") as hdus:
        hdus["MASK"].data[150, 150] = 1
    write_frame(pixels, make_plane(9, 40))
    for _ in range(2):
        assert list_bad_columns() == [9, 40]
        assert trailmask.read("night/a.fits").mask[150, 150]
        assert mask("--overwrite") == 0


def test_later_quality_bits_reach_a_mask_file_with_dq(pixels):
    write_frame(pixels, make_plane(9, value=4, dtype="i2", name="DQ"))
    assert mask("--dq-bit 16384") == 0
    write_frame(pixels, make_plane(9, 40, value=4, dtype="i2", name="DQ"))
    with trailmask.io.open_frame(Path("night/a.fits")) as frame:
        quality = frame.hdus["DQ"].data
    assert (quality[:, 40] & 4).all()
    assert covered(quality & 16384 > 0, LINE) == 1


def test_format_1_is_recognised_and_hides_no_later_bad_pixel():
    shutil.copy(DATA / "format_1_night/night/a.fits", "night")
    shutil.copytree(DATA / "format_1_night/searched", "masked")
    bad = np.zeros((128, 128), "u1")
    bad[:, 40] = 1
    fits.append("night/a.fits", bad, fits.Header({"EXTNAME": "MASK"}))
    expected = trailmask.read_trails("night/a.fits").to_mask() | (bad > 0)
    np.testing.assert_array_equal(trailmask.read("night/a.fits").mask, expected)
    assert expected.sum() > 1000


def test_it_finds_its_frame_on_another_drive(pixels, monkeypatch):
    write_frame(pixels)
    with monkeypatch.context() as windows:
        windows.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/night/a.fits", "C:/masked"))
        assert mask("-o elsewhere") == 0
    assert covered(trailmask.read("elsewhere/a.fits.mask.fits").mask, LINE) == 1
