import numpy as np
import pytest
from scipy.special import erf

from trailmask.simulate._cameras import PHOTO, TELESCOPE, VIDEO
from trailmask.simulate._canvas import Canvas
from trailmask.simulate._light_curves import STEP, Light, sample_aircraft
from trailmask.simulate._render import Psf, draw_lights, draw_points
from trailmask.simulate._stars import StarArcs, add_star_arcs, add_stars

EFFECTS = {
    effect.__name__: effect
    for camera in (TELESCOPE, PHOTO, VIDEO)
    for effect in camera.sky | camera.foreground | camera.sensor
}


def blank(size=128, seed=0, colour=False):
    canvas = Canvas(np.zeros((size, size), np.float32), 2.5, np.random.default_rng(seed))
    if colour:
        canvas.chroma = np.zeros((2, size, size), np.float32)
    return canvas


@pytest.mark.parametrize("fwhm", [4, 9, 30])
def test_points_match_a_sum_of_gaussians_also_beyond_the_edges(fwhm):
    canvas = blank()
    positions = canvas.rng.uniform(-8, 136, (60, 2))
    flux = canvas.rng.uniform(10, 100, 60)
    draw_points(canvas, positions, flux, fwhm=fwhm)

    variance = fwhm**2 / (8 * np.log(2))
    expected = np.zeros(canvas.shape)
    for (x, y), value in zip(positions, flux):
        radius_squared = (canvas.x - x) ** 2 + (canvas.y - y) ** 2
        expected += value / (2 * np.pi * variance) * np.exp(-radius_squared / (2 * variance))
    np.testing.assert_allclose(canvas.image, expected, atol=0.08 * expected.max())
    assert canvas.image.sum() == pytest.approx(expected.sum(), rel=0.01)


def test_an_undersampled_point_keeps_its_flux_centroid_and_colour():
    canvas = blank(colour=True)
    draw_points(canvas, np.array([[40.3, 70.8]]), np.array([100.0]), fwhm=1, tint=np.array([1.0, -0.4]))
    np.testing.assert_allclose(canvas.colour_planes().sum(axis=(1, 2)), [200, 40, 60], rtol=1e-4)
    assert (canvas.image * canvas.x).sum() / 100 == pytest.approx(40.3, abs=1e-3)
    assert (canvas.image * canvas.y).sum() / 100 == pytest.approx(70.8, abs=1e-3)


@pytest.mark.parametrize("y", [1.0, 50.0, 51.0])
@pytest.mark.parametrize("field", [0, 1])
def test_a_video_field_holds_only_its_own_rows(field, y):
    canvas = blank()
    draw_points(canvas, np.array([[40.0, y]]), np.array([100.0]), fwhm=4, field=field)
    assert set(np.flatnonzero(canvas.image.any(axis=1)) % 2) == {field}


def test_a_steady_light_gives_the_analytic_trail_with_no_seam_between_chunks():
    canvas = blank(size=600)
    x = np.arange(50 + STEP / 2, 550, STEP)
    positions = np.column_stack([x, np.full_like(x, 300)])
    light = Light(np.ones(len(x)), tint=np.zeros(2))
    draw_lights(canvas, positions, [light], Psf(fwhm=6, wing=0), gain=10, peak=10, field_length=0)

    scale = 6 / (2 * np.sqrt(np.log(2)))
    along = (erf((canvas.x - 50) / scale) - erf((canvas.x - 550) / scale)) / 2
    np.testing.assert_allclose(
        canvas.image, 10 * along * np.exp(-(((canvas.y - 300) / scale) ** 2)), atol=0.2
    )


def test_aircraft_with_one_steady_light_have_no_kind_and_others_can_be_steady_too():
    canvas = blank()
    curves = [sample_aircraft(canvas, np.arange(0, 400, STEP), 2.0) for _ in range(400)]
    steady = [
        curve
        for curve in curves
        if all(
            np.abs(np.diff(light.brightness)).max() < 0.05 * light.brightness.max() for light in curve.lights
        )
    ]
    assert {(len(curve.lights) > 1, curve.kind) for curve in steady} == {(True, "aircraft"), (False, None)}


def test_star_arcs_run_round_their_pole():
    for seed in range(8):
        canvas = blank(size=256, seed=seed)
        arcs = add_star_arcs(canvas, length=90)
        slope_y, slope_x = np.gradient(canvas.image)
        azimuth = np.arctan2(canvas.y - arcs.pole[1], canvas.x - arcs.pole[0])
        radial = slope_x * np.cos(azimuth) + slope_y * np.sin(azimuth)
        assert (radial**2).sum() > 0.6 * (slope_x**2 + slope_y**2).sum()


def test_only_a_line_like_the_arcs_is_lost_among_them():
    arcs = StarArcs(pole=np.array([0.0, -2000]), angle=0.04)
    assert arcs.could_include(np.array([[0.0, 0], [90, 0]]))
    assert not arcs.could_include(np.array([[0.0, 0], [60, 60]]))
    assert not arcs.could_include(np.array([[-250.0, 0], [250, 0]]))


@pytest.mark.parametrize("name", EFFECTS)
def test_each_effect_draws_something_in_single_precision(name):
    changed = 0
    for seed in range(6):
        canvas = blank(size=160, seed=seed, colour=seed % 2)
        add_stars(canvas, density=1e-3)
        before = canvas.image.copy()
        EFFECTS[name](canvas)
        assert canvas.colour_planes().dtype == np.float32
        assert np.isfinite(canvas.image[~canvas.hidden]).all()
        changed += not np.allclose(canvas.image, before, atol=0.05)
    assert changed >= 4
