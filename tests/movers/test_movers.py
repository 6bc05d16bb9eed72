"""The search for movers, as users call it."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import CCDData
from astropy.table import Table
from astropy.time import Time

import trailmask
from trailmask.movers import find_movers, search_movers
from trailmask.movers.prepare import _setup
from trailmask.movers.search import _tiles
from trailmask.simulate import add_trail, make_series


class Mover(NamedTuple):
    """A row of `make_series`' movers."""

    x: float
    y: float
    vx: float
    vy: float
    flux: float


RATE = 40 * u.arcsec / u.hour
FAINT = Mover(x=90, y=80, vx=25, vy=-14, flux=200)
BRIGHT = Mover(x=170, y=150, vx=-12, vy=30, flux=3000)
HOURS = np.arange(12) / 12


def row_at(movers, position, tolerance=1.5):
    """The only row near an (x, y) position."""
    x, y, *_ = position
    (row,) = movers[np.hypot(movers["x"] - x, movers["y"] - y) < tolerance]
    return row


@pytest.fixture(scope="module")
def frames():
    return make_series([FAINT, BRIGHT])


@pytest.fixture(scope="module")
def search(frames):
    return search_movers(frames, RATE, implants=150)


def test_movers_are_found_with_their_motion_and_flux(search, frames):
    assert len(search.movers) == 2
    for truth in (FAINT, BRIGHT):
        row = row_at(search.movers, truth)
        assert np.hypot(row["vx"] - truth.vx, row["vy"] - truth.vy) < 25 / row["snr"] + 0.1
        assert abs(row["flux"] - truth.flux) < 3 * row["flux_err"] + 0.03 * truth.flux
        assert abs(row["flux_net"] - truth.flux) < 3 * row["flux_net_err"]
        assert row["valid"].all() and not row["fast"] and not row["contaminated"]
        sky = frames[0].wcs.pixel_to_world(row["x"], row["y"])
        assert (row["ra"], row["dec"]) == pytest.approx((sky.ra.deg, sky.dec.deg), abs=3e-5)
        assert (row["ra_rate"], row["dec_rate"]) == pytest.approx((-row["vx"], row["vy"]), abs=0.1)
    assert search.movers["vx"].unit == u.pix / u.hour
    assert search.movers.meta["epoch"] == "2026-03-14T21:02:00.000"


def test_the_inputs_are_left_alone(frames):
    before = [(frame.data.copy(), dict(frame.meta)) for frame in frames]
    find_movers(frames, RATE, implants=0)
    for frame, (data, meta) in zip(frames, before):
        assert np.array_equal(frame.data, data) and frame.meta == meta and frame.mask is None


def test_implants_give_the_depth_and_honest_errors(search):
    curve = search.efficiency["vetting"]
    counted = search.implants[search.implants["counted"]]
    assert curve.implants == len(counted) > 120
    assert np.mean(counted["lost_at"][counted["snr"] > 11] == "") > 0.93
    assert np.mean(counted["lost_at"][counted["snr"] < 4.5] == "") < 0.2
    assert 5.3 < search.movers.meta["flux_limit"] / np.median(counted["flux"] / counted["snr"]) < 8
    assert curve(curve.limit - 1) > 0.9 and curve(curve.limit + 1) < 0.1
    found = counted[(counted["lost_at"] == "") & (counted["snr"] > 10)]
    errors = (found["found_flux"] - found["flux"]) / found["found_flux_err"]
    assert abs(errors.mean()) < 0.35 and 0.75 < errors.std() < 1.3


def test_each_lost_implant_names_its_stage(frames):
    masked = [frame.copy() for frame in frames]
    for frame in masked:
        frame.mask = np.zeros(frame.shape, bool)
        frame.mask[190:250, 10:90] = True
    rows = {
        "": (60, 140, 10, 20, 400),
        "search": (200, 60, 20, 5, 20),
        "too fast": (20, 30, 150, 0, 400),
        "too slow": (120, 200, 0, 0, 400),
        "off frame": (-80, 100, 10, 10, 400),
        "masked": (40, 215, 15, 5, 400),
    }
    implants = Table(rows=list(rows.values()), names=("x", "y", "vx", "vy", "flux"))
    search = search_movers(masked, RATE, implants=implants)
    assert list(search.implants["lost_at"]) == list(rows)
    assert list(search.implants["counted"]) == [True, True, False, False, False, False]
    np.testing.assert_allclose(search.implants["x"], implants["x"], atol=0.01)
    assert len(search.movers) == 2


def test_motionless_implants_give_no_movers(frames):
    x, y = np.random.default_rng(0).uniform(20, 236, (2, 25))
    still = Table({"x": x, "y": y, "vx": 0 * x, "vy": 0 * x, "flux": np.geomspace(100, 1e5, 25)})
    assert not np.any(search_movers(frames, RATE, implants=still).implants["lost_at"] == "")
    assert len(find_movers(make_series(np.array(still.as_array().tolist()), seed=1), RATE, implants=0)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_times_give_no_movers(frames, seed):
    times = np.random.default_rng(seed).permutation(HOURS) * u.hour
    assert len(find_movers(frames, RATE, times=times, implants=0)) == 0


def test_a_very_bright_mover_is_listed_once():
    search = search_movers(make_series([(100, 100, 20, 9, 3e5)], frames=20), RATE, implants=0)
    assert len(search.movers) == 1 and len(search.rejected) < 60
    assert row_at(search.movers, (100, 100), tolerance=0.2)["flux"] == pytest.approx(3e5, rel=0.03)


def test_faint_movers_that_trail_in_each_exposure_are_found_and_measured():
    motions = [(40, 60, 190, 20), (60, 200, 130, -130), (200, 40, -10, 180)]
    truths = [Mover(*motion, flux=520) for motion in motions]
    frames = make_series(truths, frames=6, stars=200)
    movers = find_movers(frames, "200 pix/h", implants=0)
    assert len(movers) == 3
    for truth in truths:
        row = row_at(movers, truth, tolerance=3)
        assert abs(row["flux"] - truth.flux) < 3 * row["flux_err"] and not row["fast"]
        assert row["snr"] > 0.85 * row["flux"] / row["flux_err"]


def test_one_frame_cannot_carry_a_trajectory(frames):
    hit = [frame.copy() for frame in frames]
    rng = np.random.default_rng(0)
    for frame in hit:
        for x, y in rng.uniform(5, 250, (15, 2)):
            add_trail(frame.data, [(x, y), (x + 0.1, y)], 10 ** rng.uniform(1.7, 4))
    assert len(find_movers(hit, RATE, implants=0)) == 2


def test_mostly_missing_frames_get_no_weight_and_the_user_is_told():
    frames = make_series([(60, 100, 25, 5, 300)], frames=20)
    for frame in frames[7:12]:
        frame.data[3:] = np.nan
    with pytest.warns(UserWarning, match=r"frame \d+ is (99|100)% masked") as caught:
        (row,) = find_movers(frames, RATE, implants=0)
    assert len(caught) == 5
    assert list(np.flatnonzero(~row["valid"])) == [7, 8, 9, 10, 11] and row["n_frames"] == 15
    assert abs(row["flux"] - 300) < 3 * row["flux_err"]


def test_positions_refer_to_the_first_frame_even_if_a_trail_hides_the_mover_there():
    truth = (100, 100, 8, 30, 1500)
    frames = make_series([truth])
    for number, frame in enumerate(frames[:3]):
        add_trail(frame.data, [(0, 90 + 6 * number), (255, 116 - 2 * number)], 3000, fwhm=5)
    (row,) = find_movers(frames, RATE, implants=0)
    assert list(row["valid"][:3]) == [False] * 3
    for axis, start, rate in [("x", 100, 8), ("y", 100, 30)]:
        assert np.abs(row[axis] + row[f"v{axis}"] * HOURS - start - rate * HOURS).max() < 0.4


def test_a_fast_asteroid_is_listed_and_not_lost_to_the_mask():
    frames = make_series([(40, 60, 500, 300, 2e4)], frames=6, shape=(300, 400))
    for given in (frames, [trailmask.mask_trails(frame) for frame in frames]):
        (row,) = find_movers(given, RATE, implants=0)
        assert row["fast"] and row["n_frames"] >= 5
        assert [row[name] for name in ("x", "y", "vx", "vy")] == pytest.approx([40, 60, 500, 300], abs=4)
        assert row["flux"] == pytest.approx(2e4, rel=0.15)


def test_warm_pixels_that_drift_are_no_movers():
    frames = make_series(frames=10, shape=(256, 290))
    rng = np.random.default_rng(1)
    warm = np.zeros((256, 256), np.float32)
    warm[tuple(rng.integers(256, size=(2, 60)))] = 10 ** rng.uniform(1.3, 3.3, 60)
    first = frames[0].wcs.wcs.crpix
    drifting = []
    for number, frame in enumerate(frames):
        left = 4 + 2 * number + round(frame.wcs.wcs.crpix[0] - first[0])
        data = np.roll(frame.data, -round(frame.wcs.wcs.crpix[1] - first[1]), 0)[:, left : left + 256]
        drifting.append(CCDData(data + warm, unit="adu", meta=frame.meta))
    assert len(find_movers(drifting, "40 pix/h", implants=0)) == 0


def test_unequal_gaps_any_order_and_changing_seeing_and_haze(frames):
    chosen = [frames[i].copy() for i in (5, 0, 11, 1, 2, 10)]
    chosen[2].data = chosen[2].data * 0.6 + np.random.default_rng(0).normal(0, 8, chosen[2].shape)
    movers = find_movers(chosen, RATE, implants=0)
    x, y = chosen[0].wcs.world_to_pixel(frames[0].wcs.pixel_to_world(170 - 12 * 5 / 12, 150 + 30 * 5 / 12))
    assert row_at(movers, (x, y), tolerance=0.4)["flux"] == pytest.approx(3000, rel=0.05)


def test_plain_arrays_with_plain_times_and_no_stars():
    frames = make_series([(100, 100, 24, 12, 400)], stars=0)
    arrays = []
    for frame in frames:
        dither = np.rint(frame.wcs.wcs.crpix - frames[0].wcs.wcs.crpix).astype(int)
        arrays.append(np.roll(frame.data, -dither, axis=(1, 0)))
    with pytest.warns(UserWarning, match="taken as they lie"):
        (row,) = find_movers(arrays, 3, times=np.arange(12), fwhm=3.3, implants=0)
    assert [row[name] for name in ("x", "y", "vx", "vy")] == pytest.approx([100, 100, 2, 1], abs=0.7)
    assert "ra" not in row.colnames


def test_tiles_and_executors_give_the_same_movers(search, frames, monkeypatch):
    monkeypatch.setattr(_tiles, "_VALUES_PER_TILE", 1e5)
    monkeypatch.setattr(_tiles, "_MIN_SIDE", 86)
    submitted = []

    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            submitted.append(arguments)
            return super().submit(*arguments)

    with Counting(2) as executor:
        tiled = find_movers(frames, RATE, executor=executor, implants=0)
    assert len(submitted) == 9
    for name in ("x", "y", "vx", "vy"):
        np.testing.assert_allclose(tiled[name], search.movers[name], atol=0.3)


def test_a_long_search_says_so_first(frames, monkeypatch):
    monkeypatch.setattr(_setup, "_ADDITIONS_PER_SECOND", 1e3)
    with pytest.raises(UserWarning, match=r"will take about [\d.]+ hours"):
        find_movers(frames, RATE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_rate": 40}, "needs a unit"),
        ({"max_rate": 40 * u.arcsec}, "angle or pixels in a time"),
        ({"max_rate": "-3 pix/h"}, "positive"),
        ({"max_rate": "1 pix/h"}, "could not be told from a star"),
        ({"max_rate": "5 deg/h"}, "far out of the frame"),
        ({"times": np.arange(12)}, "both times and max_rate"),
        ({"times": np.arange(5) * u.min}, "expected 12"),
        ({"times": np.zeros(12) * u.min}, "same time"),
        ({"frames": []}, "Got 0 frames"),
        ({"model": "nowhere"}, "mover_classifier.onnx"),
    ],
)
def test_bad_input_is_named(frames, change, message):
    with pytest.raises(ValueError, match=message):
        find_movers(**{"frames": frames, "max_rate": RATE} | change)


def test_times_may_be_given_in_any_form(frames):
    times = Time("2023-01-01T00:00:00", scale="tai") + HOURS * u.hour
    bare = [CCDData(frame.data, unit="adu", meta={"XPIXSZ": 4.848, "FOCALLEN": 1000}) for frame in frames]
    for given in (times, times - times[0], list(Time("2024-01-01T00:00:00") + HOURS * u.hour)):
        row = row_at(find_movers(bare, RATE.to(u.deg / u.day), times=given, implants=0), BRIGHT)
        assert row["vy"] == pytest.approx(30 * 24, rel=0.02)


def test_importing_trailmask_loads_no_movers():
    code = "import sys, trailmask as t; t.mask_trails; print([m for m in sys.modules if 'movers' in m])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(("series", "rate"), [("lowell42-roachapproach", 25), ("ago70-2017pr25", 1800)])
def test_real_series(real_frames, series, rate):
    manifest = json.loads((real_frames / "manifest.json").read_text("utf-8"))
    entries = [entry for entry in manifest if entry.get("series") == series]
    movers = find_movers([real_frames / entry["file"] for entry in entries], f"{rate} arcsec/h", implants=0)
    listed = entries[0]["movers"]
    for mover in listed:
        if mover.get("snr24", 99) >= 14:
            row_at(movers, mover["at"], tolerance=2.5)
    assert len(movers) <= len(listed) + 3
