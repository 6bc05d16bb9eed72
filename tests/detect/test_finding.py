"""What must be found, what must be left alone, and what is said of it."""

import numpy as np
import pytest
from astropy.nddata import CCDData
from photutils.segmentation import detect_sources
from scipy import ndimage

from helpers import LINE, NOISE, add_star, covered, end_error, sky, with_trails
from trailmask import find_trails, mask_trails
from trailmask.detect import CandidateSearch, Network, model_files
from trailmask.imaging import Pyramid
from trailmask.simulate import add_trail
from trailmask.utils import thread_pool

ARC = [(x, 150 + 0.0012 * (x - 256) ** 2) for x in np.linspace(0, 511, 40)]
WOBBLE = [(x, 100 + 0.4 * x + 1.5 * np.sin(x / 25)) for x in np.linspace(0, 511, 120)]
INNER = [(80, 120), (420, 330)]
PHASE = np.linspace(0, 1, 800)
METEOR = 60 * PHASE**2.5 * (1 - PHASE) ** 0.8 / 0.16
FLASHES = 4 + 30 * ndimage.gaussian_filter1d((PHASE * 14 % 1 < 0.12) * 1.0, 2.5)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        pytest.param(LINE, {"peak": 0.5}, id="below the noise"),
        pytest.param(LINE, {"peak": 3000}, id="very bright"),
        pytest.param(LINE, {"fwhm": 30, "peak": 3}, id="very wide"),
        pytest.param([(200, 200), (220, 215)], {"peak": 20}, id="25 pixels"),
        pytest.param([(200, 0), (200, 511)], {}, id="along a column"),
        pytest.param([(0, 300), (511, 300)], {}, id="along a row"),
        pytest.param(ARC, {}, id="curved"),
        pytest.param(WOBBLE, {}, id="wobbling"),
        pytest.param(INNER, {"peak": 15 * (PHASE * 16.5 % 1 < 0.5)}, id="dashed"),
        pytest.param(LINE, {"peak": 6 + 5.8 * np.sin(PHASE * 30)}, id="tumbling"),
        pytest.param(LINE, {"peak": 2 + 200 * np.exp(-(((PHASE - 0.5) / 0.05) ** 2))}, id="flaring"),
    ],
)
def test_one_whole_trail(line, options):
    trails = find_trails(with_trails(line, **options))
    assert len(trails) == 1
    assert covered(trails.to_mask(), line) > 0.97
    assert trails[0].length < 1.1 * np.hypot(*np.diff(line, axis=0).T).sum() + 6


@pytest.mark.parametrize(("peak", "error"), [(0.8, 25), (3, 5), (100, 3)])
def test_true_ends(peak, error):
    found = [find_trails(with_trails(INNER, peak=peak, seed=seed)) for seed in range(5)]
    assert np.median([end_error(trail, INNER) for (trail,) in found]) < error


@pytest.mark.parametrize(("peak", "fwhm"), [(2, 3), (10, 2), (10, 8), (200, 3)])
def test_mask_is_as_wide_as_the_light(peak, fwhm):
    light = np.zeros((512, 512))
    add_trail(light, LINE, peak, fwhm=fwhm)
    truth, mask = light > min(0.25, 0.1 * peak), find_trails(sky() + NOISE * light).to_mask()
    assert (truth & mask).sum() / (truth | mask).sum() > 0.88


def test_saturated_trail_leaves_no_light():
    light = np.zeros((512, 512))
    add_trail(light, LINE, 3000, fwhm=4)
    mask = find_trails(np.minimum(sky() + NOISE * light, 3000)).to_mask()
    assert light[~mask].max() < 1


def test_crossing_trails_stay_apart():
    trails = find_trails(with_trails([(0, 108.5), (511, 403.5)], [(0, 403.5), (511, 108.5)]))
    assert sorted(trail.angle for trail in trails) == pytest.approx([30, 150], abs=0.1)
    assert trails.to_mask()[trails[0].to_mask() | trails[1].to_mask()].all()


def test_shallow_crossing_leaves_no_islands():
    lines = [(0, 200), (511, 300)], [(0, 223), (511, 277)]
    mask = find_trails(with_trails(*lines)).to_mask()
    assert min(covered(mask, line) for line in lines) == 1
    assert ndimage.label(~mask)[1] == 4


@pytest.mark.parametrize(("gap", "count"), [(7, 2), (30, 5)])
def test_parallel_trails(gap, count):
    lines = [[(0, 100 + gap * i), (511, 160 + gap * i)] for i in range(count)]
    data = with_trails(*lines)
    assert (data - sky())[~find_trails(data).to_mask()].max() < NOISE


@pytest.mark.parametrize(("stars", "fwhm"), [(400, 8), (10_000, 4)])
def test_bright_trails_cast_no_ghosts_but_hide_no_faint_neighbour(stars, fwhm):
    data = sky((1200, 9000), stars=stars)
    for i in range(4):
        add_trail(data, [(0, 100 + 200 * i), (8999, 400 + 230 * i)], 30 * NOISE, fwhm=fwhm)
    network = Network(model_files(None)[0])
    with thread_pool(None) as pool:
        tracks = CandidateSearch(Pyramid(data), network, pool).finish()
    assert sum(track.length > 800 for track in tracks) == 4
    add_trail(data, neighbour := [(0, 145), (8999, 445)], 0.3 * NOISE)
    assert covered(find_trails(data).to_mask(), neighbour) > 0.9


def test_pieces_are_joined_but_distant_short_trails_are_not():
    assert len(find_trails(with_trails([(0, 100), (240, 220)], [(270, 235), (510, 355)]))) == 1
    assert len(find_trails(with_trails([(40, 100), (100, 130)], [(380, 270), (440, 300)]))) == 2


def test_trail_over_a_glow_and_through_a_corner():
    data = with_trails(LINE, [(0, 470), (50, 511)], [(496, 0), (511, 15)], peak=20)
    add_star(data, 256, 240, 300, fwhm=150)
    trails = find_trails(data)
    assert covered(trails.to_mask(), LINE) == covered(trails.to_mask(), [(0, 470), (50, 511)]) == 1
    assert max(trail.width for trail in trails) < 20
    assert all(trail.points.min() >= 0 and trail.points.max() <= 511 for trail in trails)


def test_width_is_capped_and_says_so():
    data = sky()
    add_trail(data, LINE, 3e4, fwhm=3, power=1.2)
    (trail,) = find_trails(data)
    assert trail.width_capped
    assert trail.widths.max() <= 16.01 * trail.fwhm


def bleed(data):
    add_star(data, 256, 300, 3e5)
    data[200:400, 255:258] = 65535
    np.minimum(data, 65535, out=data)


def spikes(data, x=256, y=240):
    add_star(data, x, y, 1e5)
    for angle in np.radians([70, 160, 250, 340]):
        tip = x + 120 * np.cos(angle), y + 120 * np.sin(angle)
        add_trail(data, [(x, y), tip], 2000 / (1 + np.linspace(0, 14, 100)) ** 2)


def bad_columns(data):
    data[:, 100] += 300
    data[200:, 300] += 40
    data[:, 400:402] -= 200


def overscan(data):
    data[:, 480:] -= 700


def vignette(data):
    data *= 1 / (1 + np.exp((np.hypot(*(np.indices(data.shape) - 256)) - 300) / 6))


def banding(data):
    data += np.random.default_rng(0).normal(0, 4, (512, 1))


def edge_on_galaxy(data):
    y, x = np.indices(data.shape) - np.array([380, 150])[:, None, None]
    data += 400 * np.exp(-np.hypot((0.8 * x - 0.6 * y) / 22, (0.6 * x + 0.8 * y) / 3.5))


def trailed_stars(data):
    rng = np.random.default_rng(0)
    data[:] = sky(stars=0)
    for start in rng.uniform(-20, 512, (45, 2)):
        add_trail(data, [start, start + np.array([14, -36])], 20 * (1 + rng.pareto(1)))


def cosmic_rays(data):
    rng = np.random.default_rng(0)
    for start in rng.uniform(0, 512, (40, 2)):
        add_trail(data, [start, start + rng.normal(0, 9, 2)], rng.uniform(200, 1500, 8), fwhm=1, power=8)


def wires(data):
    for shift in (0, 14):
        add_trail(data, [(0, 420 + shift), (511, 470 + shift)], -200, fwhm=4)


@pytest.mark.parametrize(
    "lookalike",
    [bleed, spikes, lambda data: spikes(data, -12, 400), bad_columns, overscan, vignette, banding]
    + [edge_on_galaxy, trailed_stars, cosmic_rays, wires],
)
def test_lookalikes_are_left_alone_and_hide_no_trail(lookalike):
    data = sky()
    lookalike(data)
    assert len(find_trails(data)) == 0
    add_trail(data, LINE, 10 * NOISE)
    trails = find_trails(data)
    assert len(trails) == 1
    assert covered(trails.to_mask(), LINE) > 0.95


@pytest.mark.parametrize("peak", [200, 1000])
def test_a_thin_galaxy_in_a_stretched_picture_is_left_alone(peak):
    y, x = np.indices((512, 512)) - 256
    data = sky() + peak * np.exp(-(np.hypot((0.8 * x + 0.6 * y) / 40, (0.8 * y - 0.6 * x) / 3) ** 1.7))
    assert len(find_trails((60 * np.arcsinh((data - 990) / 40)).clip(0, 255).astype("u1"))) == 0


def test_no_false_sources_along_a_masked_trail():
    data = sky((1700, 1700), stars=0)
    add_trail(data, [(0, 300), (1699, 1200)], 10 * NOISE)
    assert detect_sources(data - 1000, 2 * NOISE, 6) is not None
    add_star(data, 900, 200, 500)
    assert len(detect_sources(data - 1000, 2 * NOISE, 6, mask=mask_trails(data).mask).labels) == 1


@pytest.mark.parametrize(("peak", "kind"), [(15, "satellite"), (METEOR, "meteor"), (FLASHES, "aircraft")])
def test_kinds(peak, kind):
    data = with_trails(INNER, peak=peak)
    (trail,) = find_trails(data)
    assert trail.kind == kind
    assert sum(trail.probabilities.values()) == pytest.approx(1, abs=1e-3)
    assert not mask_trails(data, kinds={"satellite", "meteor", "aircraft"} - {kind}).mask.any()


def test_all_lights_of_an_aircraft_are_masked():
    data = with_trails(INNER, peak=FLASHES)
    for side in (-7, 7):
        add_trail(data, np.add(INNER, (0, side)), 6 * NOISE)
    assert (data - sky())[~find_trails(data).to_mask()].max() < 1.5 * NOISE


def test_a_step_between_two_trails_in_line_stays_masked():
    first, second = [(30, 100), (240, 122)], [(255, 119), (470, 142)]
    mask = find_trails(with_trails(first, second, peak=6, fwhm=1.8)).to_mask()
    assert min(covered(mask, first), covered(mask, second)) > 0.95


def test_a_faint_trail_at_a_shallow_angle_is_not_taken_for_row_pattern():
    line = [(0, 500), (1499, 524)]
    assert covered(find_trails(with_trails(line, peak=0.25, shape=(1000, 1500))).to_mask(), line) > 0.9


def test_measurements_agree_with_their_errors():
    pulls = []
    for seed in range(24):
        rng, light = np.random.default_rng(seed), np.zeros((512, 512))
        peak = NOISE * np.exp(rng.uniform(0, 2.5))
        add_trail(
            light, [(0, rng.uniform(50, 450)), (511, rng.uniform(50, 450))], peak, fwhm=rng.uniform(3, 5)
        )
        (trail,) = find_trails(sky(seed=seed) + light)
        pulls.append(
            [
                (trail.flux - light.sum()) / trail.flux_err,
                (trail.surface_brightness - peak) / trail.surface_brightness_err,
            ]
        )
        assert trail.snr == pytest.approx(np.linalg.norm(light) / NOISE, rel=0.3)
    assert np.abs(np.mean(pulls, axis=0)).max() < 0.7
    assert np.std(pulls, axis=0) == pytest.approx([1, 1], abs=0.4)


def test_brightness_follows_the_track():
    (trail,) = find_trails(with_trails(LINE, peak=[10, 30]))
    light = trail.brightness[:: 1 if trail.points[0, 0] < 256 else -1]
    assert light / light.mean() == pytest.approx(np.linspace(0.5, 1.5, len(light)), abs=0.12)


def test_trails_are_found_at_the_detection_limit_but_not_at_half_of_it():
    found = np.zeros(2)
    for seed in range(12):
        limit = find_trails(sky(seed=seed)).limit
        line = [(0, 100 + 20 * seed), (511, 170 + 17 * seed)]
        for i, fraction in enumerate([1, 0.45]):
            found[i] += len(find_trails(with_trails(line, peak=fraction * limit / NOISE, fwhm=4, seed=seed)))
    assert found[0] >= 10
    assert found[1] <= 3


def test_table_has_both_ends_on_the_sky(wcs):
    data = with_trails(LINE, INNER[::-1] + np.array([0, 150]), [(300, 0), (200, 511)])
    assert "ra0" not in find_trails(data).to_table().colnames
    table = find_trails(CCDData(data, unit="electron", wcs=wcs)).to_table()
    assert len(table) == 3
    assert table["flux"].unit == "electron"
    for end in "01":
        expected = wcs.all_pix2world(table["x" + end], table["y" + end], 0)
        np.testing.assert_allclose([table["ra" + end], table["dec" + end]], expected, atol=1e-9)
    assert len(find_trails(CCDData(sky(), unit="adu", wcs=wcs)).to_table()["ra1"]) == 0
