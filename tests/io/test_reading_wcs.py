import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import trailmask

LINEAR = {"CRVAL1": 10, "CRVAL2": 20, "CRPIX1": 50, "CRPIX2": 40, "CD1_1": -1e-3, "CD2_2": 1e-3}
POLYNOMIAL = {"PV1_1": 1, "PV2_1": 1, "PV1_4": 0.1, "PV2_7": 0.2}
DISTORTIONS = {
    "TAN": {},
    "TPV": POLYNOMIAL,
    "TAN-SIP": {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-4, "B_1_1": 1e-4},
}


@pytest.fixture(params=DISTORTIONS)
def solved(request, tmp_path, frame):
    """A colour frame as read from a file, and its WCS as astropy reads the cards."""
    axes = {"CTYPE1": f"RA---{request.param}", "CTYPE2": f"DEC--{request.param}"}
    header = fits.Header(axes | LINEAR | DISTORTIONS[request.param])
    fits.writeto(tmp_path / "a.fits", np.stack([frame] * 3), header)
    return trailmask.read(tmp_path / "a.fits"), WCS(header)


def test_a_colour_frame_keeps_its_wcs_through_masking_and_writing(solved, tmp_path):
    ccd, truth = solved
    trailmask.mask_trails(ccd).write(tmp_path / "b.fits")
    copy = trailmask.read(tmp_path / "b.fits")
    expected = truth.pixel_to_world_values(300, 200)
    np.testing.assert_allclose(
        copy.wcs.celestial.pixel_to_world_values(300, 200), expected, atol=1e-9, rtol=0
    )
    (row,) = trailmask.find_trails(ccd).to_table()
    expected = truth.pixel_to_world_values(row["x0"], row["y0"])
    np.testing.assert_allclose([row["ra0"], row["dec0"]], expected, atol=1e-9, rtol=0)


def test_the_wcs_crosses_between_processes_without_a_warning(tmp_path):
    site = {"OBSGEO-X": 1818700.0, "OBSGEO-Y": -5215900.0, "OBSGEO-Z": -3187500.0}
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"} | LINEAR | site)
    fits.writeto(tmp_path / "a.fits", np.zeros((8, 8)), header)
    ccd = trailmask.read(tmp_path / "a.fits")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ccd.wcs)).pixel_to_world_values(49, 39), [10, 20])
    assert ccd.meta["OBSGEO-X"] == site["OBSGEO-X"]


@pytest.mark.parametrize("solved", ["TAN"], indirect=True)
def test_a_colour_frame_can_be_sliced_from_its_end(solved):
    ccd, truth = solved
    position = ccd[:, -10:, -20:].wcs.celestial.pixel_to_world_values(19, 9)
    corner = truth.pixel_to_world_values(ccd.shape[2] - 1, ccd.shape[1] - 1)
    np.testing.assert_allclose(position, corner, atol=1e-9, rtol=0)


@pytest.mark.parametrize("item", [np.s_[:, 10:, 20:], np.s_[..., 10:400, 20:], np.s_[1, 10:, 20:]])
def test_a_slice_of_a_colour_frame_keeps_its_place_on_the_sky(solved, item):
    ccd, truth = solved
    wcs = trailmask.mask_trails(ccd, trails=[])[item].wcs
    position = wcs.pixel_to_world_values(*(280, 190, 0)[: wcs.pixel_n_dim])
    np.testing.assert_allclose(position[:2], truth.pixel_to_world_values(300, 200), atol=1e-9, rtol=0)
