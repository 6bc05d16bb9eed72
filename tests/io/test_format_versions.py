import bz2
import gzip
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData

import trailmask
from helpers import DATA, LINE, covered, end_error, mask, with_trails, write

OTHER_LINE = [(100, 0), (300, 511)]
FORMAT_1 = DATA / "format_1"
FORMAT_1_LINE = [(0, 12), (95, 40)]
MASKED_IN_FORMAT_1 = ["copy.fits", "in_place.fits", "dq.fits", "mosaic.fits", "separate.fits", "picture.png"]
LSST_BITS = {"MP_BAD": 0, "MP_SAT": 1, "MP_INTRP": 2, "MP_CR": 3, "HIERARCH MP_DETECTED": 5}


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scale_to_int16(data):
    hdu = fits.PrimaryHDU(data.copy())
    hdu.scale("int16", bscale=0.7, bzero=20000)
    return [hdu]


@pytest.mark.parametrize(
    ("name", "hdus", "unpack"),
    [
        ("a.fits", lambda data: [fits.PrimaryHDU(data)], bytes),
        ("A B é.FIT", lambda data: [fits.PrimaryHDU(data.astype("u2"))], bytes),
        ("scaled.fts", scale_to_int16, bytes),
        ("m31.v1.fits.fz", lambda data: [fits.PrimaryHDU(), fits.CompImageHDU(data)], bytes),
        ("cube.fits", lambda data: [fits.PrimaryHDU(np.stack([data] * 3))], bytes),
        ("radio.fits", lambda data: [fits.PrimaryHDU(data[None, None])], bytes),
        ("a.fits.gz", lambda data: [fits.PrimaryHDU(data)], gzip.decompress),
        ("a.fit.bz2", lambda data: [fits.PrimaryHDU(data)], bz2.decompress),
    ],
)
def test_science_bytes_are_kept_and_astropy_sees_the_mask(tmp_path, frame, name, hdus, unpack, capsys):
    source, output = tmp_path / "run.2" / name, tmp_path / "masked" / name
    source.parent.mkdir()
    fits.HDUList(hdus(frame)).writeto(source, checksum=True)
    original = source.read_bytes()
    assert mask(source.parent) == 0
    assert "1 trail (1 satellite)" in capsys.readouterr().out
    assert source.read_bytes() == original
    assert unpack(output.read_bytes()).startswith(unpack(original))
    with fits.open(output, checksum=True) as written:
        assert [hdu.name for hdu in written[-3:]] == ["MASK", "TRAILMASK", "TRAILS"]
        trail = written["TRAILMASK"].data == 1
    assert covered(trail, LINE) == 1
    assert (CCDData.read(output, hdu=int(".fz" in name), unit="adu").mask == trail).all()
    ccd = trailmask.read(output)
    assert (ccd.mask == trail).all()
    assert (ccd.flags == 1024 * trail).all()
    np.testing.assert_array_equal(trailmask.read_trails(output).to_mask(), trail)


def test_catalogue_comes_back_whole(tmp_path, wcs):
    data = with_trails(LINE, OTHER_LINE)
    mask(write(tmp_path / "a.fits", data, **wcs.to_header()))
    found, stored = trailmask.find_trails(trailmask.read("a.fits")), trailmask.read_trails("masked/a.fits")
    assert stored.limit == pytest.approx(found.limit)
    assert stored.to_table().pformat() == found.to_table().pformat()
    for before, after in zip(found, stored):
        for name in ("points", "widths", "brightness"):
            np.testing.assert_array_equal(getattr(after, name), getattr(before, name))
    assert fits.getdata("masked/a.fits", "TRAILS")["ra0"] == pytest.approx(found.to_table()["ra0"].value)


def test_format_1_keeps_the_bad_pixels_apart():
    path = FORMAT_1 / "premask.fits"
    ccd, (trail,) = trailmask.read(path), trailmask.read_trails(path)
    assert end_error(trail, [(0, 20), (95, 70)]) < 1
    assert (trail.kind, trail.surface_brightness) == ("satellite", pytest.approx(200, rel=0.05))
    np.testing.assert_array_equal(ccd.flags == 1024, trail.to_mask())
    np.testing.assert_array_equal(ccd.mask, trail.to_mask() | ccd.premask)
    assert set(np.nonzero(ccd.premask)[1]) == {9}


def test_newer_format_is_refused(tmp_path, frame):
    mask(write(tmp_path / "a.fits", frame))
    fits.setval("masked/a.fits", "TRAILFMT", value=99, extname="TRAILS")
    with pytest.raises(ValueError, match="format 99; upgrade"):
        trailmask.read("masked/a.fits")


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "old")


def read_last_image(path, reader=trailmask.read):
    return reader(path, hdu=2 if path.name == "mosaic.fits" else None)


@pytest.mark.parametrize(
    "name",
    [*MASKED_IN_FORMAT_1, "separate.fits.mask.fits", "picture.png.mask.fits", "stack.fits", "written.fits"],
)
def test_format_1_gives_the_mask_that_it_always_gave(name):
    with np.load(FORMAT_1 / "masks.npz") as masks:
        expected = masks[name]
    if name == "dq.fits":
        expected[:, 9] = True  # the pipeline's own bad pixels, which 0.1.0 left out
    np.testing.assert_array_equal(read_last_image(FORMAT_1 / name).mask, expected)


def test_format_1_stack_and_written_frame_keep_their_planes():
    stack = trailmask.read(FORMAT_1 / "stack.fits")
    np.testing.assert_array_equal(stack.frame_count, fits.getdata(FORMAT_1 / "stack.fits", "NFRAMES"))
    np.testing.assert_array_equal(stack.uncertainty.array, fits.getdata(FORMAT_1 / "stack.fits", "UNCERT"))
    written = trailmask.read(FORMAT_1 / "written.fits")
    assert covered(written.flags == 1024, FORMAT_1_LINE) == 1
    assert set(np.nonzero(written.premask)[1]) == {9}


@pytest.mark.parametrize("name", MASKED_IN_FORMAT_1)
def test_format_1_trails_give_its_trail_mask(name):
    trails = read_last_image(FORMAT_1 / name, trailmask.read_trails)
    assert end_error(trails[0], FORMAT_1_LINE) < 1
    np.testing.assert_array_equal(trails.to_mask(), read_last_image(FORMAT_1 / name).flags != 0)


@pytest.mark.parametrize("name", MASKED_IN_FORMAT_1)
def test_rerun_on_format_1_takes_its_trails_back(format_1, name):
    path = format_1 / name
    before = read_last_image(path)
    options = ["--masks-only"] if name == "separate.fits" else []
    assert mask(path, "--in-place", "--overwrite", "--kinds", "meteor", *options) == 0
    after = read_last_image(path)
    np.testing.assert_array_equal(after.data, before.data)
    assert set(np.nonzero(after.mask)[1]) == ({9} if name in ("in_place.fits", "dq.fits") else set())

    if name == "dq.fits":
        options = ["--dq-bit", 16384]
    assert mask(path, "--in-place", "--overwrite", *options) == 0
    assert covered(read_last_image(path).mask, FORMAT_1_LINE) == 1
    written = path.with_name(f"{name}.mask.fits") if name in ("separate.fits", "picture.png") else path
    with fits.open(written, checksum=True) as hdus:
        assert {hdu.header["TRAILFMT"] for hdu in hdus[1:] if "TRAILFMT" in hdu.header} == {2}
        if name in ("in_place.fits", "dq.fits"):
            backup = hdus["PREMASK" if name == "in_place.fits" else "PREDQ"].data
            assert (backup[:, 9] == 4).all()
            assert backup.sum() == 4 * len(backup)


def write_pipeline_file(path, data, plane, cards):
    hdus = [
        fits.PrimaryHDU(),
        fits.ImageHDU(data, name="IMAGE"),
        fits.ImageHDU(plane, fits.Header(cards), "MASK"),
    ]
    fits.HDUList(hdus).writeto(path)


@pytest.mark.parametrize(
    ("dtype", "cards", "options", "named", "value"),
    [
        ("i4", LSST_BITS, [], {"MP_STREAK": 6}, 64),  # bit 4 has no name, but is in use
        ("i4", LSST_BITS | {"HIERARCH MP_STREAK": 12}, [], {"MP_STREAK": 12}, 4096),
        ("i4", LSST_BITS, ["--bit", 1024], {"MP_STREAK": 10}, 1024),
        ("i4", LSST_BITS | {"HIERARCH MP_STREAK": 12}, ["--bit", 256], {"MP_STREAK": 12, "MP_TRAIL": 8}, 256),
        ("i2", {f"MP_B{bit}": bit for bit in range(16)}, [], {"MP_STREAK": 16}, 65536),
        ("u2", {"MSKNAM00": "DETECTOR", "MSKVAL00": 1}, [], {"MSKNAM01": "STREAK", "MSKVAL01": 2}, 2),
    ],
)
def test_trails_never_pose_as_another_named_bit(tmp_path, frame, dtype, cards, options, named, value):
    plane = np.zeros(frame.shape, dtype)
    plane[:, 40] = 1 | 16
    write_pipeline_file("a.fits", frame, plane, cards)
    for _ in range(2):
        assert mask("a.fits", "--in-place", "--overwrite", *options) == 0
        marked, header = fits.getdata("a.fits", "MASK", header=True)
        on_trail = fits.getdata("a.fits", "TRAILMASK") == 1
        assert covered(on_trail, LINE) == 1
        assert {keyword: header[keyword] for keyword in named} == named
        np.testing.assert_array_equal(marked, plane + value * on_trail)
    assert covered(trailmask.read("a.fits").mask, LINE) == 1
    assert mask("a.fits", "--in-place", "--overwrite", "--kinds", "meteor") == 0
    np.testing.assert_array_equal(fits.getdata("a.fits", "MASK"), plane)


def test_bit_that_means_something_else_is_set_only_with_a_warning(frame, capsys):
    write_pipeline_file("a.fits", frame, np.zeros(frame.shape, "i4"), LSST_BITS)
    assert mask("a.fits", "--bit", 8) == 0
    assert "means CR" in "".join(capsys.readouterr())
    assert covered(fits.getdata("masked/a.fits", "MASK") == 8, LINE) == 1
