"""Masters as other programs make them."""

import shutil
import subprocess

import ccdproc
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import CCDData
from night_camera import BIAS_LEVEL, SKY, Camera, assert_calibrated, calibrate, render_stars, write_raw
from test_night_calibration import SECTIONS, shoot_with_overscan

SIRIL_SCRIPT = """requires 1.0.0
{bits}
cd bias
convert bias -out=../process
cd ../dark
convert dark -out=../process
cd ../flat
convert flat -out=../process
cd ../light
convert light -out=../process
cd ../process
stack bias rej 3 3 -nonorm
stack dark rej 3 3 -nonorm
stack flat rej 3 3 -norm=mul
{calibrate} flat -bias=bias_stacked
stack pp_flat rej 3 3 -norm=mul
{calibrate} dark -bias=bias_stacked
stack pp_dark med -nonorm
{calibrate} light -dark=dark_stacked -flat=pp_flat_stacked
stack pp_light med -nonorm -out=../result
"""


def run_siril(folder, bits="set32bits"):
    if shutil.which("siril-cli") is None:
        pytest.skip("Siril is not installed")
    version = subprocess.run(["siril-cli", "--version"], capture_output=True, text=True).stdout
    script = folder.parent / "masters.ssf"
    script.write_text(
        SIRIL_SCRIPT.format(bits=bits, calibrate="preprocess" if " 1.0." in version else "calibrate")
    )
    # With settings of its own, so that the user's stay as they are.
    settings = folder.parent / "siril.config"
    settings.touch()
    subprocess.run(["siril-cli", "-i", settings, "-d", folder, "-s", script], check=True, capture_output=True)
    return folder / "process"


def shoot_night(folder):
    camera = Camera(folder)
    for kind in ("light", "bias", "dark", "flat"):
        camera.shoot(kind, count=5)
    return camera


@pytest.fixture(scope="module")
def siril_masters(tmp_path_factory):
    return run_siril(shoot_night(tmp_path_factory.mktemp("siril") / "night").folder)


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        {"darks": "dark_stacked", "flats": "pp_flat_stacked"},
        {"bias": "bias_stacked", "darks": "dark_stacked", "flats": "pp_flat_stacked"},
        {"bias": "bias_stacked", "darks": "pp_dark_stacked", "flats": "flat_stacked"},
    ],
)
def test_siril_masters(siril_masters, tmp_path, names, renamed):
    paths = {option: siril_masters / f"{name}.fit" for option, name in names.items()}
    if renamed:
        paths = {option: tmp_path / f"{number}.fit" for number, option in enumerate(paths)}
        for option, path in paths.items():
            shutil.copy(siril_masters / f"{names[option]}.fit", path)
    assert_calibrated(calibrate(siril_masters.parent / "light", **paths).data)


def test_a_siril_dark_without_its_bias_needs_bias_frames(siril_masters, tmp_path):
    shutil.copy(siril_masters / "pp_dark_stacked.fit", tmp_path / "a.fit")
    masters = {"darks": tmp_path / "a.fit", "flats": siril_masters / "pp_flat_stacked.fit"}
    with pytest.raises(ValueError, match="give bias frames"):
        calibrate(siril_masters.parent / "light", **masters)
    with pytest.raises(ValueError, match="bias was taken off the dark"):
        calibrate(siril_masters.parent / "light", darks=siril_masters / "pp_dark_stacked.fit")


def test_a_folder_that_siril_has_worked_in(siril_masters):
    assert_calibrated(calibrate(siril_masters.parent).data)


def test_siril_masters_of_16_bits(tmp_path):
    process = run_siril(shoot_night(tmp_path / "night").folder, bits="set16bits")
    masters = {"bias": "bias_stacked.fit", "darks": "dark_stacked.fit", "flats": "pp_flat_stacked.fit"}
    assert_calibrated(
        calibrate(process.parent / "light", **{key: process / name for key, name in masters.items()}).data
    )


def test_siril_masters_of_camera_raws(tmp_path):
    pytest.importorskip("rawpy")
    camera = Camera(tmp_path / "night")
    for folder, light, seconds in [
        ("light", SKY + render_stars(), 100),
        ("bias", 0, 0),
        ("dark", 0, 100),
        ("flat", 2e4, 2),
    ]:
        for number in range(3):
            write_raw(camera.folder / folder / f"IMG_{number}.dng", camera.expose(light, seconds), seconds)
    process = run_siril(camera.folder)
    masters = {"darks": process / "dark_stacked.fit", "flats": process / "pp_flat_stacked.fit"}
    assert_calibrated(calibrate(camera.folder / "light", **masters).data)
    masters = {"darks": process / "pp_dark_stacked.fit", "flats": camera.folder / "flat"}
    assert_calibrated(calibrate(camera.folder / "light", bias=process / "bias_stacked.fit", **masters).data)


def test_siril_masters_of_frames_with_an_overscan(tmp_path):
    folder = shoot_with_overscan(tmp_path / "night", SECTIONS[1]).folder
    process = run_siril(folder)
    masters = {"bias": "bias_stacked.fit", "darks": "dark_stacked.fit", "flats": "pp_flat_stacked.fit"}
    assert_calibrated(
        calibrate(folder / "light", **{key: process / name for key, name in masters.items()}).data
    )


def test_lights_from_0_to_1_take_masters_in_adu(tmp_path):
    camera = Camera(tmp_path / "night")
    for kind in ("bias", "dark", "flat"):
        camera.shoot(kind)
    camera.save("light.fits", camera.expose(SKY + render_stars(), 100) / 65535, "f4", EXPTIME=100)
    assert_calibrated(65535 * calibrate(camera.folder).data)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("overscan", [False, True])
@pytest.mark.parametrize("keeps_cards", [False, True])
def test_ccdproc_masters(tmp_path, overscan, keeps_cards):
    folder = tmp_path / "night"
    shoot_with_overscan(folder, SECTIONS[1]) if overscan else shoot_night(folder)
    keyword = {} if keeps_cards else {"add_keyword": None}

    def read_all(kind):
        for path in sorted((folder / kind).iterdir()):
            ccd = CCDData.read(path, unit="adu")
            if overscan:
                ccd = ccdproc.subtract_overscan(ccd, fits_section=ccd.header["BIASSEC"], **keyword)
                ccd = ccdproc.trim_image(ccd, fits_section=ccd.header["TRIMSEC"], **keyword)
            yield ccd

    bias = ccdproc.combine(list(read_all("bias")))
    dark = ccdproc.combine([ccdproc.subtract_bias(ccd, bias, **keyword) for ccd in read_all("dark")])
    scaling = {"exposure_time": "EXPTIME", "exposure_unit": u.s, "scale": True}
    flats = [
        ccdproc.subtract_dark(ccdproc.subtract_bias(ccd, bias, **keyword), dark, **scaling, **keyword)
        for ccd in read_all("flat")
    ]
    flat = ccdproc.combine(flats, scale=lambda pixels: 1 / np.median(pixels))
    paths = {"bias": tmp_path / "a.fits", "darks": tmp_path / "b.fits", "flats": tmp_path / "c.fits"}
    for master, path in zip((bias, dark, flat), paths.values()):
        master.write(path)
    assert_calibrated(calibrate(folder / "light", **paths).data)


def test_pixinsight_masters(tmp_path):
    xisf = pytest.importorskip("xisf")
    camera = Camera(tmp_path / "night")
    camera.shoot("light")
    masters = [
        ("masterBias_BIN-1_200x160", "Master Bias", camera.bias, 0),
        ("masterDark_BIN-1_200x160_EXPOSURE-300.00s", "Master Dark", camera.bias + 300 * camera.current, 300),
        ("masterFlat_BIN-1_200x160_FILTER-R_mono", "Master Flat", 6000 * camera.response, 2),
    ]
    (camera.folder / "master").mkdir()
    for name, kind, pixels, seconds in masters:
        cards = {"IMAGETYP": f"'{kind}'", "EXPTIME": str(seconds), "FILTER": "'R'", "EGAIN": "0.25"}
        keywords = {key: [{"value": value, "comment": ""}] for key, value in cards.items()}
        keywords["HISTORY"] = [{"value": "", "comment": "Integration with ImageIntegration process"}]
        image = np.atleast_3d(pixels / 65535).astype("f4")
        xisf.XISF.write(
            str(camera.folder / "master" / f"{name}.xisf"), image, image_metadata={"FITSKeywords": keywords}
        )
    assert_calibrated(calibrate(camera.folder).data)


def test_a_master_dark_with_a_pedestal_in_place_of_its_bias(tmp_path):
    camera = Camera(tmp_path / "night")
    for kind in ("light", "bias", "flat"):
        camera.shoot(kind)
    camera.save(
        "dark.fits", 100 * camera.current + 100, IMAGETYP="DARK", EXPTIME=100, CALSTAT="BM", PEDESTAL=-100
    )
    assert_calibrated(calibrate(camera.folder).data)


def test_a_master_s_own_mask_reaches_the_light(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.shoot("light")
    dark = CCDData(
        BIAS_LEVEL + 100 * camera.current,
        unit="adu",
        mask=camera.is_hot,
        meta=fits.Header({"IMAGETYP": "DARK"}),
    )
    dark.write(camera.folder / "dark.fits")
    ccd = calibrate(camera.folder)
    assert np.array_equal(ccd.mask, camera.is_hot)
    assert np.isfinite(ccd.data).all()
