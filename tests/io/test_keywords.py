from datetime import datetime

import pytest
from astropy.io import fits
from astropy.time import Time

from trailmask import io


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (30, 30),
        ("30,00000", 30),
        (" 0,5 ", 0.5),
        ("1.2D2", 120),
        ("30 s", 30),
        ("30sec", 30),
        ("500ms", 0.5),
        ("2 min", 120),
        ("1/250", 0.004),
        (0, 0),
        *((value, None) for value in ("N/A", "", "NaN", True, -1, "1/0", "1e999", "1,200.5", "3 frames")),
    ],
)
def test_exposure_in_any_spelling(value, seconds):
    assert io.get_exposure(fits.Header({"EXPOSURE": value})) == seconds
    assert io.get_exposure({"exptime": value}) == seconds


def test_a_placeholder_gives_way_to_the_next_card():
    assert io.get_exposure(fits.Header({"EXPTIME": "UNKNOWN", "EXPOSURE": 20})) == 20


def test_a_decimal_comma_outside_quotes():
    assert io.get_exposure(fits.Header.fromstring("EXPTIME =                 30,5 / s".ljust(80))) == 30.5


@pytest.mark.parametrize(
    "cards",
    [
        *(
            {"DATE-OBS": text}
            for text in (
                "2015-11-18T01:47:45",
                "2015-11-18T01.47.45.000",
                "2015-11-18T01-47-45",
                "2015-11-18 01:47:45Z",
                "2015-11-18T01:47:45,0",
                "2015-11-18T01:47:45.0000000",
                "2015-11-18T01:47:45+00:00",
                "2015-11-18T03:47:45+0200",
                "2015-11-17T20:17:45-05:30",
                "2015/11/18 1:47:45 UTC",
                "2015:11:18 01:47:45",
                "20151118T014745",
            )
        ),
        {"DATE-OBS": "2015-11-18", "TIME-OBS": "01:47:45"},
        {"DATE-OBS": "2015-11-18T00:00:00.000", "TIME-OBS": "01:47:45"},
        {"DATE-OBS": "2015-11-18", "TIME-OBS": "N/A", "UT": " 1:47:45.00"},
        {"DATE-OBS": "2015-11-18T01:47:45", "TIME-OBS": "09:00:00"},
        {"DATE-OBS": "2015-11-18", "MJD-OBS": Time("2015-11-18T01:47:45").mjd},
        {"JD": str(Time("2015-11-18T01:47:45").jd).replace(".", ",")},
        {"DATE-BEG": "2015-11-18T01:47:45", "DATE-LOC": "2015-11-18T03:47:45"},
    ],
    ids=str,
)
def test_start_time_in_any_spelling(cards):
    start = Time(io.get_start_time(fits.Header(cards)), format="isot")
    assert abs(start - Time("2015-11-18T01:47:45")).sec < 1e-3


@pytest.mark.parametrize("text", ["2015-11-18", "2015-13-18T01:47:45", "2015-11-18T01:47:75", "soon", 2015])
def test_a_doubtful_time_is_none(text):
    assert io.get_datetime({"DATE-OBS": text}, "DATE-OBS") is None
    assert io.get_start_time({"DATE-OBS": text, "MJD-OBS": 57344.0}) == ""


def test_dates_of_the_last_century_and_the_end_of_an_exposure():
    header = {"DATE-OBS": "05/04/87", "UT": "9:27:27", "DATE-END": "1987-04-05", "TIME-END": "09:37:27.5"}
    assert io.get_datetime(header, "DATE-OBS") == datetime(1987, 4, 5, 9, 27, 27)
    assert io.get_datetime(header, "DATE-END") == datetime(1987, 4, 5, 9, 37, 27, 500_000)
    assert io.get_datetime({"DATE-OBS": "03/04/08", "UT": "9:27:27"}, "DATE-OBS") is None


@pytest.mark.parametrize(
    ("cards", "name"),
    [
        ({"FILTER": "Ha "}, "Ha"),
        ({"FILTER": "", "INSFLNAM": "R"}, "R"),
        ({"FILTER": 3, "FILTNAM": "V"}, "V"),
        ({"FILTER": 3}, "3"),
        ({"FILTER1": "CLEAR1L", "FILTER2": "F814W"}, "F814W"),
        ({"FILTER1": "V", "FILTER2": "ND1", "FILTER3": "NOTPRESENT"}, "V+ND1"),
        ({"FILTER1": "Open", "FILTER2": "Open"}, "Open"),
        ({}, ""),
    ],
)
def test_filter(cards, name):
    assert io.get_filter(fits.Header(cards)) == name


TYPES = {
    "light": ["Light Frame", "LIGHT", "Master Light", "object", "OBJECT (0)", "Light, dark subtracted"],
    "bias": ["Bias Frame", "zero", "Offset", "masterBias"],
    "dark": ["Dark Frame", "DARK", "NRC_DARK", "darkframe"],
    "flat": ["Flat Field", "FlatField", "DOMEFLAT", "sky flat", "LAMP,FLAT", "twilight flat", "Master Flat"],
    "flat dark": ["DARKFLAT", "Flat Dark", "FlatDark", "dark_flat"],
    "arc": ["ARC", "comp", "COMPARISON", "WAVE,LAMP", "ThAr"],
    None: ["search", "composite", "flat-fielded", "zeropoint", "offset star", "comparison star", "ICRS"],
}


@pytest.mark.parametrize(("text", "expected"), [(text, key) for key in TYPES for text in TYPES[key]])
@pytest.mark.parametrize("keyword", ["IMAGETYP", "OBSTYPE"])
def test_frame_type(keyword, text, expected):
    assert io.get_frame_type({keyword: text}) == expected
    assert io.is_calibration({keyword: text}) == (expected not in ("light", None))
    assert io.is_master({keyword: text}) == ("master" in text.lower())


def test_the_object_card_names_the_type_only_when_it_says_nothing_else():
    assert io.get_frame_type({"OBSTYPE": "OBJECT", "OBJECT": "dome flat V"}) == "flat"
    for name in ("Dark Shark", "Flat Galaxy", "Arcturus", "comp"):
        assert io.get_frame_type({"OBSTYPE": "OBJECT", "OBJECT": name}) == "light"
    assert io.get_frame_type({"IMAGETYP": "Light", "OBJECT": "dark", "EXPTYPE": "dark"}) == "light"


def test_camera_settings():
    amateur = {
        "GAIN": "100",
        "EGAIN": 0.25,
        "BLKLEVEL": 30,
        "CCD-TEMP": "-9,9",
        "SET-TEMP": -10,
        "XBINNING": 2,
    }
    observatory = {"CCDGAIN": 1.8, "CCDTEMP": "UNKNOWN", "DET-TMP": 173.15, "CCDSUM": "1 2"}
    getters = [io.get_gain, io.get_offset, io.get_temperature, io.get_binning]
    assert [get(amateur) for get in getters] == [100, 30, -9.9, (2, 2)]
    assert [get(observatory) for get in getters] == [1.8, None, pytest.approx(-100), (1, 2)]
    assert [get({}) for get in getters] == [None] * 4
    assert io.get_row_order({"ROWORDER": "bottom_up"}) == "BOTTOM-UP"
    assert io.is_master({"IMAGETYP": "Dark", "STACKCNT": 20})
