import numpy as np
import pytest
from astropy.nddata import NDData
from astropy.table import Table
from astropy.utils.exceptions import AstropyUserWarning
from photutils import aperture
from photutils.background import Background2D
from photutils.detection import DAOStarFinder
from photutils.psf import CircularGaussianPRF, PSFPhotometry
from photutils.segmentation import detect_sources

from helpers import FLUX, NOISE, RADIUS, empty, make_starry_frame, with_stars
from trailmask import aperture_photometry, mask_trails, run_masked
from trailmask.simulate import add_trail


@pytest.fixture
def ccd():
    return make_starry_frame()


@pytest.mark.parametrize("prepare", [lambda ccd: ccd, mask_trails])
def test_star_under_a_trail_is_flagged_and_the_others_are_right(ccd, prepare):
    circles = aperture.CircularAperture([(200, 210), (300, 280), (100, 400), (-50, 0)], RADIUS)
    with pytest.warns(AstropyUserWarning, match="1 of 4 sources"):
        table = aperture_photometry(prepare(ccd), circles)
    assert list(table["trail"]) == [True, False, False, False]
    assert table["masked_fraction"][0] > 0.8
    assert list(table["masked_fraction"][1:3]) == [0, 0]
    assert table["aperture_sum"][1:3].to_value("adu") == pytest.approx(FLUX, rel=0.03)
    assert table["aperture_sum_err"][2].value == pytest.approx(FLUX / 100, rel=0.01)
    plain = aperture.aperture_photometry(ccd.data, circles)
    assert table["aperture_sum"][2].value == pytest.approx(plain["aperture_sum"][2])


def test_trail_across_an_annulus_leaves_the_flux_unbiased(ccd):
    ccd.data += 100
    shapes = [aperture.CircularAperture((300, 280), RADIUS), aperture.CircularAnnulus((300, 280), 10, 25)]
    (row,) = aperture_photometry(ccd, shapes)
    assert (row["trail"], row["trail_0"], row["trail_1"]) == (False, False, True)
    flux = row["aperture_sum_0"] - row["aperture_sum_1"] / row["unmasked_area_1"] * row["unmasked_area_0"]
    assert flux.value == pytest.approx(FLUX, rel=0.03)


def test_integer_mask_extra_mask_and_sky_apertures(ccd, wcs):
    data = mask_trails(NDData(ccd.data, mask=np.zeros(ccd.shape, "i2"), wcs=wcs))
    extra = np.zeros(ccd.shape, bool)
    extra[400:] = True
    (row,) = aperture_photometry(
        data, aperture.CircularAperture((100, 399.5), RADIUS).to_sky(wcs), mask=extra
    )
    assert (row["masked_fraction"], row["trail"]) == (pytest.approx(0.5), False)


def test_background_and_detection_get_the_mask(ccd):
    add_trail(ccd.data, [(0, 500), (511, 300)], 300 * NOISE, fwhm=6)
    ccd = mask_trails(ccd)
    assert np.abs(run_masked(Background2D, ccd, 64).background).max() < 1.5
    assert len(run_masked(detect_sources, ccd, 2 * NOISE, 6).labels) == 2
    found = run_masked(DAOStarFinder(6 * NOISE, 3.5), ccd)
    assert len(found) == 2
    assert not found["trail"].any()


def test_psf_photometry_measures_around_crossing_trails():
    places = np.array([(100, 400), (256, 250), (60, 208), (400, 300)], float)
    data = with_stars(empty(), places)
    for line in ([(0, 200), (511, 300)], [(0, 223), (511, 277)]):
        add_trail(data, line, 30 * NOISE)
    photometry = PSFPhotometry(CircularGaussianPRF(fwhm=3.5), 7, aperture_radius=5)
    table = run_masked(photometry, data, init_params=Table({"x": places[:, 0], "y": places[:, 1]}))
    assert list(table["trail"]) == [False, True, True, False]
    assert list(table["flux_fit"][[0, 3]]) == pytest.approx([FLUX, FLUX], rel=0.03)


def test_model_is_used_and_a_bad_one_refused(ccd, tmp_path):
    circle = aperture.CircularAperture((100, 400), RADIUS)
    for frame in (ccd, mask_trails(ccd)):
        for options in ({"model": tmp_path / "nonsense.onnx"}, {"provider": "nonsense"}):
            with pytest.raises((ValueError, OSError), match="nonsense"):
                aperture_photometry(frame, circle, **options)
            with pytest.raises((ValueError, OSError), match="nonsense"):
                run_masked(Background2D, frame, 64, **options)


def test_function_with_a_model_of_its_own_gets_it(ccd):
    assert run_masked(lambda data, mask, model: model, ccd, model="psf") == "psf"


def test_error_is_used_unless_the_frame_has_its_own(ccd):
    circle = aperture.CircularAperture((100, 400), RADIUS)
    error = np.ones(ccd.shape) * ccd.unit
    with pytest.warns(AstropyUserWarning, match="'error' keyword is ignored"):
        own = aperture_photometry(ccd, circle, error=error)
    ccd.uncertainty = None
    given = aperture_photometry(ccd, circle, error=error)
    assert own["aperture_sum_err"].value == pytest.approx(NOISE * given["aperture_sum_err"].value)
