import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData

import trailmask
from helpers import LINE, covered
from trailmask.cli import main
from trailmask.io import _layout, companion, science_indices
from trailmask.io._hdus import get_extver

SHAPE = (8, 16)
BITS = np.tile(1 << np.arange(16, dtype=np.uint16), (8, 1))  # each column has one bit
BAD = np.eye(*SHAPE, dtype=bool)
LSST = {"MP_BAD": 0, "MP_SAT": 1, "HIERARCH MP_DETECTED": 5, "HIERARCH MP_DETECTED_NEGATIVE": 6}


def plane(name, data=None, cards=None, version=None):
    return fits.ImageHDU(
        np.ones(SHAPE, "f4") if data is None else data, fits.Header(cards or {}), name, ver=version
    )


def write(folder, *extensions, **cards):
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(cards)), *extensions]).writeto(folder / "a.fits")
    return folder / "a.fits"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(
            (name, 4 * BAD.astype("i2"))
            for name in ("DQ", "BPM", "MASK", "QUALITY", "FLAGS", "BAD_PIXEL_MASK")
        ),
        *((name, np.where(BAD, 0, 0.5)) for name in ("WHT", "WEIGHT", "IVAR", "VARIANCE")),
        ("VAR", np.where(BAD, np.inf, 2)),
    ],
)
@pytest.mark.parametrize("data", [np.ones(SHAPE), np.ones((3, *SHAPE))], ids=["mono", "colour"])
def test_each_kind_of_plane_masks_its_pixels(tmp_path, name, values, data):
    mask = trailmask.read(write(tmp_path, plane("SCI", data), plane(name, values))).mask
    assert mask.dtype == bool and mask.shape == data.shape
    assert (mask == BAD).all()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("OBJMASK", BITS),
        ("SRC_MASK", BITS),
        ("WHT", np.zeros(SHAPE)),
        ("ERR", 1.0 * BAD),
        ("BPM", BITS[:4]),
        ("QUALITY", BITS / 7),
    ],
)
def test_other_planes_mask_nothing(tmp_path, name, values):
    assert trailmask.read(write(tmp_path, plane("SCI"), plane(name, values))).mask is None


@pytest.mark.parametrize(
    ("name", "plane_cards", "cards", "usable_bits"),
    [
        ("MASK", LSST, {}, {5, 6}),
        ("", {"EXTTYPE": "MASK", **LSST}, {}, {5, 6}),
        ("DQ", {}, {"TELESCOP": "JWST"}, set(range(16)) - {0, 9}),
        ("DQ", {}, {"TELESCOP": "HST", "INSTRUME": "ACS"}, {6}),
        ("DQ", {}, {"TELESCOP": "HST", "INSTRUME": "WFC3", "DETECTOR": "UVIS"}, {6}),
        ("DQ", {}, {"TELESCOP": "HST", "INSTRUME": "WFC3", "DETECTOR": "IR"}, {6, 11, 13}),
        ("DQ", {}, {"TELESCOP": "HST", "INSTRUME": "NICMOS"}, {10, 11}),
        ("MSK", {}, {"INSTRUME": "DECam"}, {5, 11, 12, 13, 14}),
        ("DQ", {}, {"TELESCOP": "Gemini-North"}, set()),
        ("MASK", {}, {"TELESCOP": "JWST"}, set()),
    ],
)
@pytest.mark.parametrize("dtype", ["u2", "i2", "i4"])
def test_informational_bits_dont_mask(tmp_path, name, plane_cards, cards, usable_bits, dtype):
    path = write(tmp_path, plane("IMAGE"), plane(name, BITS.astype(dtype), plane_cards), **cards)
    assert set(np.flatnonzero(~trailmask.read(path).mask[0])) == usable_bits


def test_sources_in_a_real_hubble_frame_are_not_bad_pixels(real_frames):
    path = real_frames / "hst-nicmos_01.fits"
    np.testing.assert_array_equal(trailmask.read(path).mask, fits.getdata(path, "DQ") == 256)


def test_the_flags_of_a_saved_ccddata_give_reasons_only(tmp_path):
    CCDData(np.ones(SHAPE), unit="adu", mask=BAD, flags=BITS).write(tmp_path / "a.fits", hdu_flags="FLAGS")
    ccd = trailmask.read(tmp_path / "a.fits")
    assert (ccd.mask == BAD).all() and (ccd.flags == BITS).all()


@pytest.mark.parametrize(
    ("names", "versions"),
    [
        (["SCI", "DQ", "SCI", "DQ"], [1, 1, 2, 2]),
        (["SCI", "DQ", "SCI", "DQ"], [None] * 4),
        (["CCD1", "CCD1.DQ", "CCD2", "CCD2.DQ"], [None] * 4),
        (["DET1.DATA", "DET1.BPM", "DET2.DATA", "DET2.BPM"], [None] * 4),
        (["SCI1", "MASK1", "SCI2", "MASK2"], [None] * 4),
        (["SCI_A", "DQ_A", "SCI_B", "DQ_B"], [None] * 4),
    ],
)
def test_each_chip_gets_its_own_plane(tmp_path, names, versions):
    arrays = [None, BAD.astype("u1"), None, BAD[::-1].astype("u1")]
    path = write(tmp_path, *(plane(*parts[:2], version=parts[2]) for parts in zip(names, arrays, versions)))
    for _ in ("as it came", "masked"):
        assert (trailmask.read(path, 1).mask == BAD).all()
        assert (trailmask.read(path, 3).mask == BAD[::-1]).all()
        assert main(["mask", str(path), "--in-place"]) == 0


@pytest.mark.parametrize(
    ("name", "plane_cards", "cards", "options"),
    [
        ("MASK", LSST, {}, []),
        ("MASK", LSST, {}, ["--bit", "64"]),
        ("DQ", {}, {"TELESCOP": "JWST"}, ["--dq-bit", "1"]),
        ("DQ", {}, {"TELESCOP": "JWST"}, ["--dq-bit", "64"]),
    ],
)
def test_a_trail_is_found_and_stays_masked_whichever_bit_it_took(
    tmp_path, frame, name, plane_cards, cards, options
):
    trail = trailmask.find_trails(frame).to_mask()
    quality = 32 * trail.astype("i4")  # informational
    quality[:, 100] |= 1
    bad = quality & 1 != 0
    path = write(tmp_path, plane("SCI", frame), plane(name, quality, plane_cards), **cards)
    masks = []
    for _ in range(2):
        assert main(["mask", str(path), "--in-place", "--overwrite", *options]) == 0
        ccd = trailmask.read(path)
        assert covered(ccd.mask, LINE) == 1 and ccd.meta["NTRAILS"] == 1
        np.testing.assert_array_equal(ccd.premask, bad)
        np.testing.assert_array_equal(ccd.mask, bad | (fits.getdata(path, "TRAILMASK") != 0))
        masks.append(ccd.mask)
    np.testing.assert_array_equal(*masks)


@pytest.mark.parametrize(
    ("names", "searched"),
    [
        (["MAXPIXEL", "MAXFRAME", "AVEPIXEL", "STDPIXEL"], ["MAXPIXEL"]),
        (["BKG", "IMAGE", "MODEL", "SEGMAP", "WAVELENGTH", "SKY_MODEL", "BACKGROUND", "FLAT"], ["IMAGE"]),
        (["SKY_SUBTRACTED", "SKY", "BKGSUB", "FLAT-FIELDED"], ["SKY_SUBTRACTED", "BKGSUB", "FLAT-FIELDED"]),
        (["S1", "N4", "RED", "SEGMENT10", "SEGMENT11"], ["S1", "N4", "RED", "SEGMENT10", "SEGMENT11"]),
        (["FLAT", "ERR"], ["FLAT"]),
    ],
)
def test_only_the_sky_is_searched(names, searched):
    hdus = fits.HDUList([fits.PrimaryHDU(), *map(plane, names)])
    assert [hdus[index].name for index in science_indices(hdus)] == searched


def test_a_background_plane_keeps_its_number_in_the_file_format(tmp_path):
    path = write(tmp_path, plane("BKG"), plane("IMAGE"), plane("MASK", BAD.astype("u1")))
    assert main(["mask", str(path), "--in-place"]) == 0
    with fits.open(path) as hdus:
        assert [hdu.ver for hdu in hdus if hdu.name == "TRAILMASK"] == [2]
    assert (trailmask.read(path).mask == BAD).all()


def test_a_mosaic_is_indexed_once(monkeypatch):
    planes = [plane(name, version=chip) for chip in range(1, 51) for name in ("SCI", "DQ")]
    hdus = fits.HDUList([fits.PrimaryHDU(), *planes])
    examined = []
    monkeypatch.setattr(_layout, "is_image", lambda hdu: examined.append(hdu) or hdu.name != "PRIMARY")
    for index in science_indices(hdus):
        assert companion(hdus, "DQ", index) is hdus[index + 1]
        assert get_extver(hdus, index) == hdus[index].ver
    assert len(examined) == len(hdus)
    hdus.append(plane("BPM", version=7))
    assert companion(hdus, "BPM", 13) is hdus[-1]
