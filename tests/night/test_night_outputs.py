import csv
import gzip

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.table import Table
from night_camera import SHAPE, SKY, Camera, plan, render_stars
from PIL import Image

import trailmask
from trailmask.cli import main
from trailmask.night.output import render_preview


@pytest.fixture
def camera(tmp_path):
    camera = Camera(tmp_path / "private name", OBJECT="M 1")
    for kind in ("light", "dark", "flat", "bias"):
        camera.shoot(kind)
    return camera


def stack(*arguments):
    return main(["stack", *map(str, arguments), "--threads", "1"])


def list_names(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_flat_sky(image, sky=SKY):
    boxes = np.median(image[10:150, 10:190].reshape(2, 70, 3, 60), axis=(1, 3))
    np.testing.assert_allclose(boxes, sky, rtol=0.015)


def test_a_night_gives_a_stack_a_preview_and_a_table_for_each_filter(camera, capsys):
    camera.shoot("light", "blue", FILTER="B", light=300)
    camera.shoot("flat", "blue", FILTER="B")
    (camera.folder / "light/=cut é.fits").write_bytes(b"SIMPLE")
    camera.shoot("dark", "dark/leak", count=1, light=5000)
    results = camera.folder / "results"
    assert stack(camera.folder, "-o", results, "--dry-run") == 0
    assert not results.exists()
    planned = capsys.readouterr().out

    assert stack(camera.folder, "-o", results) == 0
    assert capsys.readouterr().out.startswith(planned)
    names = [f"M_1_{name}.{suffix}" for name in "BR" for suffix in ("fits", "frames.csv", "preview.jpg")]
    assert list_names(results) == names
    assert_flat_sky(fits.getdata(results / "M_1_R.fits"))
    assert_flat_sky(fits.getdata(results / "M_1_B.fits"), sky=300)
    with Image.open(results / "M_1_R.preview.jpg") as preview:
        assert preview.size == SHAPE[::-1]
    with (results / "M_1_R.frames.csv").open(encoding="utf-8") as file:
        fates = {row["file"]: row["fate"].partition(":")[0] for row in csv.DictReader(file)}
    assert fates.pop("light/=cut é.fits") == "left out"
    assert [fates[f"light/l{number}.fits"] for number in range(3)] == ["stacked"] * 3
    assert "light/=cut \\xe9.fits" in Table.read(results / "M_1_R.fits", hdu="FRAMES")["file"]
    assert "leak/d0.fits,0" in (results / "M_1_B.frames.csv").read_text("utf-8")
    assert not any(b"private name" in path.read_bytes() for path in results.iterdir())

    assert stack(camera.folder, "-o", results) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert stack(camera.folder, "-o", results, "--overwrite") == 0
    assert list_names(results) == names
    assert fits.getval(results / "M_1_R.fits", "NCOMBINE") == 3


@pytest.mark.parametrize("folder", ["masked", "out"])
def test_what_the_mask_command_wrote_is_not_stacked_again(camera, folder):
    arguments = ["mask", str(camera.folder / "light"), "-o", str(camera.folder / folder), "--threads", "1"]
    assert main([*arguments, "--export", "zero,fill,png,weight"]) == 0
    [planned] = plan(camera.folder).stacks
    assert [light.path for light in planned.lights] == sorted((camera.folder / "light").iterdir())
    assert {len(match.flat_matches[0].bias) for match in planned.lights.values()} == {3}


def test_a_refused_stack_does_not_stop_the_others(tmp_path, capsys):
    camera = Camera(tmp_path / "night")
    camera.shoot("dark")
    camera.shoot("light", "1", OBJECT="A", GAIN=0)
    camera.shoot("light", "2", OBJECT="B", light=0, **{"CCD-TEMP": -11.0})
    camera.bias = camera.bias - 300
    camera.shoot("light", "3", OBJECT="C", light=100)
    assert stack(camera.folder, "-o", tmp_path / "results") == 1
    errors = capsys.readouterr().err
    assert "its gain is 0" in errors
    assert "sky is negative" in errors
    assert list_names(tmp_path / "results") == ["B_R.fits", "B_R.frames.csv", "B_R.preview.jpg"]
    assert (
        stack(camera.folder / "3", "--dark", camera.folder / "dark", "-o", tmp_path / "c.fits", "--no-check")
        == 0
    )


@pytest.mark.parametrize("name", ["M_1_R.fits", "M_1_R.preview.jpg"])
def test_no_output_of_a_night_replaces_a_file_of_the_user_s(camera, capsys, name):
    path = camera.folder / name
    path.write_bytes((camera.folder / "light/l0.fits").read_bytes())
    before = path.read_bytes()
    assert stack(camera.folder, "-o", camera.folder, "--overwrite") == 1
    assert "would replace the input" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_tiff_and_compressed_fits(camera):
    for name in ("stack.tif", "stack.tif", "stack.fits.gz"):
        assert stack(camera.folder, "-o", camera.folder / name, "--overwrite") == 0
    assert list_names(camera.folder) == ["bias", "dark", "flat", "light", "stack.fits.gz", "stack.tif"]
    assert gzip.decompress((camera.folder / "stack.fits.gz").read_bytes()).startswith(b"SIMPLE")
    expected = np.nan_to_num(fits.getdata(camera.folder / "stack.fits.gz"))
    assert_flat_sky(expected)
    np.testing.assert_allclose(65535 * tifffile.imread(camera.folder / "stack.tif"), expected, rtol=1e-5)


def test_lights_with_their_rows_reversed_are_stacked_with_the_rest(tmp_path):
    camera = Camera(tmp_path / "night")
    camera.shoot("light", ROWORDER="TOP-DOWN")
    pixels = camera.expose(SKY + render_stars((1, 1)), 100)[::-1]
    camera.save("light/x.fits", pixels, IMAGETYP="LIGHT", EXPTIME=100, ROWORDER="BOTTOM-UP")
    camera.shoot("dark", ROWORDER="TOP-DOWN")
    assert stack(camera.folder, "-o", tmp_path / "stack.fits") == 0
    assert fits.getval(tmp_path / "stack.fits", "NCOMBINE") == 4


def test_an_earlier_stack_gives_the_grid(camera, tmp_path):
    assert (
        stack(camera.folder, "-o", tmp_path / "a.fits", "--reference", camera.folder / "light/l2.fits") == 0
    )
    assert stack(camera.folder, "-o", tmp_path / "b.fits", "--reference", tmp_path / "a.fits") == 0
    image = np.nan_to_num(fits.getdata(tmp_path / "b.fits"), nan=SKY)
    assert np.corrcoef(image.ravel(), render_stars((4.6, -3.2)).ravel())[0, 1] > 0.95


def test_each_detector_of_a_mosaic_gets_its_own_masters_and_stack(tmp_path, capsys):
    detectors = [Camera(tmp_path, seed) for seed in (1, 2)]
    detectors[1].bias = detectors[1].bias + 700
    (tmp_path / "night").mkdir()
    for kind, number in [(kind, number) for kind in ("light", "dark") for number in range(3)]:
        hdus = [fits.PrimaryHDU(header=fits.Header({"IMAGETYP": kind, "EXPTIME": 100}))]
        for seed, detector in enumerate(detectors):
            light = SKY + render_stars((2 * number, number), seed=seed) if kind == "light" else 0
            hdus.append(fits.ImageHDU(detector.expose(light, 100).astype("u2"), name=f"CCD{seed}"))
        fits.HDUList(hdus).writeto(tmp_path / f"night/{kind}{number}.fits")
    assert stack(tmp_path / "night", "-o", tmp_path / "night") == 0
    output = tmp_path / "night/stack.fits"
    for seed, detector in enumerate(detectors):
        ccd = trailmask.read(output, ("SCI", seed + 1))
        residual = ccd.data - (SKY + render_stars(seed=seed)) * detector.response
        assert np.nanmedian(np.abs(residual)) < 20
        assert ccd.frame_count.max() == 3
        assert ccd.uncertainty is not None
    with fits.open(output) as hdus:
        assert all(hdu.verify_checksum() == 1 for hdu in hdus)
        assert sorted(hdus["FRAMES"].data["hdu"]) == [1, 1, 1, 2, 2, 2]
    assert stack(tmp_path / "night", "-o", output, "--overwrite") == 0
    assert stack(tmp_path / "night", "-o", tmp_path / "stack.tif") == 1
    assert "2 detectors" in capsys.readouterr().err


@pytest.mark.parametrize(("row_order", "top_row"), [("TOP-DOWN", 10), ("BOTTOM-UP", 149)])
def test_the_preview_is_upright_with_a_dark_grey_sky_and_white_stars(row_order, top_row):
    stars = render_stars()
    stars[10, 100] = 1e5
    planes = np.multiply.outer([0.5, 1, 0.7], stars) + np.array([900, 2000, 300])[:, None, None]
    planes += np.linspace(0, 300, SHAPE[1]) + np.random.default_rng(0).normal(0, 10, planes.shape)
    planes[:, :, :3] = np.nan
    picture = render_preview(CCDData(planes, unit="adu", meta={"ROWORDER": row_order}))
    assert picture[top_row, 100].min() > 240
    assert not picture[:, :3].any()
    for side in (picture[:, 3:50], picture[:, 150:]):
        assert np.median(side, axis=(0, 1)) == pytest.approx([36] * 3, abs=5)


def test_a_nebula_stays_red_in_the_preview():
    y, x = np.indices(SHAPE)
    nebula = 600 * np.exp(-((x - 100) ** 2 + (y - 80) ** 2) / 800)
    planes = render_stars() + np.multiply.outer([1, 0.3, 0.3], nebula)
    picture = render_preview(CCDData(np.random.default_rng(0).normal(planes, 10), unit="adu"))
    red, green, blue = np.median(picture[70:90, 90:110], axis=(0, 1))
    assert red > 1.3 * max(green, blue)


@pytest.mark.parametrize("value", [0, np.nan])
def test_the_preview_of_a_blank_stack_is_black(value):
    assert not render_preview(CCDData(np.full((30, 50), value), unit="adu"), 20).any()
