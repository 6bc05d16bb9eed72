import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from astropy.time import Time
from scipy import ndimage
from star_fields import DITHERS, SIZE, draw_stars, expose, scatter_stars, space_stars, sum_apertures

import trailmask
from trailmask.series import Aligner
from trailmask.simulate import add_trail
from trailmask.stacking import stack_files

STARS, FLUXES = space_stars()
TRUTH = draw_stars(STARS, FLUXES)
IS_SKY = np.pad(TRUTH[10:-10, 10:-10] < 0.01, 10)


def shoot(number, *, clear=1.0, sky=200, fwhm=3.0, **cards):
    return expose(sky + clear * draw_stars(STARS + DITHERS[number], FLUXES, fwhm=fwhm), number, **cards)


@pytest.fixture
def stack(tmp_path):
    def run(frames, *, method="average", clip=True):
        aligner = Aligner(frames.__getitem__)
        sources = range(len(frames))
        result = stack_files(aligner, sources, aligner.reference(sources), tmp_path, method=method, clip=clip)
        return result, aligner.report.to_table()

    return run


def measure_flux(ccd, radius=9):
    return np.median(sum_apertures(ccd.data, STARS, radius=radius) / FLUXES)


def measure_snr(ccd):
    """Of a faint star, through a filter that matches the good frames."""
    smooth = ndimage.gaussian_filter(np.nan_to_num(ccd.data - np.nanmedian(ccd.data)), 3 / 2.355)
    peaks = ndimage.map_coordinates(smooth, STARS.T[::-1])
    return np.median(peaks / FLUXES) / smooth[ndimage.binary_erosion(IS_SKY, iterations=3)].std()


def test_the_table_has_each_frames_figures_and_fate(stack):
    frames = [shoot(0), shoot(1), shoot(2, clear=0.5, sky=400), shoot(3, fwhm=4.5), shoot(4, clear=0)]
    result, table = stack([*frames, shoot(5, clear=0.1, sky=4000), shoot(6, IMAGETYP="Flat")])
    assert table["source"].tolist() == list(range(7))
    assert table["transparency"][:4] == pytest.approx([1, 1, 0.5, 1], abs=0.01)
    assert table["noise"][:4] == pytest.approx(np.sqrt([200, 200, 400, 200]), rel=0.15)
    assert table["fwhm"][:4] == pytest.approx([3, 3, 3, 4.5], rel=0.04)
    assert table["weight"][:4] / table["weight"][0] == pytest.approx([1, 1, 1 / 8, 4 / 9], rel=0.15)
    assert table["weight"][:4].sum() == pytest.approx(1)
    assert [fate.split(":")[0] for fate in table["fate"]] == [*["stacked"] * 4, *["left out"] * 2, "skipped"]
    assert measure_flux(result) == pytest.approx(1, abs=0.004)


CLOUDS = 250 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(SIZE, SIZE)), 12) * 12
BAD_FRAMES = {
    "haze": {"clear": 0.5, "sky": 500},
    "moonlight": {"sky": 1500},
    "seeing": {"fwhm": 7},
    "patchy cloud": {"sky": 300 + np.maximum(CLOUDS, -200) / 3},
    "dawn": {"sky": 200 + np.linspace(0, 150, SIZE)},
}


@pytest.mark.parametrize(
    ("fault", "method"), [*((fault, "average") for fault in BAD_FRAMES), ("haze", "median")]
)
def test_a_bad_first_frame_does_no_harm(stack, fault, method):
    good = [shoot(number) for number in range(1, 5)]
    control, _ = stack([shoot(0), *good[1:]], method=method)
    bad = expose(BAD_FRAMES[fault].get("sky", 200) + np.zeros((SIZE, SIZE)), 9)
    bad.data += shoot(0, **BAD_FRAMES[fault] | {"sky": 0}).data
    result, _ = stack([bad, shoot(0), *good[1:]], method=method)
    assert measure_snr(result) > 0.97 * measure_snr(control)
    assert measure_flux(result, radius=11) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("widths", [[2.5, 2.6, 2.4, 3.6, 4.2], [4.5, 4.4, 4.6, 4.5, 2.2], [1.2] * 5])
def test_clipping_takes_cosmic_rays_and_no_starlight(stack, widths):
    frames = [shoot(number, fwhm=fwhm) for number, fwhm in enumerate(widths)]
    unclipped, _ = stack(frames, clip=False)
    hits = IS_SKY & (np.random.default_rng(0).random(IS_SKY.shape) < 0.002)
    hits &= ndimage.distance_transform_edt(TRUTH < 1000) > 15
    frames[0].data[hits] += 500
    clipped, _ = stack(frames)
    assert np.abs(clipped.data - unclipped.data)[hits].max() < 25
    ratios = sum_apertures(clipped.data, STARS) / sum_apertures(unclipped.data, STARS)
    assert np.abs(ratios - 1).max() < 0.003


@pytest.mark.parametrize(
    ("unit", "method", "flux", "seconds"),
    [("electron", "average", 1, 100), ("electron", "sum", 9, 900), ("electron / s", "average", 0.01, 900)],
)
def test_scaling_and_exposure_cards_follow_the_unit(stack, unit, method, flux, seconds):
    frames = []
    for number, exposure in enumerate([100, 400, 400]):
        frames.append(shoot(number, clear=exposure / 100, sky=2 * exposure, unit=unit, EXPTIME=exposure))
        frames[-1].data /= exposure if unit.endswith("s") else 1
    result, table = stack(frames, method=method)
    assert measure_flux(result) == pytest.approx(flux, rel=0.005)
    assert np.median(result.data[IS_SKY]) == pytest.approx(200 * flux, rel=0.005)
    assert (result.meta["EXPTIME"], result.meta["LIVETIME"]) == (seconds, 900)
    assert table["weight"] == pytest.approx(np.array([1, 4, 4]) / 9, rel=0.1)


def test_a_sky_that_is_clipped_to_black_gives_equal_weights(stack):
    frames = [shoot(number) for number in range(4)]
    for frame in frames:
        frame.data = np.clip((frame.data - 235) / 40, 0, 255).astype(np.uint8)
    assert stack(frames)[1]["weight"] == pytest.approx(np.full(4, 0.25))


def test_time_cards_describe_the_stack(stack, wcs):
    frames = []
    for number, minute in enumerate([20, 0, 10]):
        start = f"2026-03-14T21:{minute:02}:00"
        frames.append(shoot(number, EXPTIME=300, DATE_OBS=start, JD=Time(start).jd, UT=start[11:]))
        frames[-1].wcs = wcs.deepcopy()
        frames[-1].wcs.wcs.dateobs = start
    header = stack(frames)[0].to_hdu()[0].header
    assert [header[f"DATE-{card}"][11:19] for card in ("OBS", "AVG", "END")] == [
        "21:00:00",
        "21:12:30",
        "21:25:00",
    ]
    assert header["MJD-OBS"] == pytest.approx(Time(header["DATE-OBS"]).mjd, abs=1e-7)
    assert "JD" not in header
    assert "UT" not in header


def test_one_frame_of_many_is_no_stack(stack):
    with pytest.raises(ValueError, match="only 1 of 3"):
        stack([shoot(0), shoot(1, clear=0), expose(200 + draw_stars(*scatter_stars(40)), 2)])
    assert np.array_equal(stack([shoot(0)])[0].data, shoot(0).data)


def test_a_full_disk_is_reported_before_the_work(stack, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    with pytest.raises(OSError, match=r"needs 0\.000786 GB"):
        stack([shoot(number) for number in range(3)])


def test_a_beam_is_no_trail_but_a_satellite_beside_it_is(stack):
    frames = []
    for number in range(5):
        light = 200 + draw_stars(STARS + 3 * number, FLUXES)
        add_trail(light, [(0, 200), (255, 130)], 40 + 25 * number)
        light[:, 200:] += 150
        if number == 2:
            add_trail(light, [(0, 20), (190, 255)], 60)
        frames.append(expose(light, number))
    assert stack(frames)[1]["trails"].tolist() == [0, 0, 1, 0, 0]


def test_a_real_roof_has_no_trails_and_its_stars_are_followed(real_series, stack):
    _, table = stack(
        [trailmask.read(path) for path in sorted((real_series / "cloudcam-roof").iterdir())[1:4]]
    )
    assert table["trails"].tolist() == [0, 0, 0]
    assert set(table["fate"]) == {"stacked"}
