"""A correction lasts until it is withdrawn, and reaches every output."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import trailmask
from helpers import DATA, covered, with_trails
from trailmask.batch import _origin
from trailmask.cli import main
from trailmask.simulate import make_frame

SHAPE = (192, 192)
FOUND = [(0, 30), (191, 70)]
OTHER = [(0, 170), (191, 120)]
DRAWN = [(30, 90), (150, 100)]
REGIONS = "image\nline(31,91,151,101) # tag={width=5} tag={kind=satellite}\n"

OLD_FOUND = [(0, 20), (127, 45)]
OLD_OTHER = [(0, 110), (127, 80)]
OLD_DRAWN = [(30, 50), (100, 70)]


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mask(command):
    return main(["mask", *command.split(), "--threads", "1"])


def write_frame(path="night/a.fits", line=FOUND, seed=0):
    Path(path).parent.mkdir(exist_ok=True)
    fits.writeto(path, with_trails(line, shape=SHAPE, seed=seed), overwrite=True)


def list_masked(path, lines=(FOUND, OTHER, DRAWN), hdu=None):
    pixels = trailmask.read(path, hdu).mask
    return [line for line in lines if covered(pixels, line) > 0.9]


def list_old_masked(path="night/a.fits"):
    return list_masked(path, (OLD_FOUND, OLD_OTHER, OLD_DRAWN))


def correct(options="", text=REGIONS):
    """Apply a region file, and then lose it."""
    Path("night/a.reg").write_text(text)
    assert mask(f"night/a.fits --corrections replace --overwrite {options}") == 0
    Path("night/a.reg").unlink()


def copy_old_night(outputs):
    shutil.copytree(DATA / "format_1_night" / "night", "night")
    shutil.copytree(DATA / "format_1_night" / outputs, "masked")


@pytest.mark.parametrize("first", ["", "--masks-only", "--in-place", "--in-place --masks-only"])
def test_it_lasts_through_every_kind_of_rerun_until_withdrawn(first, monkeypatch):
    write_frame()
    correct(first)
    monkeypatch.setattr(_origin, "__version__", "99")
    reruns = {
        "--masks-only --kinds meteor": "masked/a.fits.mask.fits",
        "--bit 4": "masked/a.fits",
        "-o elsewhere --corrections replace": "elsewhere/a.fits",
        "--in-place": "night/a.fits",
    }
    for options, output in reruns.items():
        assert list_masked("night/a.fits") == [DRAWN]
        assert mask(f"night --overwrite {options}") == 0
        assert list_masked(output) == [DRAWN]

    assert mask("night --corrections withdraw --overwrite --masks-only") == 0
    assert list_masked("night/a.fits") == list_masked("masked/a.fits") == [FOUND]
    # This copy and the frame still hold the correction, but an older one than its withdrawal.
    assert mask("night -o elsewhere --overwrite") == 0
    assert list_masked("elsewhere/a.fits") == [FOUND]


def test_it_reaches_the_other_outputs_the_exports_and_the_report(capsys):
    write_frame()
    assert mask("night --export regions,weight") == mask("night --masks-only --export png") == 0
    fits.setval("masked/a.fits", "OBJECT", value="edited in the copy")
    correct("--masks-only")
    with Image.open("masked/png/a.mask.png") as picture:
        planes = [np.array(picture) > 0, fits.getdata("masked/weight/a.weight.fits") == 0]
    planes += [fits.getdata(path, "MASK") > 0 for path in ("masked/a.fits", "masked/a.fits.mask.fits")]
    planes.append(trailmask.read_regions("masked/a.fits.reg", np.zeros(SHAPE)).to_mask())
    for plane in planes:
        assert (covered(plane, DRAWN), covered(plane, FOUND)) == (1, 0)
    assert fits.getval("masked/a.fits", "OBJECT") == "edited in the copy"

    capsys.readouterr()
    assert mask("night --masks-only --report --json") == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["status"], record["correction"], record["trails"][0]["x0"]) == ("kept", "replace", 30)
    assert "corrected" in Path("masked/report.html").read_text("utf-8")


def test_it_reaches_a_stack_of_the_frames_from_their_copies():
    Path("night").mkdir()
    for seed, name in enumerate("abc"):
        make_frame((512, 512), trails=0, seed=seed, field=0).write(f"night/{name}.fits")
    correct()
    assert main(["stack", "night", "--no-clip", "--threads", "1"]) == 0
    frame_count = trailmask.read("stack.fits").frame_count
    assert covered(frame_count == 2, DRAWN) == 1
    assert np.median(frame_count) == 3


def test_it_reaches_the_exports_of_a_preview():
    write_frame()
    Image.fromarray((fits.getdata("night/a.fits") - 900).clip(1, 255).astype("u1")).save("night/b.png")
    assert mask("night --export zero") == 0
    Path("night/b.reg").write_text("image\n")
    (export,) = Path("masked/previews/zero").iterdir()
    assert not fits.getdata(export).all()
    assert mask("night/b.png --corrections replace --overwrite") == 0
    assert fits.getdata(export).all()


def test_a_typed_correction_of_a_picture_stays_where_format_1_put_it():
    shutil.copytree(DATA / "format_1_night" / "picture", "night")
    for _ in range(2):
        assert mask("night --in-place --overwrite --corrections replace") == 0
        assert list_masked("night/a.png", [[(30, 10), (100, 30)]])


def test_a_new_correction_of_a_picture_may_be_the_mirror_image_of_the_last():
    Path("night").mkdir()
    shutil.copy(DATA / "format_1_night" / "picture" / "a.png", "night")
    for y in (11, 118):
        Path("night/a.reg").write_text(f"image\nline(31,{y},101,{y}) # tag={{width=5}}\n")
        assert mask("night --overwrite --corrections replace") == 0
        assert list_masked("night/a.png", [[(30, 128 - y), (100, 128 - y)]])


def test_deleting_every_trail_lasts():
    write_frame()
    correct("--masks-only", "# Region file format: DS9 version 4.1\nimage\n")
    assert mask("night --masks-only --overwrite") == 0
    assert list_masked("night/a.fits") == []


def test_seeds_last(monkeypatch):
    write_frame()
    Path("night/a.REG").write_text("image\nline(1,31,192,71)\n")
    assert mask("night --corrections seed") == 0
    Path("night/a.REG").unlink()
    searches = []
    find = trailmask.masking.TrailFinder.find

    def record(finder, data, **options):
        searches.append(options["seeds"])
        return find(finder, data, **options)

    monkeypatch.setattr(trailmask.masking.TrailFinder, "find", record)
    assert mask("night --masks-only --overwrite") == 0
    np.testing.assert_array_equal(searches, [[FOUND]])


def test_one_image_of_a_mosaic_keeps_its_correction_when_another_is_masked_again():
    Path("night").mkdir()
    images = [fits.ImageHDU(with_trails(line, shape=SHAPE), name="SCI") for line in (FOUND, OTHER)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto("night/a.fits")
    Path("night/a.fits.2.reg").write_text(REGIONS)
    assert mask("night --masks-only --corrections replace") == 0
    assert mask("night --masks-only --overwrite --hdu 1") == 0
    assert [list_masked("night/a.fits", hdu=index) for index in (1, 2)] == [[FOUND], [DRAWN]]


def test_an_unedited_export_never_beats_the_users_file_even_if_it_is_newer():
    write_frame()
    Path("night/a.reg").write_text(REGIONS)
    assert mask("night --export regions") == 0
    exported = Path("masked/a.fits.reg")
    exported.write_bytes(exported.read_bytes().replace(b"\n", b"\r\n"))
    assert mask("night --corrections replace --overwrite") == 0
    assert list_masked("masked/a.fits") == [DRAWN]


def test_an_edited_export_is_applied_and_never_rewritten():
    write_frame()
    assert mask("night --export regions") == 0
    exported = Path("masked/a.fits.reg")
    edited = exported.read_text() + REGIONS
    exported.write_text(edited)
    assert mask("night --in-place --corrections replace --export regions") == 0
    assert list_masked("night/a.fits") == [FOUND, DRAWN]
    assert exported.read_text() == edited


def test_an_export_is_not_applied_to_another_nights_frame():
    write_frame()
    write_frame("next/a.fits", OTHER, seed=1)
    assert mask("night --export regions") == mask("next --corrections replace --overwrite") == 0
    assert list_masked("masked/a.fits") == [OTHER]


@pytest.mark.parametrize("keeps_marker", [True, False])
def test_a_correction_is_not_applied_to_another_nights_frame(keeps_marker, capsys):
    write_frame()
    write_frame("next/a.fits", OTHER, seed=1)
    assert mask("night --export regions") == 0
    exported = Path("masked/a.fits.reg")
    exported.write_text(exported.read_text() + REGIONS if keeps_marker else REGIONS)
    assert mask("night --corrections replace --overwrite") == mask("next --overwrite") == 0
    assert "no longer applies" in capsys.readouterr().out
    assert mask("next --corrections replace --overwrite") == 1
    assert "another frame of this name" in capsys.readouterr().err
    assert list_masked("masked/a.fits") == [OTHER]


def test_an_input_is_not_renewed_as_if_it_were_a_copy():
    write_frame()
    assert mask("night") == 0
    copy = Path("masked/a.fits").read_bytes()
    Path("night/a.reg").write_text(REGIONS)
    assert mask("night masked -o both --corrections replace") == 0
    assert Path("masked/a.fits").read_bytes() == copy


@pytest.mark.parametrize("outputs", ["replaced", "replaced_copy"])
def test_a_correction_of_format_1_lasts(outputs):
    copy_old_night(outputs)
    for options in ("--masks-only", "", "--in-place"):
        assert list_old_masked() == [OLD_DRAWN]
        assert mask(f"night --overwrite {options}") == 0
    assert list_old_masked() == [OLD_DRAWN]


def test_a_withdrawal_outlasts_a_later_edit_of_a_file_of_format_1():
    shutil.copytree(DATA / "format_1_night" / "replaced_copy", "night")
    assert mask("night --masks-only --corrections withdraw") == 0
    fits.setval("night/a.fits", "OBJECT", value="M31")
    assert list_old_masked() == [OLD_FOUND, OLD_OTHER]
    assert mask("night") == 0
    assert list_old_masked("masked/a.fits") == [OLD_FOUND, OLD_OTHER]


def test_seeds_of_format_1_last():
    copy_old_night("searched")
    Path("night/a.reg").write_text("image\nline(1,28,128,40)\n")
    (result,) = trailmask.mask_files("night", masks_only=True, overwrite=True)
    assert result.corrections == {0: "seed"}
    (seed,) = json.loads(fits.getval(result.output, "SEEDS", "TRAILS"))
    assert sorted([seed[0], seed[-1]]) == pytest.approx(np.array(OLD_FOUND), abs=1)


def test_an_unedited_export_of_format_1_is_no_correction():
    copy_old_night("searched")
    for _ in range(2):  # the second time, the mask file that it was exported with is gone
        assert mask("night --masks-only --overwrite --corrections replace --kinds meteor") == 0
        assert list_old_masked() == []


@pytest.mark.parametrize("has_output", [True, False])
def test_an_export_of_format_1_is_not_applied_to_another_nights_frame(has_output):
    copy_old_night("searched")
    if not has_output:
        Path("masked/a.fits.mask.fits").unlink()
    write_frame("next/a.fits", OTHER)
    for _ in range(2):
        (result,) = trailmask.mask_files("next", masks_only=True, overwrite=True, corrections="replace")
        assert (result.status, result.corrections) == ("written", {})


@pytest.mark.parametrize("has_output", [True, False])
def test_a_line_deleted_from_an_export_of_format_1_is_a_correction(has_output):
    copy_old_night("searched")
    if not has_output:
        Path("masked/a.fits.mask.fits").unlink()
    exported = Path("masked/a.fits.reg")
    exported.write_text("".join(exported.read_text().splitlines(keepends=True)[:-1]))
    assert mask("night --masks-only --overwrite --corrections replace") == 0
    assert len(list_old_masked()) == 1
