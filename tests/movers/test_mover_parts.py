"""The pieces of the search for movers, each against an answer from elsewhere."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData

import trailmask
from trailmask.movers._efficiency import Efficiency, fit_efficiency
from trailmask.movers._psf import drawn
from trailmask.movers._shift_stack import best_tracks, capped
from trailmask.movers._times import mid_exposure

MIDDLE = "2026-03-14T21:02:00.000"


@pytest.mark.parametrize("frames", [3, 10, 23])
def test_search_agrees_with_a_plain_shift_and_add(frames):
    rng = np.random.default_rng(frames)
    phi = rng.uniform(0.5, 2, (frames, 40, 300)).astype(np.float32) * (rng.random((frames, 40, 300)) > 0.1)
    psi = (np.sqrt(phi) * rng.standard_t(4, phi.shape)).astype(np.float32)
    shifts, shares = rng.integers(-9, 10, (30, frames, 2)), rng.uniform(0.5, 1, 30)
    snr, indices = best_tracks(psi, phi, shifts, shares, np.s_[5:40, 2:290])

    planes = np.pad([[capped(*pair), pair[1]] for pair in zip(psi, phi)], [(0, 0), (0, 0), (9, 9), (9, 9)])
    sums = np.array(
        [
            sum(pair[:, 14 + y : 49 + y, 11 + x : 299 + x] for pair, (x, y) in zip(planes, one))
            for one in shifts
        ]
    )
    expected = sums[:, 0] / np.sqrt(sums[:, 1] * shares[:, None, None] + 1e-20)
    np.testing.assert_allclose(snr, expected.max(axis=0).clip(0), atol=0.02)
    assert np.mean(indices == expected.argmax(axis=0)) > 0.99


def test_a_drawn_mover_is_its_psf_integrated_along_its_smear():
    def gaussian(x, y):
        return np.exp(-(x * x + y * y) / 4.5) / (4.5 * np.pi)

    steps = np.arange(-8, 9)
    (picture,), (corner,) = drawn(
        gaussian(steps, steps[:, None])[None], np.array([[20.3, -7.6]]), np.array([[5, -2]])
    )
    y, x = np.indices(picture.shape) + corner[::-1, None, None]
    shares = (np.arange(200) + 0.5) / 200 - 0.5
    expected = np.mean([gaussian(x - 20.3 - 5 * share, y + 7.6 + 2 * share) for share in shares], axis=0)
    np.testing.assert_allclose(picture, expected, atol=2e-5)


def test_the_efficiency_fit_recovers_its_curve():
    rng, truth = np.random.default_rng(0), Efficiency(0.94, 4e-3, 22, 26.2, 0.16, 0)
    magnitudes = rng.uniform(22, 27.5, 5000)
    curve = fit_efficiency(magnitudes, rng.random(5000) < truth(magnitudes))
    assert (curve.top, curve.limit, curve.width) == pytest.approx((0.94, 26.2, 0.16), abs=0.04)
    assert fit_efficiency(magnitudes, magnitudes > 0) is None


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
        {"DATE-AVG": MIDDLE},
        {"MJD-OBS": 61113.875, "EXPTIME": 240},
        {"JD": 2461114.375, "EXPTIME": 240},
        {"DATE-END": "2026-03-14T21:04:00", "EXPTIME": 240},
    ],
)
def test_the_usual_time_cards(cards):
    header = fits.Header()
    header.update(cards)
    assert mid_exposure(header).time.isot == MIDDLE


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
def test_a_time_that_astropy_moved_into_the_wcs(tmp_path, wcs):
    header = wcs.to_header()
    header["DATE-AVG"] = MIDDLE
    fits.writeto(tmp_path / "a.fits", np.zeros((4, 4)), header)
    ccd = CCDData.read(tmp_path / "a.fits", unit="adu")
    assert mid_exposure(ccd.meta, ccd.wcs).time.isot == MIDDLE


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
        mid_exposure(cards)


def test_a_wcs_whose_numbers_are_in_quotes(tmp_path, wcs):
    header = fits.Header(
        {key: str(value) if key[:2] in ("CR", "CD") else value for key, value in wcs.to_header().items()}
    )
    fits.writeto(tmp_path / "a.fits", np.zeros((4, 4)), header)
    read = trailmask.read(tmp_path / "a.fits").wcs
    assert read.pixel_to_world(9, 9).separation(wcs.pixel_to_world(9, 9)).arcsec < 1e-3
