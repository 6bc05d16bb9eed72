"""What each kind of export holds."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image

from helpers import LINE, NOISE, sky, with_trails
from trailmask.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "night").mkdir()
    return tmp_path / "night"


def mask(*options):
    return main(["mask", "night", *options])


def test_each_kind(night):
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
    filled = fits.getdata("masked/fill/a.fits")
    subtracted = fits.getdata("masked/subtract/a.fits")
    assert filled.dtype == subtracted.dtype == data.dtype
    np.testing.assert_array_equal(filled[~trail], data[~trail])
    assert (filled[trail].mean(), filled[trail].std()) == pytest.approx((1000, NOISE), abs=1.5)
    assert np.abs(subtracted - sky())[trail].mean() < 0.25 * NOISE
    fits.writeto("masked/zero/a.fits", data, overwrite=True)
    assert mask("--export", "zero") == 1


def test_maps_tell_nothing_of_the_observer(night, frame, wcs):
    private = {
        "OBSERVER": "A. Lovelace",
        "SITELAT": 51.2,
        "OBSGEO-B": 51.2,
        "OBSGEO-L": 7.3,
        "OBSGEO-H": 80.0,
    }
    header = wcs.to_header()
    header.update(private | {"DATE-OBS": "2024-03-01T21:00:00", "HISTORY": "C:/Users/Lovelace"})
    fits.writeto(night / "a.fits", frame, header)
    assert mask("--masks-only", "--export", "weight,flag,zero") == 0
    for kind in ("weight", "flag"):
        written = fits.getheader(f"masked/{kind}/a.{kind}.fits")
        assert not [
            card for card in written.cards if any(word in card.image for word in ("OBS", "SITE", "Love"))
        ]
        np.testing.assert_allclose(WCS(written).all_pix2world(LINE, 0), wcs.all_pix2world(LINE, 0))
    assert fits.getval("masked/zero/a.fits", "OBSERVER") == "A. Lovelace"


@pytest.mark.parametrize(
    "distortion",
    [
        {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1.0, "PV2_1": 1.0, "PV1_4": 0.5, "PV2_6": -0.4},
        {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-4},
    ],
)
def test_colour_frame_keeps_its_distortion(night, frame, wcs, distortion):
    header = wcs.to_header()
    header.update(distortion)
    fits.writeto(night / "a.fits", np.stack([frame] * 3), header)
    assert mask("--export", "weight,flag,zero,fill,subtract") == 0
    expected = WCS(header).all_pix2world(LINE, 0)
    assert np.abs(expected - wcs.all_pix2world(LINE, 0)).max() > 1e-3
    for name in ("weight/a.weight", "flag/a.flag", "zero/a", "fill/a", "subtract/a"):
        written = WCS(fits.getheader(f"masked/{name}.fits"), naxis=2)
        np.testing.assert_allclose(written.all_pix2world(LINE, 0), expected, rtol=0, atol=1e-8)


def test_exports_of_a_picture_lie_the_same_way(night, frame):
    pixels = (frame - 950).clip(1, 255).astype("u1")
    Image.fromarray(pixels).save(night / "a.png")
    assert mask("--export", "zero,weight") == 0
    trail = fits.getdata("masked/a.png.mask.fits", "TRAILMASK") == 1
    zeroed, header = fits.getdata("masked/zero/a.png.fits", header=True)
    assert header["ROWORDER"] == "BOTTOM-UP"
    np.testing.assert_array_equal(zeroed[::-1], np.where(trail, 0, pixels))
    np.testing.assert_array_equal(fits.getdata("masked/weight/a.png.weight.fits"), zeroed != 0)
