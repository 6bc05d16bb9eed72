import gzip
import os

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from PIL import Image

import trailmask
from helpers import LINE, covered, mask, sky, with_trails, write
from trailmask.cli import main
from trailmask.io._names import is_fits, list_frames

OTHER_LINE = [(100, 0), (300, 511)]


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("names", [[("SCI", 1), ("SCI", 2)], [("N1", 1), ("S1", 1)]])
def test_each_science_hdu_of_a_mosaic_gets_its_own_masks(frame, names):
    hdus = [fits.PrimaryHDU()]
    for data, (name, version) in zip([frame, with_trails(OTHER_LINE)], names):
        hdus.append(fits.ImageHDU(data, name=name, ver=version))
        hdus += [
            fits.ImageHDU(frame, name=other, ver=version) for other in ("ERR", "DQ", "N1_WHT", "WCSDVARR")
        ]
    fits.HDUList(hdus).writeto("a.fits")
    assert mask("a.fits") == 0
    with fits.open("masked/a.fits") as written:
        assert [(hdu.ver, hdu.header["SCIHDU"]) for hdu in written if hdu.name == "MASK"] == [(1, 1), (2, 6)]
    for key, line, other in [(names[0], LINE, OTHER_LINE), (names[1], OTHER_LINE, LINE)]:
        ccd = trailmask.read("masked/a.fits", key)
        assert covered(ccd.mask, line) == 1
        assert covered(ccd.mask, other) < 0.1
    assert mask("a.fits", "-o", "second", "--hdu", "{},{}".format(*names[1])) == 0
    assert trailmask.read("second/a.fits", 1).mask is None
    assert covered(trailmask.read("second/a.fits", 6).mask, OTHER_LINE) == 1


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "i8", "f4"])
def test_rerun_replaces_our_trails_and_keeps_the_users_bits(frame, dtype):
    own = np.zeros(frame.shape, dtype)
    own[:, 40], own[:, 90] = 1, 6
    extension = fits.ImageHDU(own, fits.Header({"MP_BAD": 0}), "MASK")
    fits.HDUList([fits.PrimaryHDU(frame), extension, fits.ImageHDU(frame, name="UNCERT")]).writeto("a.fits")
    assert mask("a.fits", "--in-place") == 0
    assert covered(fits.getdata("a.fits", "MASK") != 0, LINE) == 1
    with fits.open("a.fits", mode="update") as hdus:
        hdus["MASK"].data[5, 5] = own[5, 5] = 8
    assert mask("a.fits", "--in-place", "--kinds", "meteor") == 0
    with fits.open("a.fits") as hdus:
        assert [hdu.name for hdu in hdus] == ["PRIMARY", "MASK", "UNCERT", "TRAILMASK", "TRAILS", "PREMASK"]
        np.testing.assert_array_equal(hdus["MASK"].data, own)
        assert hdus["MASK"].data.dtype.str[1:] == dtype
        assert hdus["MASK"].header["MP_BAD"] == 0


def test_existing_output_is_kept_or_refused_but_never_replaced_unasked(tmp_path, frame, capsys):
    source, output = write(tmp_path / "a.fits", frame), tmp_path / "masked" / "a.fits"
    mask(source)
    first = output.stat()
    assert mask(source) == 0
    assert "(kept)" in capsys.readouterr().out
    assert mask(source, "--kinds", "meteor") == 1
    write(source, sky())
    assert mask(source) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (output.stat().st_ino, output.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)
    assert mask(source, "--overwrite") == 0
    assert not trailmask.read(output).mask.any()


def test_in_place_needs_asking_and_is_done_once(tmp_path, frame, capsys):
    source = write(tmp_path / "a.fits", frame)
    source.chmod(0o640)
    original = source.read_bytes()
    assert mask(source, "-o", tmp_path, "--overwrite") == 1
    assert source.read_bytes() == original
    assert mask(source, "--in-place") == mask(source, "--in-place") == 0
    assert capsys.readouterr().out.count("(kept)") == 1
    assert source.stat().st_mode & 0o777 == 0o640


def test_failed_write_leaves_the_file_as_it_was(tmp_path, frame, monkeypatch, capsys):
    original = write(tmp_path / "a.fits", frame).read_bytes()

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert mask("a.fits", "--in-place") == 1
    assert "No space left" in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [original]


def test_bad_files_are_named_and_the_rest_go_on(tmp_path, frame, capsys):
    night = tmp_path / "night"
    good = write(night / "m.fits", frame).read_bytes()
    write(night / "z.fits", sky())
    write(night / "video.fits", np.zeros((7, 32, 32), "u1"))
    fits.BinTableHDU.from_columns([fits.Column("a", "E", array=[1])]).writeto(night / "table.fits")
    fits.CompImageHDU(frame).writeto(night / "cut.fz")
    damaged = {
        "cut.fits": good[:500_000],
        "cut.fz": (night / "cut.fz").read_bytes()[:50_000],
        "cut.fits.gz": gzip.compress(good)[:9000],
        "head.fits": good[:400],
        "empty.fits": b"",
        "text.fits": b"hello",
    }
    for name, content in damaged.items():
        (night / name).write_bytes(content)
    assert mask(night, "absent.fits") == 1
    lines = dict(
        line.replace(f"{night}/", "").split(": ", 1) for line in capsys.readouterr().err.splitlines()
    )
    causes = dict.fromkeys(damaged, "truncated") | {"empty.fits": "empty", "text.fits": "not a FITS"}
    causes |= {"table.fits": "no science image", "video.fits": "(7, 32, 32)", "absent.fits": "No such file"}
    for name, cause in causes.items():
        assert cause in lines[name]
    assert sorted(path.name for path in (tmp_path / "masked").iterdir()) == ["m.fits", "z.fits"]


def test_same_names_do_not_collide(tmp_path, frame):
    write(tmp_path / "one" / "a.fits", frame)
    write(tmp_path / "two" / "a.fits", sky())
    assert mask("one", "two", "one/a.fits") == 0
    assert [len(trailmask.read_trails(f"masked/{night}/a.fits")) for night in ("one", "two")] == [1, 0]


@pytest.mark.parametrize(("end", "kept"), [(-1000, b""), (None, b"camera notes")])
def test_missing_padding_and_trailing_bytes(tmp_path, frame, end, kept):
    source = write(tmp_path / "a.fits", frame)
    source.write_bytes(source.read_bytes()[:end] + kept)
    assert mask(source) == mask("masked/a.fits", "--in-place", "--overwrite") == 0
    assert covered(trailmask.read("masked/a.fits").mask, LINE) == 1
    assert (tmp_path / "masked" / "a.fits").read_bytes().endswith(kept)


@pytest.mark.parametrize(
    ("text", "unit"),
    [("ELECTRONS", "electron"), ("e-/s", "electron/s"), ("electron/s", "electron/s"), ("COUNTS/S", "adu/s")]
    + [("MJy/sr", "MJy/sr"), ("Data Value", "adu"), ("", "adu"), ("furlongs", "adu")],
)
def test_units(tmp_path, text, unit):
    assert trailmask.read(write(tmp_path / "a.fits", np.zeros((4, 4)), BUNIT=text)).unit == u.Unit(unit)


def test_blank_pixels_are_nan(tmp_path):
    data = np.arange(16, dtype="u2").reshape(4, 4)
    ccd = trailmask.read(write(tmp_path / "a.fits", data, BLANK=5 - 32768))
    assert np.flatnonzero(np.isnan(ccd.data)) == [5]


def test_demo(tmp_path, capsys):
    assert main(["demo"]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[:5]] == [
        "3",
        "1",
        "2",
        "no",
        "2",
    ]
    with Image.open(tmp_path / "trailmask-demo" / "before_and_after.png") as picture:
        red, green = np.asarray(picture, int).T[:2]
    assert (red - green > 100).sum() > 2000


def test_every_real_fits_file(real_frames, tmp_path):
    paths = [path for path in list_frames(real_frames) if is_fits(path) and "_01" in path.name]
    assert mask(*paths) == 0
    for path in paths:
        before, after = trailmask.read(path), trailmask.read(tmp_path / "masked" / path.name)
        np.testing.assert_array_equal(before.data, after.data)
        was_bad = False if before.mask is None else before.mask
        np.testing.assert_array_equal((after.flags != 0) | was_bad, after.mask)
        after.write("again.fits", overwrite=True)
        np.testing.assert_array_equal(trailmask.read("again.fits").data, before.data)


def test_the_demo_frames_stack_as_the_quick_start_says(tmp_path, capsys):
    assert main(["demo"]) == 0
    assert main(["stack", "trailmask-demo/frames", "-o", "stack.fits"]) == 0
    assert "5 frames stacked, 8 trails rejected" in capsys.readouterr().out
