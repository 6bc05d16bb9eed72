"""A pixel is either right or still masked, and other masks are never lifted."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.nddata import CCDData, NDData

import trailmask
from helpers import LINE, NOISE, covered, sky
from trailmask import Trail, mask_trails, subtract_trails
from trailmask.simulate import add_trail

SHAPE = 512, 512
ALONG = np.linspace(0, 582, 1200)  # pixels along LINE
CROSSING = [(200, 350), (320, 130)]
SHALLOW = [(60, 95), (480, 400)]
XTRANS = np.array([list(row) for row in ["GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG"]])


def draw_light(line=LINE, peak=30, fwhm=3):
    light = np.zeros(SHAPE)
    add_trail(light, line, np.multiply(peak, NOISE), fwhm=fwhm)
    return light


def make_trail(line=LINE, kind=None, width=16):
    return Trail(line, width, SHAPE, fwhm=3, probabilities={kind: 1.0} if kind else {})


def subtract_and_check(clean, lit, trails=None):
    """Assert that no pixel was harmed, and return the fraction of the trails' pixels that was freed."""
    result = subtract_trails(lit, trails=trails or [make_trail()])
    np.testing.assert_array_equal(result.data[result.mask], lit[result.mask])
    assert np.abs(result.data - clean)[~result.mask].max() < 4 * NOISE
    return 1 - result.mask[result.flags != 0].mean()


@pytest.mark.parametrize("level", [-60_000, -300, 5_000])
@pytest.mark.parametrize("edge", [np.s_[:, :12], np.s_[:, -20:], np.s_[:, 250:256]])
def test_overscan_and_dark_columns(edge, level):
    clean, light = sky(), draw_light()
    clean[edge] += level
    light[edge] *= level != -60_000  # no light falls on overscan
    assert subtract_and_check(clean, clean + light) > 0.85


@pytest.mark.parametrize(
    ("brightness", "min_freed"),
    [
        pytest.param(1 + 0.5 * np.sin(ALONG / 60), 0.9, id="slow"),
        pytest.param(1 + 0.8 * np.sin(ALONG / 9), 0, id="tumbling"),
        pytest.param(1 + 0.8 * np.sin(ALONG / 2), 0, id="flickering"),
        pytest.param(1 + 3 * np.exp(-0.5 * ((ALONG - 300) / 5) ** 2), 0.8, id="flare"),
        pytest.param(1 + 3 * np.exp(-0.5 * ((ALONG % 70 - 30) / 1.3) ** 2), 0.3, id="glints"),
        pytest.param(1.0 * (np.abs(ALONG - 300) > 20), 0.7, id="behind a mast"),
    ],
)
def test_changing_brightness_in_colour(brightness, min_freed):
    clean = np.stack([sky(seed=seed) for seed in range(3)])
    light = np.array([0.7, 1, 0.4])[:, None, None] * draw_light(peak=20 * brightness)
    assert subtract_and_check(clean, clean + light, [make_trail(width=20)]) >= min_freed


def test_a_failure_in_one_colour_keeps_the_stretch_in_all():
    clean = np.stack([sky(seed=seed) for seed in range(3)], axis=2)
    light = np.stack([draw_light(peak=30.0 * (np.abs(ALONG - 300) > 8)), draw_light(), draw_light()], axis=2)
    result = subtract_trails(clean + light, trails=[make_trail()])
    assert result.mask[244, 263].all()
    assert not result.mask[155, 100].any()


def test_interlaced_trail_stays_masked():
    light = draw_light() * np.random.default_rng(0).choice([0.1, 1.9], SHAPE)
    assert subtract_and_check(sky(), sky() + light) == 0


@pytest.mark.parametrize("cell", [np.array([["R", "G"], ["G", "B"]]), np.roll(XTRANS, (1, 2), (0, 1))])
@pytest.mark.parametrize("sky_colour", [0, 300])
def test_mosaics_are_subtracted_even_if_only_the_trail_shows_them(cell, sky_colour):
    response = np.select([cell == "R", cell == "B"], [0.5, 0.3], 1.0)
    response = np.tile(response, (256, 256))[:512, :512]
    clean = sky(stars=0) + sky_colour * response
    assert subtract_and_check(clean, clean + response * draw_light()) > 0.95


def test_only_the_saturated_stretch_stays_masked():
    clean = sky(stars=0)
    lit = np.minimum(clean + draw_light(peak=np.linspace(20, 70, 99)), 1600)
    assert 0.5 < subtract_and_check(clean, lit) < 0.8
    assert subtract_trails(lit, trails=[make_trail()]).mask[lit == 1600].all()


def test_saturation_is_seen_after_calibration():
    raw = np.minimum(sky(stars=0) + draw_light(peak=900), 4000)
    calibrated = raw - np.random.default_rng(1).normal(100, NOISE, SHAPE)
    trail = replace(make_trail(width=30), fwhm=5)
    assert subtract_trails(calibrated, trails=[trail]).mask[raw == 4000].all()


def test_trail_hidden_by_dark_rows_is_masked_up_to_the_edge():
    line = [(186, 0), (455, 511)]
    clean = sky()
    clean[:8] -= np.linspace(500, 60, 8)[:, None]
    result = subtract_trails(clean + draw_light(line, peak=13))
    assert np.abs(result.data - clean)[~result.mask].max() < 4 * NOISE


@pytest.mark.parametrize("kind", ["meteor", "aircraft"])
def test_only_satellites_are_subtracted(kind):
    lit = sky() + draw_light()
    doubtful = replace(make_trail(), probabilities={"satellite": 0.45, kind: 0.55})
    result = subtract_trails(lit, trails=[doubtful])
    np.testing.assert_array_equal(result.data, lit)
    np.testing.assert_array_equal(result.mask, doubtful.to_mask())


@pytest.mark.parametrize("line", [CROSSING, SHALLOW, [(150, 400), (260, 243)]])
@pytest.mark.parametrize("how", ["passed", "other kind", "left out", "in a file", "in a bitmask"])
def test_another_trail_stays_masked_and_unaltered(line, how, tmp_path):
    # It is too faint for the residuals to give it away.
    lit = sky() + draw_light() + draw_light(line, peak=0.3)
    steady, other = make_trail(kind="satellite"), make_trail(line, "meteor", width=6)
    frame = NDData(lit, mask=np.zeros(SHAPE, "i2")) if how == "in a bitmask" else lit
    masked = mask_trails(frame, trails=[steady, other])
    if how == "in a file":
        masked.write(tmp_path / "masked.fits")
        masked = trailmask.read(tmp_path / "masked.fits")
    trails = [steady, other] if how in ("passed", "other kind") else [steady]
    kinds = "satellite" if how == "other kind" else ["satellite", "meteor"]
    result = subtract_trails(masked, trails=trails, kinds=kinds)
    assert result.mask[other.to_mask()].all()
    np.testing.assert_array_equal(result.data[result.mask], lit[result.mask])
    assert covered(result.mask, LINE) < (0.5 if line is SHALLOW else 0.1)
    assert result.meta["NTRAILS"] == 2


def test_a_meteor_that_is_not_to_be_masked_survives_the_crossing():
    clean = sky() + draw_light(CROSSING, peak=60)
    trails = [make_trail(kind="satellite"), make_trail(CROSSING, "meteor", width=20)]
    result = subtract_trails(clean + draw_light(), trails=trails, kinds="satellite")
    assert not result.mask.any()
    assert np.abs(result.data - clean).max() < 2 * NOISE


def test_trails_can_be_subtracted_in_turn_and_none_twice():
    clean = sky()
    first, second = make_trail(), make_trail([(300, 0), (200, 511)])
    once = subtract_trails(clean + draw_light() + draw_light(second.points), trails=[first])
    both = subtract_trails(once, trails=[first, second])
    far_from_second = np.s_[:, :150]
    np.testing.assert_array_equal(both.data[far_from_second], once.data[far_from_second])
    assert np.abs(both.data - clean)[~both.mask].max() < 4 * NOISE
    assert both.mask.sum() < 0.1 * second.to_mask().sum()
    assert both.meta["NTRAILS"] == 2


def test_bad_pixels_keep_their_values_in_their_own_plane():
    lit = np.stack([sky() + draw_light()] * 3)
    bad = np.zeros(lit.shape, bool)
    bad[1, :, 40] = True
    result = subtract_trails(CCDData(lit, unit="adu", mask=bad), trails=[make_trail()])
    np.testing.assert_array_equal(result.mask, bad)
    np.testing.assert_array_equal(result.data[bad], lit[bad])


@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
@pytest.mark.parametrize("line", [LINE, [(5, 5), (8, 6)], [(-90, -40), (-20, -70)], [(0, 0), (511, 0)]])
def test_blank_frames_and_odd_trails_are_left_as_they_are(line, value):
    data = np.full(SHAPE, value, "f4")
    np.testing.assert_array_equal(subtract_trails(data, trails=[make_trail(line)]).data, data)


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_the_unit_changes_nothing(scale):
    lit = (sky() + draw_light()).astype(float)
    plain, scaled = (subtract_trails(lit * factor, trails=[make_trail()]) for factor in (1, scale))
    np.testing.assert_array_equal(scaled.mask, plain.mask)
    np.testing.assert_allclose(scaled.data / scale, plain.data, atol=0.02 * NOISE)
