import bz2
import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData

import trailmask
from helpers import DATA, LINE, covered, end_error, with_trails
from trailmask.cli import main

OTHER_LINE = [(100, 0), (300, 511)]


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mask(*arguments):
    return main(["mask", *map(str, arguments)])


def write(path, data, **cards):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, data, fits.Header({"BUNIT": "adu", **cards}), overwrite=True)
    return path


def scaled(data):
    hdu = fits.PrimaryHDU(data.copy())
    hdu.scale("int16", bscale=0.7, bzero=20000)
    return [hdu]


@pytest.mark.parametrize(
    ("name", "hdus", "unpack"),
    [
        ("a.fits", lambda data: [fits.PrimaryHDU(data)], bytes),
        ("A B é.FIT", lambda data: [fits.PrimaryHDU(data.astype("u2"))], bytes),
        ("scaled.fts", scaled, bytes),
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
    assert fits.getdata("masked/a.fits", "TRAILS")["ra0"] == pytest.approx(found.to_table()["ra0"].value)


def test_file_of_format_1_opens_whole():
    path = DATA / "format_1.fits"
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
