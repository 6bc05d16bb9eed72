"""The times and pixel scales that a search for movers takes from headers."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData

import trailmask
from trailmask.movers.prepare._rates import rate_to_pixels
from trailmask.movers.prepare._times import get_obs_time

MIDDLE = "2026-03-14T21:02:00.000"


@pytest.mark.parametrize(
    "cards",
    [
        {"DATE-OBS": "2026-03-14T21:00:00", "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14T21:00:00Z", "EXPOSURE": "240"},
        {"DATE-OBS": "2026-03-14 21:00:00", "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14", "TIME-OBS": "21:00:00.0", "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14", "MIDTIMJD": 2461114.376388889},
        {"DATE-OBS": ("2026-03-14T21:04:00", "UTC at the end of the exposure"), "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14T21:00:37", "TIMESYS": "TAI", "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14T21:00:00", "DATE-LOC": "2026-03-14T16:00:00", "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14T21.00.00.000", "EXPTIME": "240,0"},
        {"DATE-OBS": "2026-03-14T22:00:00+01:00", "EXPTIME": 240},
        {"DATE-OBS": "2026-03-14T00:00:00", "TIME-OBS": "21:00:00", "EXPTIME": 240},
        {"MJD-OBS": "61113,875", "EXPTIME": 240},
        {"DATE-AVG": MIDDLE},
        {"MJD-OBS": 61113.875, "EXPTIME": 240},
        {"JD": 2461114.375, "EXPTIME": 240},
        {"DATE-END": "2026-03-14T21:04:00", "EXPTIME": 240},
    ],
)
def test_the_usual_time_cards(cards):
    header = fits.Header()
    header.update(cards)
    assert get_obs_time(header).time.isot == MIDDLE


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
def test_a_time_that_astropy_moved_into_the_wcs(tmp_path, wcs):
    header = wcs.to_header()
    header["DATE-AVG"] = MIDDLE
    fits.writeto(tmp_path / "a.fits", np.zeros((4, 4)), header)
    ccd = CCDData.read(tmp_path / "a.fits", unit="adu")
    assert get_obs_time(ccd.meta, ccd.wcs).time.isot == MIDDLE


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ({"DATE-OBS": "2026-03-14", "EXPTIME": 240}, "DATE-OBS is '2026-03-14': a date with no time"),
        ({"DATE-OBS": "2026-03-14", "MJD-OBS": 61113.0, "EXPTIME": 240}, "DATE-OBS.*no time of day"),
        ({"DATE-OBS": "03/04/26", "TIME-OBS": "21:00:00", "EXPTIME": 240}, "DATE-OBS is '03/04/26'"),
        ({"DATE-OBS": "2026-03-14T21:00:00"}, "DATE-OBS.*no EXPTIME"),
        (
            {"DATE-OBS": "2026-03-14T16:00:00", "MJD-OBS": 61113.875, "EXPTIME": 240},
            "DATE-OBS and MJD-OBS are 300",
        ),
        ({"DATE-AVG": MIDDLE, "TIMESYS": "LOCAL"}, "TIMESYS"),
        ({"EXPTIME": 240}, "no DATE-OBS"),
    ],
)
def test_an_ambiguous_time_names_its_card(cards, message):
    with pytest.raises(ValueError, match=message):
        get_obs_time(cards)


def test_a_wcs_whose_numbers_are_in_quotes(tmp_path, wcs):
    header = wcs.to_header()
    for keyword in list(header):
        if keyword.startswith(("CR", "CD")):
            header[keyword] = str(header[keyword])
    fits.writeto(tmp_path / "a.fits", np.zeros((4, 4)), header)
    read = trailmask.read(tmp_path / "a.fits").wcs
    assert read.pixel_to_world(9, 9).separation(wcs.pixel_to_world(9, 9)).arcsec < 1e-3


@pytest.mark.parametrize(
    "cards",
    [
        {"PIXSCALE": 1.5},
        {"PIXSCALE": "1,5"},
        {"PIXSCALE": 0, "SECPIX": "1.5"},
        {"XPIXSZ": "3,636", "FOCALLEN": "500"},
    ],
)
def test_the_pixel_scale_as_programs_write_it(cards):
    ccd = CCDData(np.zeros((4, 4)), unit="adu", meta=cards)
    assert rate_to_pixels("60 arcsec/h", ccd) == pytest.approx(40, rel=1e-3)
