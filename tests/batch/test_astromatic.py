"""SWarp and SExtractor, on masked files and with the exported maps."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from helpers import NOISE, covered
from trailmask import Trail
from trailmask.cli import main
from trailmask.simulate import add_trail, make_frame

SWARP = shutil.which("SWarp") or shutil.which("swarp")
SEXTRACTOR = shutil.which("source-extractor") or shutil.which("sex")
SHAPE = (256, 256)
LINE = [(0, 50), (255, 190)]
SCIENCE_HDUS = {"plain": [0], "sci_err_dq": [1], "detectors": [1, 2], "detectors_with_dq": [1, 4]}

pytestmark = pytest.mark.skipif(not (SWARP and SEXTRACTOR), reason="needs SWarp and SExtractor")


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("night").mkdir()
    Path("default.param").write_text("X_IMAGE\nY_IMAGE\nFLUX_ISO\nA_IMAGE\n")


def write_frame(path, layout, wcs, *, has_trail=True):
    """Return the pixels without the trail. A second detector lies to the right of the first."""
    clean = make_frame(SHAPE, trails=0, seed=1).data.clip(0, 60_000)
    data = clean.copy()
    if has_trail:
        add_trail(data, LINE, 100 * NOISE)
    hdus = [] if layout == "plain" else [fits.PrimaryHDU()]
    for version, pixels in enumerate([data, clean][: len(SCIENCE_HDUS[layout])], start=1):
        header = wcs.to_header()
        header["CRPIX1"] = 128.5 - 256 * (version - 1)
        header["CRPIX2"] = 128.5
        if layout == "plain":
            hdus.append(fits.PrimaryHDU(pixels.astype("u2"), header))
        else:
            hdus.append(fits.ImageHDU(pixels.astype("u2"), header, "SCI", ver=version))
        if "dq" in layout:
            hdus.append(fits.ImageHDU(np.sqrt(pixels), name="ERR", ver=version))
            hdus.append(fits.ImageHDU(np.zeros(SHAPE, "i2"), name="DQ", ver=version))
    fits.HDUList(hdus).writeto(path)
    return clean


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert result.returncode == 0, result.stderr


def run_swarp(*arguments):
    run(SWARP, *arguments, "-COMBINE_TYPE", "WEIGHTED", "-SUBTRACT_BACK", "N", "-NTHREADS", "1")
    return fits.getdata("coadd.fits", memmap=False)


def run_sextractor(*arguments):
    run(SEXTRACTOR, *arguments, "-FILTER", "N", "-DETECT_THRESH", "3")
    return np.loadtxt("test.cat", ndmin=2)


def name_images(path, layout):
    """Without brackets, both programs take a pipeline's ERR and DQ planes for images too."""
    if "dq" not in layout:
        return [path]
    return [f"{path}[{index}]" for index in SCIENCE_HDUS[layout]]


@pytest.mark.parametrize("layout", SCIENCE_HDUS)
def test_masked_files_give_what_the_original_gave(wcs, layout):
    write_frame("night/a.fits", layout, wcs)
    coadd = run_swarp(*name_images("night/a.fits", layout))
    catalogues = [run_sextractor(f"night/a.fits[{index}]") for index in SCIENCE_HDUS[layout]]
    whole_file = run_sextractor("night/a.fits")
    assert main(["mask", "night"]) == main(["mask", "night", "--in-place"]) == 0
    for path in ("masked/a.fits", "night/a.fits"):
        assert covered(fits.getdata(path, "MASK"), LINE) == 1
        np.testing.assert_array_equal(run_swarp(*name_images(path, layout)), coadd)
        for index, catalogue in zip(SCIENCE_HDUS[layout], catalogues):
            np.testing.assert_array_equal(run_sextractor(f"{path}[{index}]"), catalogue)
        # SExtractor goes on to the mask planes, where it can find a wide trail again.
        found, again = np.split(run_sextractor(path), [len(whole_file)])
        np.testing.assert_array_equal(found, whole_file)
        assert (again[:, 3] > 20).all()


def test_rerun_mends_a_file_of_format_1():
    shutil.copy(Path(__file__).parents[1] / "data" / "format_1" / "copy.fits", "night")
    fits.writeto("original.fits", fits.getdata("night/copy.fits"))
    assert main(["mask", "night", "--in-place"]) == 0
    np.testing.assert_array_equal(run_sextractor("night/copy.fits[0]"), run_sextractor("original.fits"))
    np.testing.assert_array_equal(run_swarp("night/copy.fits"), run_swarp("original.fits"))


def test_swarp_reads_a_masked_tile_compressed_file(wcs):
    write_frame("a.fits", "plain", wcs)
    compressed = fits.CompImageHDU(fits.getdata("a.fits").astype("i4"), wcs.to_header())
    fits.HDUList([fits.PrimaryHDU(), compressed]).writeto("night/a.fits")
    if subprocess.run([SWARP, "night/a.fits"], capture_output=True).returncode:
        pytest.skip("this SWarp was built without CFITSIO")
    assert main(["mask", "night"]) == 0
    np.testing.assert_array_equal(run_swarp("masked/a.fits"), run_swarp("night/a.fits"))
    assert Path("masked/a.fits").stat().st_size < Path("night/a.fits").stat().st_size + np.prod(SHAPE)


@pytest.mark.parametrize("option", ["--masks-only", "--in-place"])
@pytest.mark.parametrize("layout", SCIENCE_HDUS)
def test_recipes_reject_the_trail(wcs, layout, option):
    clean = write_frame("night/a.fits", layout, wcs)
    write_frame("night/b.fits", layout, wcs, has_trail=False)
    assert main(["mask", "night", option, "--export", "weight,flag"]) == 0
    folder = "masked" if option == "--masks-only" else "night"

    images = []
    weights = []
    for name in "ab":
        for image in name_images(f"night/{name}.fits", layout):
            images.append(image)
            weights.append(f"{folder}/weight/{name}.weight.fits")
    grid = ["-CENTER_TYPE", "MANUAL", "-CENTER", "150,2", "-IMAGE_SIZE", "256,256"]
    on_trail = Trail(LINE, 3, SHAPE).to_mask()
    assert np.median((run_swarp(*images, *grid) - clean)[on_trail]) > 20 * NOISE
    coadd = run_swarp(*images, *grid, "-WEIGHT_TYPE", "MAP_WEIGHT", "-WEIGHT_IMAGE", ",".join(weights))
    assert abs(np.median((coadd - clean)[on_trail])) < 0.2 * NOISE

    weight = ["-WEIGHT_TYPE", "MAP_WEIGHT", "-WEIGHT_IMAGE", f"{folder}/weight/a.weight.fits"]
    stars = run_sextractor("night/a.fits", *weight)
    science_only = [run_sextractor(image) for image in name_images("night/b.fits", layout)]
    assert stars[:, 3].max() < 10
    assert len(stars) == pytest.approx(sum(map(len, science_only)), abs=1)

    Path("default.param").write_text("A_IMAGE\nIMAFLAGS_ISO\n")
    sizes, flags = run_sextractor("night/a.fits", "-FLAG_IMAGE", f"{folder}/flag/a.flag.fits").T
    assert flags[sizes > 20][0] == 1024
    assert np.median(flags) == 0
