import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import StdDevUncertainty
from astropy.table import QTable
from astropy.time import Time
from astropy.utils.exceptions import AstropyUserWarning
from star_fields import SIZE, draw_stars, expose, space_stars, turn

import trailmask
from trailmask.lightcurves._ensemble import measure_excess_scatter
from trailmask.simulate import add_trail

STARS, FLUXES = space_stars(step=50, flux=(5e3, 5e4))
TARGET, COMPARISONS = 12, [6, 8, 17]
FLUXES[TARGET] = 3e5
FLUXES[COMPARISONS] = 4e5, 2e5, 3e5
START = Time("2026-03-14T21:00:00")


def place_stars(number):
    """A drift, and a meridian flip after the twentieth frame."""
    return turn(STARS + np.multiply(number, (0.23, -0.11)), 180 * (number >= 20))


def shoot(number, *, depth=0.0, trail=None, response=1, **cards):
    rng = np.random.default_rng(number)
    fluxes = FLUXES * rng.uniform(0.8, 1)
    fluxes[TARGET] *= 1 - depth
    stars = place_stars(number)
    light = 500 + 5 * number + draw_stars(stars, fluxes, fwhm=rng.uniform(2.8, 3.6))
    cards = {"EXPTIME": 50, "DATE_OBS": (START + number * u.min).isot, "EGAIN": 1.0} | cards
    frame = expose(light * response, number, **cards)
    if trail is not None:
        star, offset, peak = trail
        angle = rng.uniform(0, np.pi)
        along = np.array([np.cos(angle), np.sin(angle)])
        middle = stars[star] + offset * along[::-1] * (1, -1)
        trail_light = np.zeros(light.shape)
        add_trail(trail_light, [middle - 400 * along, middle + 400 * along], peak)
        frame.data += rng.poisson(trail_light)
    return frame


def measure(frames, **options):
    return trailmask.light_curve(frames, STARS[TARGET] + 1, STARS[COMPARISONS].round(), **options)


def test_a_transit_comes_back_through_trails():
    depths = 0.02 * ((np.arange(36) >= 12) & (np.arange(36) < 26))
    # Across the target, a comparison star and a sky annulus.
    trails = {
        3: (TARGET, 0, 300),
        14: (TARGET, 2, 800),
        17: (6, 1, 500),
        22: (TARGET, 14, 1000),
        30: (8, 0, 100),
    }
    clean = measure([shoot(number, depth=depth) for number, depth in enumerate(depths)])
    table = measure(
        [shoot(number, depth=depth, trail=trails.get(number)) for number, depth in enumerate(depths)]
    )
    assert np.flatnonzero(table["trail"]).tolist() == list(trails)
    assert not clean["trail"].any()

    def fit(curve):
        baseline = curve["flux"][depths == 0].mean()
        return 1 - curve["flux"][depths > 0].mean() / baseline, curve["flux"] / baseline - (1 - depths)

    depth, residuals = fit(table)
    error = np.median(table["flux_err"]) * np.sqrt(1 / 14 + 1 / 22)
    assert depth == pytest.approx(0.02, abs=2 * error)
    assert residuals.std() < 1.1 * fit(clean)[1].std()
    assert (residuals / table["flux_err"]).std() == pytest.approx(1, abs=0.25)
    assert (table["time"] - START).sec == pytest.approx(25 + 60 * np.arange(36))
    expected = [place_stars(number)[TARGET] for number in range(36)]
    assert np.column_stack([table["x"], table["y"]]) == pytest.approx(np.array(expected), abs=0.1)


def test_a_hidden_target_has_no_flux_and_a_hidden_comparison_star_makes_no_step():
    frames = [shoot(number) for number in range(5)]
    for number, star in [(1, TARGET), (3, 6)]:
        frame = shoot(number, trail=(star, 0, 1e6))
        frame.data = np.minimum(frame.data, 65535).astype(np.uint16)
        frames[number] = frame
    x = round(place_stars(4)[TARGET, 0])
    frames[4].mask = np.broadcast_to(np.arange(SIZE) == x + 2, (SIZE, SIZE))
    frames[4].data[frames[4].mask] = 0
    table = measure(frames)
    assert table["trail"].tolist() == [False, True, False, True, False]
    assert np.isnan(table["flux"][1])
    assert np.isnan(table["star_flux"][3, 1])
    assert table["flux"][[0, 2, 3, 4]] == pytest.approx(np.ones(4), abs=0.012)


@pytest.mark.parametrize("noise_from", ["uncertainty", "gain", "sky"])
def test_errors_follow_the_photons(noise_from):
    expected = measure([shoot(number) for number in range(3)])["flux_err"]
    frames = [shoot(number) for number in range(3)]
    for frame in frames:
        del frame.meta["EGAIN"]
        if noise_from == "uncertainty":
            frame.uncertainty = StdDevUncertainty(np.sqrt(frame.data) / 4)
        frame.data /= 4
    table = measure(frames, gain=4 if noise_from == "gain" else None)
    assert table["flux_err"] == pytest.approx(expected, rel=0.08)
    assert expected == pytest.approx(np.full(3, np.sqrt(1 / 2.7e5 + 1 / 8e5)), rel=0.25)


def test_scatter_beyond_the_errors_is_counted_and_a_variation_is_not():
    errors = np.full(200, 0.003)
    noise = np.random.default_rng(0).normal(size=200)
    wave = 1 + 0.15 * np.sin(np.arange(200) / 2)
    assert measure_excess_scatter(wave + 0.003 * noise, errors) == 0
    assert measure_excess_scatter(wave + 0.005 * noise, errors) == pytest.approx(0.004, rel=0.2)


def test_sky_coordinates_files_and_a_colour_filter(tmp_path, wcs):
    colours = np.tile([[0.7, 1], [1, 0.5]], (SIZE // 2, SIZE // 2))
    for number in range(4):
        frame = shoot(number, depth=0.1 * (number == 2), response=colours, BAYERPAT="RGGB")
        frame.wcs = wcs  # only a pointing
        frame.write(tmp_path / f"{number}.fits")
    sky = wcs.pixel_to_world(*STARS.T)
    table = trailmask.light_curve(tmp_path, sky[TARGET], [sky[index] for index in COMPARISONS])
    assert table["flux"] == pytest.approx([1, 1, 0.9, 1], abs=0.01)
    table.write(tmp_path / "curve.ecsv")
    assert QTable.read(tmp_path / "curve.ecsv")["time"][1].isot == "2026-03-14T21:01:25.000"


def test_a_clouded_frame_keeps_its_row():
    cloud = expose(np.full((SIZE, SIZE), 900), 0)
    with pytest.warns(AstropyUserWarning) as caught:
        table = measure([shoot(0), cloud, shoot(2)])
    assert ["Frame 1" in str(warning.message) for warning in caught] == [True, True]
    assert np.isnan(table["flux"]).tolist() == table["time"].mask.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("target", "comparisons", "options", "message"),
    [
        ((300, 10), STARS[6], {}, "outside"),
        (STARS[TARGET], STARS[6] + 22, {}, "no star at"),
        (STARS[TARGET], STARS[[6, TARGET]], {}, "twice"),
        (STARS[TARGET], [], {}, "comparisons"),
        (STARS[TARGET], STARS[6], {"radius": -1}, "radius"),
        (STARS[TARGET], STARS[6], {"annulus": (2, 20)}, "annulus"),
    ],
)
def test_mistakes_are_named(target, comparisons, options, message):
    with pytest.raises(ValueError, match=message):
        trailmask.light_curve([shoot(0), shoot(1)], target, comparisons, **options)
