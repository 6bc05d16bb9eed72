import numpy as np
import pytest
from astropy.io import fits
from night_camera import (
    BIAS_LEVEL,
    SHAPE,
    SKY,
    Camera,
    assert_calibrated,
    calibrate,
    plan,
    render_stars,
    write_raw,
)

from trailmask.night import Calibration, describe_plan
from trailmask.night.calibration import Calibrator
from trailmask.night.calibration._extrema import ExtremaMean
from trailmask.utils import thread_pool


@pytest.fixture
def camera(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.shoot("light")
    return camera


@pytest.mark.parametrize(("n_frames", "n_rejected"), [(1, 0), (2, 0), (3, 1), (6, 1), (5, 2), (12, 2)])
def test_extrema_mean_equals_sorting(n_frames, n_rejected):
    rng = np.random.default_rng(n_frames)
    cube = rng.normal(0, 1, (n_frames, 300, 250)).astype("f4")
    cube[rng.random(cube.shape) < 0.1] = np.nan
    with thread_pool(2) as pool:
        mean = ExtremaMean(n_rejected, pool)
        for frame in cube:
            mean.add(frame.copy())
    expected = np.sort(cube, axis=0)[n_rejected : n_frames - n_rejected].mean(axis=0)
    np.testing.assert_allclose(mean.finish(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "sets",
    [
        {"bias": 0, "dark": 100},
        {"bias": 0, "dark": 300},
        {"bias": 0, "dark": 40},
        {"darkflat": 2, "dark": 100},
        {"darkflat": 2, "dark": 200},
        {"darkflat": 5, "dark": 100},
        {"dark": 100},
    ],
    ids=str,
)
def test_each_routine_gives_the_true_sky(camera, sets):
    camera.shoot("flat")
    for kind, seconds in sets.items():
        camera.shoot(kind, seconds=seconds)
    assert_calibrated(calibrate(camera.folder).data)


def test_the_fitting_set_is_taken_from_a_library(camera):
    camera.shoot("flat")
    camera.shoot("bias")
    camera.shoot("dark", "library/right")
    camera.shoot("dark", "library/long", count=4, seconds=300)
    camera.shoot("dark", "library/warm", count=4, light=200, **{"CCD-TEMP": -6.0})
    camera.shoot("dark", "library/gain", count=4, light=200, GAIN=0)
    camera.shoot("dark", "library/offset", count=4, light=200, OFFSET=70)
    camera.shoot("flat", "blue", count=4, light=np.linspace(1e4, 2e4, SHAPE[1]), FILTER=None, FILTNAM="B")
    assert_calibrated(calibrate(camera.folder).data)


@pytest.mark.parametrize(
    ("kind", "cards", "cause"),
    [
        ("dark", {"GAIN": 300}, "gain is 100.* 300"),
        ("dark", {"OFFSET": 10}, "offset is 50.* 10"),
        ("dark", {"CCD-TEMP": 5.0}, "temperature is -10 °C.* 5 °C"),
        ("dark", {"EXPTIME": 30}, "exposure is 100 s.* 30 s; give bias"),
        ("dark", {"BUNIT": "electron"}, "in adu.* electron"),
        ("bias", {"GAIN": 0}, "gain is 100.* 0"),
        ("flat", {"FILTER": "B"}, "filter is R.* B"),
        ("flat", {"FILTER": None, "FILTER1": "open", "FILTER2": "V"}, "filter is R.* V"),
        ("flat", {"FILTER": "r"}, "filter is R.* r"),
    ],
)
def test_named_frames_that_do_not_fit_are_refused_with_the_cause(camera, tmp_path, kind, cards, cause):
    folder = camera.shoot(kind, tmp_path / "other", **cards)
    with pytest.raises(ValueError, match=cause):
        calibrate(camera.folder, **{{"bias": "bias", "dark": "darks", "flat": "flats"}[kind]: folder})


def test_binning_is_named_rather_than_the_shape(tmp_path):
    camera = Camera(tmp_path / "night", XBINNING=1)
    camera.shoot("light")
    camera.save("dark.fits", camera.bias[::2, ::2], IMAGETYP="DARK", EXPTIME=100, XBINNING=2)
    with pytest.raises(ValueError, match=r"binning is 1x1.* 2x2"):
        calibrate(camera.folder)
    assert plan(camera.folder, without=["dark"]).stacks[0].lights


def test_found_frames_that_do_not_fit_are_passed_over_where_that_is_safe(camera):
    camera.shoot("bias")
    camera.shoot("dark", GAIN=300)
    camera.shoot("flat", FILTER="B")
    text = "\n".join(describe_plan(plan(camera.folder)))
    assert "no dark: its gain is 100" in text
    assert "no flat: its filter is R" in text
    expected = SKY * camera.response + 100 * camera.current
    assert np.median(calibrate(camera.folder).data - expected) == pytest.approx(0, abs=6)


def test_each_night_takes_its_own_flats(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.shoot("dark")
    for day in (3, 1):
        camera.shoot("light", f"{day}/light", **{"DATE-OBS": f"2026-01-0{day}T23:00:00"})
        camera.shoot("flat", f"{day}/flat", **{"DATE-OBS": f"2026-01-0{day + 1}T07:00:00"})
    [stack] = plan(camera.folder).stacks
    assert len(stack.lights) == 6
    for light, match in stack.lights.items():
        assert {flat.path.parents[1] for flat in match.flat} == {light.path.parents[1]}


@pytest.mark.parametrize(
    ("kind", "light"), [("dark", 1e5), ("dark", 150), ("flat", 7e4), ("flat", 0), ("bias", 1e5)]
)
def test_spoilt_frames_stay_out_of_the_masters(camera, kind, light):
    for good in ("bias", "flat"):
        camera.shoot(good)
    camera.shoot("dark", seconds=200)
    camera.shoot(kind, "spoilt", count=2, light=light, seconds=200 if kind == "dark" else None)
    assert_calibrated(calibrate(camera.folder).data)


@pytest.mark.parametrize("white", [4095, 16383, 65535])
def test_saturated_flats_are_refused(camera, white):
    camera.shoot("dark")
    for number in range(3):
        camera.save(
            f"flat/{number}.fits", camera.expose(white, 2).clip(max=white), IMAGETYP="FLAT", EXPTIME=2
        )
    with pytest.raises(ValueError, match=r"no flat frame is usable.*saturated"):
        calibrate(camera.folder)


def test_stars_in_sky_flats_leave_no_mark(camera):
    camera.shoot("dark")
    camera.shoot("bias")
    for number, seconds in enumerate([1, 2, 4, 8, 16]):
        light = 30000 - 4000 * number + 5 * render_stars(seed=number + 1)
        camera.save(f"flat/{number}.fits", camera.expose(light, seconds), IMAGETYP="FLAT", EXPTIME=seconds)
    assert_calibrated(calibrate(camera.folder).data)


@pytest.mark.parametrize("cards", [{"BAYERPAT": "RGGB"}, {}])
def test_a_coloured_flat_does_not_tint(tmp_path, cards):
    camera = Camera(tmp_path / "night", **cards)
    for kind in ("light", "dark", "bias"):
        camera.shoot(kind)
    camera.shoot("flat", light=np.tile([[8000, 20000], [20000, 30000]], (80, 100)))
    pixels = calibrate(camera.folder).data
    levels = [np.median(pixels[row::2, column::2]) for row, column in np.ndindex(2, 2)]
    assert levels == pytest.approx([SKY] * 4, rel=0.01)


def test_a_coloured_flat_does_not_tint_three_planes(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.save("light.fits", SKY * np.array([camera.response] * 3), "f4", IMAGETYP="LIGHT")
    camera.save("flat.fits", np.multiply.outer([8e3, 2e4, 3e4], camera.response), "f4", IMAGETYP="FLAT")
    np.testing.assert_allclose(calibrate(camera.folder).data, SKY, rtol=0.01)


@pytest.mark.parametrize("cards", [{"ROWORDER": "BOTTOM-UP"}, {"ROWORDER": "TOP-DOWN"}, {}])
def test_masters_with_the_rows_reversed_are_turned_whatever_their_cards_say(tmp_path, cards):
    camera = Camera(tmp_path / "night")
    camera.shoot("light", ROWORDER="TOP-DOWN")
    for kind, light, seconds in [("bias", 0, 0), ("dark", 0, 200), ("flat", 2e4, 2)]:
        for number in range(3):
            pixels = camera.expose(light, seconds)[::-1]
            camera.save(f"{kind}/{number}.fits", pixels, IMAGETYP=kind, EXPTIME=seconds, **cards)
    assert_calibrated(calibrate(camera.folder).data)


def test_the_cards_turn_a_master_that_has_no_pattern(tmp_path):
    camera = Camera(tmp_path / "night")
    glow = np.linspace(500, 900, SHAPE[0])[:, None] + np.zeros(SHAPE)
    camera.save("light.fits", camera.rng.normal(SKY, 5, SHAPE) + glow, IMAGETYP="LIGHT", ROWORDER="TOP-DOWN")
    camera.save("dark.fits", glow[::-1], IMAGETYP="DARK", ROWORDER="BOTTOM-UP")
    assert calibrate(camera.folder).data.std() < 6


def test_a_negative_sky_is_an_error(camera):
    camera.shoot("dark", light=1500)
    with pytest.raises(ValueError, match="sky is negative"):
        calibrate(camera.folder)


def test_a_sky_that_is_less_flat_is_an_error(camera):
    camera.shoot("dark")
    y, x = np.indices(SHAPE)
    camera.shoot("flat", light=2e4 * (1 - 0.6 * np.exp(-((x - 90) ** 2 + (y - 70) ** 2) / 3000)))
    with pytest.raises(ValueError, match="less flat"):
        calibrate(camera.folder)


@pytest.mark.parametrize("bias_level", [0, 2000])
def test_flats_alone_are_refused_only_if_the_lights_have_a_bias_level(tmp_path, bias_level):
    camera = Camera(tmp_path / "night")
    camera.bias = bias_level
    camera.current = 0
    camera.shoot("light")
    camera.shoot("flat")
    if bias_level:
        with pytest.raises(ValueError, match="give bias frames"):
            calibrate(camera.folder)
    else:
        assert_calibrated(calibrate(camera.folder).data)


def test_lights_that_were_calibrated_are_not_calibrated_again(tmp_path):
    camera = Camera(tmp_path / "night")
    for kind in ("bias", "dark", "flat"):
        camera.shoot(kind)
    light = (camera.expose(SKY + render_stars(), 100) - camera.bias - 100 * camera.current) / camera.response
    camera.save("done/a.fits", light, "f4", IMAGETYP="LIGHT", EXPTIME=100, CALSTAT="BDF")
    assert_calibrated(calibrate(camera.folder).data)
    light = camera.expose(SKY + render_stars(), 100) - camera.bias
    (camera.folder / "done/a.fits").unlink()
    camera.save("done/a.fits", light, "f4", IMAGETYP="LIGHT", EXPTIME=100, SUBBIAS="ccd=<CCDData>")
    assert_calibrated(calibrate(camera.folder).data)


def add_overscan(pixels, drift):
    """Eight columns before the image and 24 after it, with a level that changes along the rows."""
    noise = np.random.default_rng(0).normal(BIAS_LEVEL, 3, (SHAPE[0], 32))
    return np.hstack([noise[:, :8], pixels, noise[:, 8:]]) + drift * np.linspace(0.95, 1, SHAPE[0])[:, None]


SECTIONS = [
    {"DATASEC": "[9:208,1:160]"},
    {"TRIMSEC": "[9:208, 1:160]", "BIASSEC": "[211:232, 1:160]"},
]


def shoot_with_overscan(folder, sections):
    camera = Camera(folder, **sections)
    wcs = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 108, "CDELT1": 1e-3, "CDELT2": 1e-3}
    kinds = [
        ("light", SKY + render_stars(), 100, 30),
        ("bias", 0, 0, 260),
        ("dark", 0, 200, 150),
        ("flat", 2e4, 2, 0),
    ]
    for kind, light, seconds, drift in kinds:
        for number in range(3):
            pixels = add_overscan(camera.expose(light, seconds), drift + 9 * number)
            camera.save(f"{kind}/{number}.fits", pixels, IMAGETYP=kind, EXPTIME=seconds, **wcs)
    return camera


@pytest.mark.parametrize("sections", SECTIONS)
def test_the_overscan_follows_a_drifting_bias(tmp_path, sections):
    ccd = calibrate(shoot_with_overscan(tmp_path / "night", sections).folder)
    assert_calibrated(ccd.data)
    assert ccd.wcs.wcs.crpix[0] == 100
    assert not set(sections) & set(ccd.meta)


def test_each_amplifier_has_its_own_overscan(tmp_path):
    sections = {"DATASECA": "[9:108,1:160]", "BIASSECA": "[1:8,1:160]"}
    sections |= {"DATASECB": "[109:208,1:160]", "BIASSECB": "[209:232,1:160]"}
    camera = Camera(tmp_path / "night", **SECTIONS[0], **sections)
    pixels = add_overscan(SKY + BIAS_LEVEL + np.zeros(SHAPE), 0) + 300 * (np.arange(232) >= 108)
    camera.save("light.fits", pixels)
    np.testing.assert_allclose(calibrate(camera.folder).data, SKY, atol=1)


def test_single_files_keep_their_grid(tmp_path):
    folder = shoot_with_overscan(tmp_path / "night", SECTIONS[0]).folder
    calibration = Calibration([folder / "bias"], [folder / "dark"], [folder / "flat"], threads=1)
    ccd = calibration.load(folder / "light/0.fits")
    assert_calibrated(ccd.data[:, 8:208])
    assert np.flatnonzero(~ccd.mask.any(axis=0)).tolist() == list(range(8, 208))
    assert np.array_equal(calibration.load(folder / "dark/0.fits").data, fits.getdata(folder / "dark/0.fits"))


@pytest.mark.parametrize("dark_seconds", [100, 200])
def test_camera_raws_in_named_folders_need_no_bias(tmp_path, dark_seconds):
    pytest.importorskip("rawpy")
    camera = Camera(tmp_path / "night")
    camera.bias = BIAS_LEVEL
    for folder, light, seconds in [
        ("Lights", SKY + render_stars(), 100),
        ("darks", 0, dark_seconds),
        ("Flats", 2e4, 2),
    ]:
        for number in range(3):
            write_raw(camera.folder / folder / f"IMG_{number}.dng", camera.expose(light, seconds), seconds)
    assert_calibrated(calibrate(camera.folder).data)


@pytest.mark.parametrize("cards", [{}, {"BAYERPAT": "RGGB"}])
@pytest.mark.parametrize(("fwhm", "dither"), [(3.0, 2.3), (3.0, 0), (1.3, 0)])
def test_hot_pixels_go_without_darks_and_stars_stay(tmp_path, cards, fwhm, dither):
    camera = Camera(tmp_path / "night", **cards)
    for number in range(5):
        stars = render_stars((dither * number, -dither * number), fwhm)
        camera.save(f"{number}.fits", camera.expose(SKY + stars, 100), EXPTIME=100)
    raw = fits.getdata(camera.folder / "0.fits")
    is_changed = calibrate(camera.folder).data != raw
    assert is_changed[camera.is_hot & (render_stars(fwhm=fwhm) < 30)].mean() > 0.97
    assert not is_changed[~camera.is_hot].any()


def test_a_damaged_light_does_not_stop_the_search_for_hot_pixels(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.shoot("light", count=5)
    [stack] = plan(camera.folder).stacks
    (camera.folder / "light/l2.fits").write_bytes(b"")
    calibrator = Calibrator(threads=1)
    calibrator.prepare(stack.lights)
    pixels = calibrator.load(*next(iter(stack.lights.items()))).data
    assert np.median(pixels[camera.is_hot]) < SKY + BIAS_LEVEL + 100


def test_a_pixel_that_dark_current_saturates_is_not_left_black(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.current[3, 150] = 1000
    for kind in ("light", "dark"):
        camera.shoot(kind)
    assert calibrate(camera.folder).data[3, 150] == pytest.approx(SKY, rel=0.15)


def test_nickel_frames_get_a_flat_and_positive_sky(real_series):
    ccd = calibrate(real_series / "nickel-pluto")
    assert ccd.shape == (1024, 1024)
    sky = np.median(
        np.where(ccd.mask, np.nan, ccd.data)[64:-64, 320:-64].reshape(7, 128, 5, 128), axis=(1, 3)
    )
    assert 40 < np.nanmin(sky) < np.nanmax(sky) < 1.15 * np.nanmin(sky)
