import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import trailmask
from helpers import NOISE
from trailmask.cli import main
from trailmask.detect import model_files
from trailmask.io import STACK_CARD
from trailmask.masking import TrailFinder
from trailmask.simulate import add_trail

SHAPE = (400, 460)
STARS = np.random.default_rng(0).uniform(-60, 520, (140, 2))
FLUXES = 4000 * (1 + np.random.default_rng(1).pareto(1.5, 140))
MOVES = [(0, 0, 0), (0, 7.3, -4.6), (6, -3.2, 9.9), (180, 5.5, 2.1), (177, -8, 0)]  # degrees and pixels
CENTRE = np.array([229.5, 199.5])


def rotation(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def star_light(angle=0, dx=0, dy=0):
    x0, y0 = ((STARS - CENTRE) @ rotation(angle).T + CENTRE + (dx, dy)).T
    down, across = (np.exp(-((np.arange(n)[:, None] - at) ** 2) / 6.48) for n, at in zip(SHAPE, (y0, x0)))
    return down * FLUXES @ across.T / (np.pi * 6.48)


def light_frame(number):
    data = star_light(*MOVES[number]) + 1000 + 30 * number
    add_trail(data, [(0, 40 + 70 * number), (459, 350 - 50 * number)], NOISE * [200, 1, 20, 5, 60][number])
    return data


def write(folder, name, data, seed=0, noise=NOISE, **cards):
    folder.mkdir(exist_ok=True)
    data = data + np.random.default_rng(seed).normal(0, noise, data.shape)
    fits.writeto(folder / name, data.astype("f4"), fits.Header(cards))


def stack(tmp_path, *options):
    assert (
        main(["stack", str(tmp_path / "lights"), "-o", str(tmp_path / "stack.fits"), *map(str, options)]) == 0
    )
    return trailmask.read(tmp_path / "stack.fits")


def assert_clean(image, count, gain=1.0):
    residual = (image - gain * star_light())[count >= 4]
    residual -= np.median(residual)
    assert residual.std() < 0.55 * NOISE
    assert np.abs(residual).max() < 0.04 * gain * star_light().max()


def test_dithers_rotation_a_flip_and_frames_that_do_not_belong(tmp_path, capsys):
    lights = tmp_path / "lights"
    write(lights, "0 clouds.fits", np.full(SHAPE, 3000.0))
    write(lights, "dark.fits", np.zeros(SHAPE), IMAGETYP="Dark Frame")
    write(
        lights,
        "elsewhere.fits",
        np.roll(star_light()[:, ::-1][::2, ::2], 9).repeat(2, 0).repeat(2, 1)
        * (star_light(90, 300, 300) > 0.1),
    )
    (lights / "cut.fits").write_bytes(b"SIMPLE  =")
    for number in range(5):
        write(lights, f"{number + 1}.fits", light_frame(number), number, EXPTIME=30)
    result = stack(tmp_path)
    out, err = capsys.readouterr()
    assert "5 frames stacked, 5 trails rejected" in out
    assert "Skipped 1" in out
    rejected = Table.read(tmp_path / "stack.fits", hdu="REJECTED")
    assert list(rejected["file"][rejected["reason"] == "trail"]) == [f"{i}.fits" for i in range(1, 6)]
    assert sorted(line.split(": ")[0].rpartition("/")[2] for line in err.splitlines()) == [
        "0 clouds.fits",
        "cut.fits",
        "elsewhere.fits",
    ]
    assert_clean(result.data, result.frame_count)
    assert np.nanmedian(result.data) == pytest.approx(1060, abs=2)
    assert main(["stack", str(lights), "-o", str(tmp_path / "stack.fits")]) == 1
    assert main(["stack", str(lights), "-o", str(lights / "1.fits"), "--overwrite"]) == 1


@pytest.mark.parametrize("wcs_error", [0, 25])
def test_wcs_aligns_and_a_wrong_one_is_overruled(tmp_path, wcs, wcs_error):
    for number, (angle, dx, dy) in enumerate(MOVES):
        wcs.wcs.crpix, wcs.wcs.pc = CENTRE + 1 + (dx + wcs_error * number, dy), rotation(-angle)
        write(tmp_path / "lights", f"{number}.fits", light_frame(number), number, **wcs.to_header())
    result = stack(tmp_path)
    assert_clean(result.data, result.frame_count)
    assert result.wcs.wcs.crpix == pytest.approx(CENTRE + 1)


def test_calibration(tmp_path):
    rng = np.random.default_rng(0)
    bias = 500 + rng.normal(0, 20, SHAPE[1]) + np.zeros(SHAPE)
    current = rng.exponential(0.5, SHAPE) + 300 * (rng.random(SHAPE) < 0.002)
    flat = 1 - 0.3 * np.linspace(-1, 1, SHAPE[1]) ** 2 + rng.normal(0, 0.02, SHAPE)
    flat /= np.median(flat)
    for number in range(5):
        write(
            tmp_path / "lights",
            f"{number}.fits",
            light_frame(number) * flat + bias + 30 * current,
            number,
            EXPTIME=30,
        )
        write(tmp_path / "bias", f"{number}.fits", bias, number, noise=1)
        write(tmp_path / "darks", f"{number}.fits", bias + 60 * current, number, noise=1, EXPTIME=60)
        write(
            tmp_path / "flats",
            f"{number}.fits",
            bias + current + flat * (2e4 + 3e3 * number),
            number,
            EXPTIME=1,
        )
    result = stack(
        tmp_path, "--bias", tmp_path / "bias", "--dark", tmp_path / "darks", "--flat", tmp_path / "flats"
    )
    assert_clean(result.data, result.frame_count)
    assert np.nanmedian(result.data) == pytest.approx(1060, rel=0.01)
    assert (
        main(
            [
                "stack",
                str(tmp_path / "lights"),
                "--dark",
                str(tmp_path / "darks"),
                "-o",
                str(tmp_path / "b.fits"),
            ]
        )
        == 1
    )


@pytest.mark.parametrize(
    "cards",
    [
        {"BAYERPAT": "GRBG"},
        {"BAYERPAT": "BGGR", "ROWORDER": "BOTTOM-UP"},
        {"BAYERPAT": "RGGB", "XBAYROFF": 1},
    ],
)
def test_undebayered_colour(tmp_path, cards):
    for number in range(5):
        write(
            tmp_path / "lights",
            f"{number}.fits",
            light_frame(number) * np.tile([[1, 0.6], [0.3, 1]], (200, 230)),
            number,
            **cards,
        )
    result = stack(tmp_path)
    assert np.nanmedian(result.data, axis=(1, 2)) == pytest.approx(1060 * np.array([0.6, 1, 0.3]), abs=3)
    sky = (star_light() < 0.01) & (result.frame_count >= 4).all(axis=0)
    assert result.data[:, sky].std(axis=1).max() < 0.5 * NOISE
    assert "BAYERPAT" not in result.meta


def test_line_fixed_on_the_detector_is_no_trail(tmp_path, capsys):
    for number in range(5):
        data = star_light(*MOVES[number]) + 1000
        add_trail(data, [(0, 100), (459, 250)], 6 * NOISE)
        write(tmp_path / "lights", f"{number}.fits", data, number)
    stack(tmp_path)
    assert "0 trails rejected" in capsys.readouterr().out


@pytest.fixture
def two_lights(tmp_path):
    for number in range(2):
        write(tmp_path / "lights", f"{number}.fits", light_frame(number), number)
    return tmp_path / "lights"


@pytest.mark.parametrize("option", ["--reference", "--bias", "--dark", "--flat", None])
@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_output_never_replaces_an_input(tmp_path, two_lights, capsys, option, link):
    source = two_lights / "0.fits"
    options = []
    if option:
        # Even an earlier stack is an input, if an option names it.
        write(tmp_path, "named.fits", light_frame(0), **{STACK_CARD: "average"})
        source = tmp_path / "named.fits"
        options = [option, str(source)]
    output = source
    if link:
        output = tmp_path / "link.fits"
        try:
            getattr(output, link)(source)
        except OSError:
            pytest.skip("links need a privilege here")
    before = source.read_bytes()
    assert main(["stack", str(two_lights), *options, "-o", str(output), "--overwrite"]) == 1
    assert "would replace the input" in capsys.readouterr().err
    assert source.read_bytes() == output.read_bytes() == before


def test_rerun_replaces_the_stack_among_the_lights_and_clears_up_after_a_killed_run(two_lights):
    arguments = ["stack", str(two_lights), "-o", str(two_lights / "stack.fits"), "--overwrite"]
    assert main(arguments) == 0
    killed_while_writing = (
        "import os, sys; from trailmask.cli import main; os.fsync = lambda _: os._exit(9); main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", killed_while_writing, *arguments]).returncode == 9
    assert main(arguments) == 0
    assert sorted(path.name for path in two_lights.iterdir()) == ["0.fits", "1.fits", "stack.fits"]
    assert fits.getval(two_lights / "stack.fits", "NCOMBINE") == 2


def test_model_reaches_every_search(tmp_path, two_lights):
    write(two_lights, "2.fits", light_frame(2), 2)
    model = model_files(None)[0]
    with mock.patch.object(TrailFinder, "find", autospec=True, side_effect=TrailFinder.find) as find:
        stack(tmp_path, "--model", model, "--provider", "cpu", "--threads", 1)
    assert len(find.call_args_list) >= 6
    assert {call.args[0] for call in find.call_args_list} == {TrailFinder(model, "cpu", 1)}


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("projection", ["TPV", "TAN"])
@pytest.mark.parametrize("colour", ["bayer", "planes"])
def test_colour_stack_keeps_a_distortion_given_as_pv_cards(tmp_path, projection, colour):
    cards = {"CTYPE1": f"RA---{projection}", "CTYPE2": f"DEC--{projection}", "CRVAL1": 150.0, "CRVAL2": 2.0}
    cards |= {"CRPIX1": 230.0, "CRPIX2": 200.0, "CD1_1": -1e-3, "CD2_2": 1e-3}
    cards |= {"PV1_1": 1.0, "PV2_1": 1.0, "PV1_7": 0.2, "PV2_7": 0.2}
    corner = WCS(fits.Header(cards)).pixel_to_world(10, 10)
    for number in range(2):
        if colour == "bayer":
            write(
                tmp_path / "lights", f"{number}.fits", star_light() + 1000, number, BAYERPAT="RGGB", **cards
            )
        else:
            write(tmp_path / "lights", f"{number}.fits", np.array([star_light() + 1000] * 3), number, **cards)
    assert stack(tmp_path).shape == (3, *SHAPE)
    written = WCS(fits.getheader(tmp_path / "stack.fits"), naxis=2)
    assert written.pixel_to_world(10, 10).separation(corner).arcsec < 0.001
