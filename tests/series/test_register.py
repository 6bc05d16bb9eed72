import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from star_fields import CENTRE, SIZE, draw_stars, expose, scatter_stars, turn

import trailmask
from trailmask.imaging import is_inside
from trailmask.series import Registrar, find_star_field
from trailmask.series._mapping import fit_map
from trailmask.series._register import register

STARS, FLUXES = scatter_stars(70)


def find(light, seed, wcs=None):
    return find_star_field(expose(light, seed).data, wcs)


def measure_errors(registration, before, after, size=SIZE):
    in_both = is_inside(before, (size, size)) & is_inside(after, (size, size))
    alignment = registration.alignment
    forward = alignment.to_frame(before[in_both]) - after[in_both]
    backward = alignment.to_reference(after[in_both]) - before[in_both]
    return np.hypot(*np.vstack([forward, backward]).T)


@pytest.mark.parametrize(
    "moved",
    [
        STARS + (0.4, -0.3),
        STARS + (90, 70),
        turn(STARS, 33) + 5,
        turn(STARS, 180) - 3,
        turn(STARS, 10, zoom=0.6),
        turn(STARS * (-1, 1) + (SIZE, 0), 20),
    ],
    ids=["guided", "half out", "turned", "flipped", "zoomed", "mirrored"],
)
def test_stars_give_the_map(moved):
    registration = register(
        find(200 + draw_stars(moved, FLUXES), 1), find(200 + draw_stars(STARS, FLUXES), 0)
    )
    assert np.median(measure_errors(registration, STARS, moved)) < 0.06


@pytest.mark.parametrize(("fwhm", "ring"), [(1.2, 0), (12, 0), (4, 5), (4, 9), (5, 20)])
def test_sharp_soft_and_defocused_stars(fwhm, ring):
    stars, fluxes = scatter_stars(16, size=600, flux=(1e5, 2e6), margin=40)
    rng = np.random.default_rng(0)
    fields = []
    for seed, shift in enumerate([(0, 0), (7.3, -4.6)]):
        light = 500 + draw_stars(stars + shift, fluxes, fwhm=fwhm, ring=ring, size=600)
        for x, y in rng.integers(0, 598, (15, 2)):  # cosmic rays
            light[y : y + 2, x : x + 2] += rng.uniform(100, 3000, (2, 2))
        fields.append(find(light, seed))
    assert measure_errors(register(*fields[::-1]), stars, stars + (7.3, -4.6), 600).max() < 0.2


@pytest.mark.parametrize("count", [3, 4, 6])
def test_a_few_stars_give_a_shift(count):
    stars, fluxes = scatter_stars(count, margin=20, flux=(2e4, 1e5))
    fields = [find(200 + draw_stars(stars + shift, fluxes), seed) for seed, shift in enumerate([8.4, 0])]
    assert measure_errors(register(*fields), stars, stars + 8.4).max() < 0.1


@pytest.mark.parametrize("count", [6, 30, 600])
def test_unrelated_fields_never_match(count):
    fields = [find(200 + draw_stars(*scatter_stars(count, seed=seed)), seed) for seed in range(4)]
    for field in fields[1:]:
        with pytest.raises(ValueError, match=r"don't match|too few"):
            register(field, fields[0])


def test_a_fisheye_lens_is_followed_to_its_edge():
    directions = Rotation.random(1300, random_state=0).apply([0, 0, 1])
    fluxes = np.geomspace(1e5, 3e3, len(directions))

    def project(degrees):
        x, y, z = Rotation.from_rotvec(np.radians(degrees) * np.array([0, 0.8, 0.6])).apply(directions).T
        radii = np.where(z > 0.15, np.arccos(z) * 250, 5000)
        return 350 + radii[:, None] * np.column_stack([x, y]) / np.hypot(x, y)[:, None]

    fields = [find(200 + draw_stars(project(degrees), fluxes, size=700), degrees) for degrees in (15, 0)]
    errors = measure_errors(register(*fields), project(0), project(15), 700)
    assert len(errors) > 900
    assert np.quantile(errors, 0.98) < 0.3


def make_foreground(light):
    """Lit trees in the lowest half, with far more bright points than the sky has stars."""
    twigs = 400 * np.exp(6 * ndimage.gaussian_filter(np.random.default_rng(5).normal(size=light.shape), 1.5))
    return np.where(np.arange(SIZE)[:, None] > 130, twigs, light)


def make_hot_clusters(light):
    return light + draw_stars(*scatter_stars(150, flux=(3e4, 3e5), seed=9), fwhm=2)


@pytest.mark.parametrize("spoil", [make_foreground, make_hot_clusters])
@pytest.mark.parametrize("first_is_clouded", [False, True])
def test_what_is_fixed_on_the_detector_is_ignored_even_between_close_frames(spoil, first_is_clouded):
    shifts = np.arange(12)[:, None] * [0.8, -0.3]
    frames = [expose(spoil(500 + draw_stars(STARS + shift, FLUXES)), i) for i, shift in enumerate(shifts)]
    if first_is_clouded:
        frames[0] = expose(spoil(np.full((SIZE, SIZE), 500)), 0)
    registrar = Registrar(frames.__getitem__)
    reference = registrar.choose_reference(range(12))
    assert (reference.source > 0) == first_is_clouded
    for index in range(1, 12):
        alignment = registrar.register(index, frames[index], reference).alignment
        moved = alignment.to_frame(np.array([[128.0, 60.0]]))[0] - (128, 60)
        assert moved == pytest.approx(shifts[index] - shifts[reference.source], abs=0.15)
    if first_is_clouded:
        with pytest.raises(ValueError, match=r"don't match|too few"):
            registrar.register(0, frames[0], reference)


def test_a_wcs_that_is_only_a_pointing_is_overruled_and_serves_where_there_are_no_stars(wcs):
    reference = find(200 + draw_stars(STARS, FLUXES), 0, wcs)
    for shift in (0.7, 15):
        frame = find(200 + draw_stars(STARS + shift, FLUXES), 1, wcs)
        assert measure_errors(register(frame, reference), STARS, STARS + shift).max() < 0.05

    moved_wcs = wcs.deepcopy()
    moved_wcs.wcs.crpix += (3, -2)
    starless = find(np.full((SIZE, SIZE), 200), 2, moved_wcs)
    with pytest.raises(ValueError, match="too few stars"):
        register(starless, reference)
    alignment = register(starless, find(np.full((SIZE, SIZE), 200), 3, wcs)).alignment
    assert alignment.to_frame(CENTRE[None])[0] == pytest.approx(CENTRE + (3, -2), abs=1e-3)


def test_the_errors_of_a_fit_are_those_of_leaving_each_point_out():
    rng = np.random.default_rng(0)
    source = rng.uniform(0, SIZE, (20, 2))
    target = source @ [[1.1, 0.2], [0.1, 0.8]] + rng.normal(0, 0.1, source.shape)
    fit = fit_map(source, target, (SIZE, SIZE))
    design = np.column_stack([source, np.ones(20)])
    for index in range(20):
        others = np.arange(20) != index
        predicted = design[index] @ np.linalg.lstsq(design[others], target[others])[0]
        assert fit.errors[index] == pytest.approx(np.hypot(*(predicted - target[index])))


def test_real_all_sky_frames_hours_apart(real_frames):
    frames = [trailmask.read(real_frames / f"magic-allsky_0{number}.fits.gz") for number in (2, 3)]
    registrar = Registrar(frames.__getitem__)
    registration = registrar.register(1, frames[1], registrar.choose_reference([0, 1]))
    shifts = np.hypot(*(registration.stars.stars - registration.reference_stars.stars).T)
    assert len(shifts) > 250
    assert np.median(shifts) > 100
    assert registration.residual < 0.3
